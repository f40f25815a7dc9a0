"""Reading option files as people save them."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atdsr.errors import AtdsrError
from atdsr.options import load_options
from atdsr.options.files import MAX_FILE_BYTES, read_options, to_yaml
from tests.options.runs import small_options, write

pytestmark = pytest.mark.usefixtures("workdir")


def read(text, *overrides):
    return read_options(write(text), overrides).values


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("2e-4", 2e-4),
        ("5e3", 5000),
        ("1.5E3", 1500),
        ("-1e+2", -100),
        ("!!float 2e-4", 2e-4),
        ("1_000", 1000),
        ("0", 0),
    ],
)
def test_numbers(text, number):
    assert read(f"a: {text}\nb: [{text}]") == {"a": number, "b": [number]}


def test_a_milestone_with_an_exponent_is_a_whole_number():
    override = "train:scheduler={type: MultiStepLR, milestones: [5e3]}"
    (milestone,) = load_options(write(small_options()), [override])["train"]["scheduler"]["milestones"]
    assert (milestone, type(milestone)) == (5000, int)


@pytest.mark.parametrize("text", ["007", "001_002", "2e4", "2024-05-01", "no", "1.10"])
def test_names_and_folders_stay_as_typed(text):
    assert read(f"name: {text}\ndataroot_gt: {text}") == {"name": text, "dataroot_gt": text}
    assert read("name: a", f"name={text}") == {"name": text}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends(encoding, newline):
    options = small_options(name="größe 图")
    Path("saved.yml").write_text(to_yaml(options), encoding=encoding, newline=newline)
    assert load_options("saved.yml") == load_options(write(options))


def test_merges_and_a_block_that_only_holds_anchors():
    options = small_options()
    del options["datasets"]
    text = """
common: &common {type: BicubicDataset, dataroot_gt: lq}
datasets:
  train: {<<: *common, dataroot_gt: gt, gt_size: 16, batch_size_per_gpu: 1}
  val_1: *common
  val_2: *common
"""
    datasets = load_options(write(to_yaml(options) + text))["datasets"]
    assert [(block["name"], block["dataroot_gt"]) for block in datasets.values()] == [
        ("train", "gt"),
        ("val_1", "lq"),
        ("val_2", "lq"),
    ]


def test_an_anchor_does_not_hide_a_misspelt_block():
    with pytest.raises(AtdsrError, match="did you mean 'logger'"):
        load_options(write(to_yaml(small_options()) + "loger: {print_freq: &often 1}"))


def test_no_code_runs():
    call = "!!python/object/apply:os.mkdir [made]"
    with pytest.raises(AtdsrError, match=r"line 2: the tag !!python\S+ is not allowed"):
        read(f"name: a\nscale: {call}")
    with pytest.raises(AtdsrError, match="is not allowed"):
        read("name: a", f"scale={call}")
    assert read("name: a", "a=[__import__('os').mkdir('made')]")["a"] == ["__import__('os').mkdir('made')"]
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"train:\n  lr: 1\n  lr: 2", "line 3: 'lr' is given twice"),
        (b"train:\n\tlr: 1", r"line 2: .*'\\t'"),
        ("a: 1\nb:\N{NO-BREAK SPACE}2\nc: 3".encode(), "line 2 has a no-break space"),
        (b"a: 1\nmilestones: [100,000, 200,000]", "line 2: 000 is ambiguous"),
        (b"val_freq: 0500", "0500 is ambiguous"),
        (b"total_iter: 250.000", "250.000 is ambiguous: write 250 or 250000"),
        (b"timeout: 1:30", "1:30 is ambiguous"),
        (b"", "is not an option file"),
        (b"- a", "is not an option file"),
        ("name: größe".encode("latin-1"), "is not UTF-8"),
        (b"lr: !!float fast", "does not fit its tag"),
        (b"a: &a [*a]", "contains itself"),
        (b"base: bad.yml", "leads back"),
        (b"base: absent.yml", "base: absent.yml: cannot be read"),
        (b"base: {a: b}", "must be a file name"),
        pytest.param(b"#" * (MAX_FILE_BYTES + 1), "not an option file", id="huge"),
        pytest.param(
            b"a0: &a0 [1, 1]\n"
            + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(60)),
            "holds over",
            id="multiplied aliases",
        ),
    ],
)
def test_unreadable_files_are_named(content, message):
    Path("bad.yml").write_bytes(content)
    with pytest.raises(AtdsrError, match=rf"^bad\.yml: .*{message}"):
        read_options("bad.yml")


def test_bases_merge_in_order_and_are_found_beside_their_file():
    write({"a": {"x": 1, "y": 1, "list": [1, 2], "gone": 1}, "s": {"type": "A", "old": 1}}, "d/root.yml")
    write({"base": "../root.yml", "a": {"x": 2}}, "d/sub/first.yml")
    write({"a": {"x": 3, "list": [9], "gone": None}}, "d/second.yml")
    values = read("base: [d/sub/first.yml, d/second.yml]\ns: {type: B, new: 1}")
    assert values == {"a": {"x": 3, "y": 1, "list": [9]}, "s": {"type": "B", "new": 1}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-4", 1e-4),
        ("-1", -1),
        ("!!float 3e-4", 3e-4),
        ("True", True),
        ("[1, 2e3]", [1, 2000]),
        ("runs/lr=1e-4/net.pth", "runs/lr=1e-4/net.pth"),
        ("my photos #2: best/*", "my photos #2: best/*"),
        (r"C:\data\new", r"C:\data\new"),
        ("'12'", "12"),
    ],
)
def test_overrides(text, value):
    assert read("a: {b: 0, c: 1}", f"a:b={text}") == {"a": {"b": value, "c": 1}}


@pytest.mark.parametrize("nothing", ["~", "none", "None", ""])
def test_an_override_can_remove(nothing):
    assert read("a: {b: 0, c: 1}", f"a:b={nothing}") == {"a": {"c": 1}}


@pytest.mark.parametrize("override", ["a:b", "=1", "a::b=1", "a:b:c=1", "a:b=[1"])
def test_malformed_overrides(override):
    with pytest.raises(AtdsrError, match="--force_yml"):
        read("a: {b: 0}", override)


_scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from("abc"), _scalars | st.lists(_scalars | st.just("2e4")), min_size=1))
def test_stored_options_read_back(values):
    assert read(to_yaml(values)) == values
