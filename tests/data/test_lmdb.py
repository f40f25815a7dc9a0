import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader

from atdsr.data import BicubicDataset, PairedDataset
from atdsr.data.lmdb_format import escape_key, unescape_key
from atdsr.data.plan import Settings, make_plan
from atdsr.data.prepare import build
from atdsr.data.sources import open_source
from atdsr.errors import AtdsrError
from atdsr.imaging.files import write_image
from atdsr.imaging.resize import shrink
from tests.data.helpers import levels, run
from tests.imaging.samples import noise, photo, save


def roots(folder):
    return {
        "dataroot_gt": f"{folder}/gt.lmdb",
        "dataroot_lq": f"{folder}/lq.lmdb",
        "scale": 2,
        "phase": "val",
    }


def assert_same_items(first, second):
    for one, other in zip(first, second, strict=True):
        assert torch.equal(one["gt"], other["gt"]) and torch.equal(one["lq"], other["lq"])


@pytest.fixture
def prepared(pairs, tmp_path):
    run("prepare", tmp_path / "gt", "-o", tmp_path / "set", "--scale", 2)
    return roots(tmp_path / "set")


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1) | st.text("%2E.é ", min_size=1))
def test_keys_are_escaped_reversibly(stem):
    key = escape_key(stem)
    assert key.isascii() and key.isprintable() and "." not in key
    assert unescape_key(key) == stem


def test_other_programs_percent_signs_stay():
    assert [unescape_key(key) for key in ("100%", "a%20b")] == ["100%", "a%20b"]


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_stock_basicsr_reads_ours(tmp_path, flags):
    stock = pytest.importorskip("basicsr.data.paired_image_dataset")
    names = ["a.1", "a.2", "b 100%", "sub/grey", "写真", os.fsdecode(b"\xe9t\xe9")]
    images = {name: noise(13, 18, 1 if "grey" in name else 3, seed=seed) for seed, name in enumerate(names)}
    for name, pixels in images.items():
        save(tmp_path / f"gt/{name}.png", pixels)
    save(tmp_path / "gt/kept.jpg", photo(16, 24))
    run("prepare", tmp_path / "gt", "-o", tmp_path, "--scale", 2, *flags)

    ours = {item["name"]: item for item in PairedDataset(roots(tmp_path))}
    assert sorted(ours) == sorted([*names, "kept"])
    assert_array_equal(levels(ours["写真"]["lq"]), shrink(images["写真"], 2))
    theirs = list(stock.PairedImageDataset({**roots(tmp_path), "io_backend": {"type": "lmdb"}}))
    assert len(theirs) == len(ours)
    assert_same_items(theirs, [ours[unescape_key(item["gt_path"])] for item in theirs])


def test_we_read_stock_basicsrs(pairs, tmp_path):
    maker = pytest.importorskip("basicsr.utils.lmdb_util")
    for side, keys in (("gt", ["a b", "b.1", "c"]), ("lq", ["a bx2", "b.1x2", "cx2"])):
        files = ["a.png", "b.png", "c.png"]
        maker.make_lmdb_from_imgs(
            str(tmp_path / side), f"{tmp_path}/{side}.lmdb", files, keys, map_size=10**6
        )
    opt = {**roots(tmp_path), "dataroot_gt": f"{tmp_path}/gt.lmdb/"}
    assert_same_items(PairedDataset(opt), PairedDataset(pairs))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_sets_share_a_database_before_and_after_workers_start(prepared, pairs, context):
    train, val = PairedDataset(prepared), PairedDataset(prepared)
    assert_same_items(train, val)
    loader = DataLoader(train, batch_size=None, num_workers=1, multiprocessing_context=context)
    assert_same_items(loader, PairedDataset(pairs))
    assert_same_items(val, PairedDataset(pairs))


def test_a_worker_may_be_first_to_read(prepared):
    opt = {**prepared, "dataroot_lq": prepared["dataroot_gt"], "scale": 1}
    items = list(
        DataLoader(PairedDataset(opt), batch_size=None, num_workers=2, multiprocessing_context="fork")
    )
    assert_array_equal(levels(items[0]["lq"]), noise(24, 32))


def test_a_list_chooses_from_an_lmdb(prepared, tmp_path):
    (tmp_path / "list.txt").write_text("b.png (26,32,3)\n")
    dataset = PairedDataset({**prepared, "meta_info_file": str(tmp_path / "list.txt")})
    assert [item["name"] for item in dataset] == ["b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d.png (2,2,3) 1", "unfinished.*\n  d"),
        ("a.png (24,32,3) 1", "twice.*\n  a"),
        ("d.png (2,", "line 4"),
    ],
)
def test_an_index_that_disagrees_with_the_records(prepared, tmp_path, line, message):
    with (tmp_path / "set/gt.lmdb/meta_info.txt").open("a") as index:
        index.write(line)
    with pytest.raises(AtdsrError, match=message):
        PairedDataset(prepared)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_half_copied_database_is_named(tmp_path, share):
    save(tmp_path / "gt/a.png", noise(300, 300))
    run("prepare", tmp_path / "gt", "-o", tmp_path)
    data = tmp_path / "gt.lmdb/data.mdb"
    os.truncate(data, int(share * data.stat().st_size))
    with pytest.raises(AtdsrError, match=r"gt\.lmdb"):
        BicubicDataset({"dataroot_gt": str(data.parent)})


def test_without_inode_numbers_two_databases_do_not_share_a_handle(tmp_path, no_inodes):
    write_image(tmp_path / "in" / "a.png", np.zeros((8, 8, 3), np.uint8))
    build(
        make_plan(tmp_path / "in", None, Settings(2, None, None, "lmdb", False, False)), tmp_path / "set", 1
    )
    gt, lq = (open_source(tmp_path / "set" / name) for name in ("gt.lmdb", "lq.lmdb"))
    assert (len(gt.read("a.png")), len(lq.read("a.png"))) == (8, 4)


def test_a_large_record_is_looked_up_once(prepared, monkeypatch):
    monkeypatch.setattr("atdsr.data.sources._LARGE_RECORD_BYTES", 1)
    source = open_source(prepared["dataroot_gt"])
    pixels = source.read(source.names[0])
    assert source.read(source.names[0]) is pixels
    assert_array_equal(pickle.loads(pickle.dumps(source)).read(source.names[0]), pixels)
