import csv
import json
import math

import numpy as np
import pytest

from atdsr.errors import AtdsrError
from atdsr.evaluation.report import ImageScore, SetReport, sheet_row, summary_table, write_sheet
from atdsr.imaging.files import find_images, read_image, write_image
from atdsr.imaging.metrics import ssim
from atdsr.imaging.resize import enlarge
from tests.data.helpers import run
from tests.imaging.samples import noise, photo, save

ONE_LEVEL = 20 * math.log10(255)


def score(folder, *flags):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(
        run("score", folder / "out", folder / "gt", "--json", *flags).stdout, parse_constant=refuse
    )


def test_bicubic_on_set5(shared, tmp_path):
    (tmp_path / "gt").symlink_to(shared / "data/Set5/HR")
    for path in find_images(shared / "data/Set5/LR_bicubic/X3"):
        write_image(tmp_path / "out" / path.name, enlarge(read_image(path).pixels, 3))
    scores = score(tmp_path, "--luma", "--crop-border", 3)
    assert (round(scores["psnr"], 3), round(scores["ssim"], 4)) == (30.404, 0.8690)
    assert scores["conventions"]["psnr"] == "luma, 8-bit, border 3"


def test_grey_images_count_as_rgb_only_in_a_colour_set(tmp_path):
    save(tmp_path / "gt/grey.png", noise(16, 16, 1))
    save(tmp_path / "out/grey.png", noise(16, 16, 1) ^ 1)
    scores = score(tmp_path, "--luma")
    assert scores["psnr"] == pytest.approx(ONE_LEVEL) and scores["conventions"]["psnr"].startswith("grey")
    for side in ("gt", "out"):
        save(tmp_path / side / "rgb.png", noise(16, 16))
    grey, colour = score(tmp_path, "--luma")["images"]
    assert grey["psnr"] == pytest.approx(ONE_LEVEL + 20 * math.log10(255 / 219))
    assert colour["psnr"] == math.inf
    save(tmp_path / "out/rgb.png", noise(16, 16, 1))
    with pytest.raises(AtdsrError, match=r"rgb\.png is grey"):
        score(tmp_path)


def test_sixteen_bits_and_the_volumetric_convention(tmp_path):
    gt, result = noise(16, 16, 3, np.uint16), noise(16, 16, 3, np.uint16) // 2
    write_image(tmp_path / "gt/a.png", gt)
    write_image(tmp_path / "out/a.png", result)
    scores = score(tmp_path, "--volumetric")
    assert scores["ssim"] == pytest.approx(ssim(result, gt, volumetric=True))
    assert scores["conventions"] == {
        "psnr": "RGB, 16-bit, no border",
        "ssim": "RGB, 16-bit, no border, volumetric",
    }


def test_only_a_remainder_is_trimmed_and_that_is_said(tmp_path):
    save(tmp_path / "gt/a.png", noise(23, 21))
    save(tmp_path / "out/a.png", noise(23, 21)[:20, :20] ^ 1)
    for flags in ([], ["--scale", 2]):
        with pytest.raises(AtdsrError, match=r"a\.png is 21x23"):
            score(tmp_path, *flags)
    assert "Trimmed" in run("score", tmp_path / "out", tmp_path / "gt", "--scale", 4).stderr
    with pytest.raises(AtdsrError, match=r"a\.png: .*too small"):
        score(tmp_path, "--scale", 4, "--crop-border", 5)


@pytest.mark.parametrize(
    ("pattern", "flags"), [("{}_my_run", []), ("{}x2_run", []), ("sr-{}", ["--template", "sr-{}"])]
)
def test_results_with_longer_names(tmp_path, pattern, flags):
    for seed, stem in enumerate(["1", "1_1", "10"]):
        save(tmp_path / f"gt/{stem}.bmp", noise(16, 16, seed=seed))
        save(tmp_path / f"out/{pattern.format(stem)}.png", noise(16, 16, seed=seed) ^ 1)
    assert score(tmp_path, *flags)["psnr"] == pytest.approx(ONE_LEVEL)


def test_two_files_need_no_common_name_and_csv_cells_stay_text(tmp_path):
    files = [save(tmp_path / "b.png", noise(16, 16) ^ 1), save(tmp_path / '=1+1,"é".png', noise(16, 16))]
    assert "| 48.131 | RGB, 8-bit, no border |" in run("score", *files, "--csv", tmp_path / "s.csv").output
    with (tmp_path / "s.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["image"] == '\'=1+1,"é"' and float(row["psnr"]) == pytest.approx(ONE_LEVEL)
    assert row["psnr_convention"] == "RGB, 8-bit, no border"


def test_summary_table():
    images = [
        ImageScore("a", {"psnr": 30}, {"psnr": 20}, tiled=True),
        ImageScore("b", {"psnr": 33}, {"psnr": 21}),
    ]
    report = SetReport(
        "A|B", {"psnr": "luma"}, images, paper={"psnr": 38.61, "ssim": None, "note": "Table 2"}
    )
    assert summary_table([report]).splitlines()[::2] == [
        "| set  | images | metric | input  | result | paper | convention | notes            |",
        "| A\\|B | 2      | psnr   | 20.500 | 31.500 | 38.61 | luma       | 1 tiled; Table 2 |",
    ]


def test_the_sheet_zooms_in_where_the_result_differs(tmp_path):
    lq = np.zeros((100, 150, 1), np.float32)
    result = np.zeros((200, 300, 1), np.float32)
    result[120:184, 200:264] = 0.6
    row = sheet_row("写真", lq, result, np.full((200, 300), 65535, np.uint16))
    zoomed = [np.unique(row[22:278, 4 + 260 * cell :][:, :256]).tolist() for cell in (3, 4, 5)]
    assert zoomed == [[0], [153], [255]]
    write_sheet(tmp_path / "sheet.png", [row, sheet_row("thin", *[photo(1, 900)] * 3)])
    assert read_image(tmp_path / "sheet.png").pixels.shape == (2 * len(row), row.shape[1], 3)
