from pathlib import Path

import pytest

from atdsr.data.pairing import clean_images, find_pairs
from atdsr.data.sources import FolderSource
from atdsr.errors import AtdsrError


def source(root, names):
    return FolderSource(Path(root), sorted(names))


def paired(gt, lq, **keys):
    return [(pair.gt.name, pair.lq.name) for pair in find_pairs(source("gt", gt), source("lq", lq), **keys)]


@pytest.mark.parametrize(
    "expected",
    [
        {"a.png": "a.JPG", "b.PNG": "b.png", "IMG_1.tif": "img_1.png"},
        {"0001.png": "0001x4.png", "0002.png": "0002X4.png", "0003.png": "0003_x4.png"},
        {
            "b.1.png": "b.1.png",
            "b.2.png": "b.2x2.png",
            "my photo.png": "my photo.bmp",
            "写真.png": "写真.png",
        },
        {"caf\u00e9.png": "cafe\u0301.png"},
        {"A.png": "A.jpg", "a.png": "a.jpg"},
        {"a.jpg": "a.jpg", "a.png": "a.png"},
        {"640x480.png": "640x480.png", "640x360.png": "640x360x2.png"},
        {"one/a.png": "one/a.png", "two/a.png": "two/ax2.png"},
        {"one/a.png": "a.png", "two/b.png": "bx2.png"},
        {"s1/0001_GT_SRGB_010.PNG": "s1/0001_NOISY_SRGB_010.PNG"},
    ],
)
def test_names_pair_up_in_sorted_order(expected):
    assert paired(expected, expected.values()) == sorted(expected.items())


def test_template():
    assert paired(["s/a.png"], ["s/low_a_{1}.jpg"], template="low_{}_{1}") == [("s/a.png", "s/low_a_{1}.jpg")]


@pytest.mark.parametrize(
    ("gt", "lq", "named"),
    [
        (["a.png", "b.png"], ["a.png", "c.png"], ["gt/b.png", "lq/c.png"]),
        (["a.png"], ["a.jpg", "a.bmp"], ["gt/a.png", "lq/a.jpg", "lq/a.bmp"]),
        (["a.png"], ["ax2.png", "ax4.png"], ["gt/a.png", "lq/ax2.png", "lq/ax4.png"]),
        (["one/a.png"], ["two/a.png"], ["gt/one/a.png", "lq/two/a.png"]),
    ],
)
def test_orphans_and_ambiguous_names_are_all_reported(gt, lq, named):
    with pytest.raises(AtdsrError) as error:
        paired(gt, lq)
    assert sorted(str(error.value).split("\n  ")[1:]) == sorted(named)


def test_tens_of_thousands_of_pairs():
    stems = [f"{number:06d}" for number in range(30_000)]
    pairs = paired([f"{stem}.png" for stem in stems], [f"{stem}x4.jpg" for stem in stems])
    assert pairs == [(f"{stem}.png", f"{stem}x4.jpg") for stem in stems]


@pytest.mark.parametrize(
    "text",
    [
        "a.1.png (480,480,3)\nsub/my photo.png (480,480,3)\n",
        "\ufeffsub\\my photo.png\r\n\r\n# a remark\r\na.1.png",
        "a.1\rSUB/MY PHOTO.PNG\r",
        '  "gt/a.1.png"\t\n./sub/my photo.png (480, 480, 3) 1 \n',
        "a.1.png 17\nsub/my photo.png\t4\n",
    ],
)
def test_a_list_chooses_part_of_a_set(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    names = ["a.1.png", "sub/my photo.png"]
    found = paired([*names, "unlisted.png"], [*names, "stray.png"], list_file=str(tmp_path / "list.txt"))
    assert found == [(name, name) for name in names]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.png\nc.png\n", "line 2: 'c.png'"),
        (b"a.png, b.png\n", "line 1"),
        (b"\n\n", "lists no images"),
        ("a.png".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_list_is_explained(tmp_path, content, message):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(AtdsrError, match=message):
        clean_images(source("gt", ["a.png", "b.png"]), str(tmp_path / "list.txt"))


@pytest.mark.parametrize(
    ("clean", "degraded"), [("HR", "LR_bicubic"), ("gt", "lq"), ("DIV2K_train_HR", "DIV2K_train_LR_unknown")]
)
def test_degraded_images_are_not_taken_for_clean_ones(clean, degraded):
    with pytest.raises(AtdsrError, match=f"give set/{clean} as"):
        clean_images(source("set", [f"{clean}/a.png", f"{degraded}/a.png"]))
    scenes = source("set", ["s/GT_SRGB_010.PNG", "s/NOISY_SRGB_010.PNG"])
    assert [image.name for image in clean_images(scenes)] == ["s/GT_SRGB_010.PNG"]
