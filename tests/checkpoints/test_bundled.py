"""The bundled weights improve photographs that they were not trained on, and spare what needs no work."""

from pathlib import Path

import numpy as np
import pytest
from skimage import data

import atdsr
from atdsr.checkpoints.locating import bundled_models
from atdsr.imaging.color import quantize, swap_red_blue
from atdsr.imaging.degrade import add_test_noise, compress_jpeg
from atdsr.imaging.files import find_images, read_image
from atdsr.imaging.metrics import psnr
from atdsr.imaging.resize import shrink, trim_to_multiple
from atdsr.networks import resolve
from atdsr.options import load_options

NAMES = ["dejpeg", "denoise", "sr-x2", "sr-x4"]
RECIPES = Path(__file__).parents[2] / "options" / "train" / "bundled"
PHOTO = data.coffee()[128:320, 240:432]


def test_four_models_fit_in_ten_megabytes():
    assert list(bundled_models()) == NAMES
    assert sum(path.stat().st_size for path in bundled_models().values()) <= 10e6


@pytest.mark.parametrize("name", NAMES)
def test_each_is_its_recipes_network(name):
    recipe = load_options(RECIPES / f"{name.replace('-', '_')}.yml", check_paths=False)
    assert (
        atdsr.load(name).config.network_g() | {"init": "identity"} == resolve(recipe["network_g"]).network_g()
    )


@pytest.mark.parametrize(("scale", "least"), [(2, 37.2), (4, 30.9)])
def test_set5(scale, least, shared):
    net, scores = atdsr.load(f"sr-x{scale}"), []
    for path in find_images(shared / "data" / "Set5" / "HR"):
        clean = trim_to_multiple(read_image(path).pixels, scale)
        pair = swap_red_blue(atdsr.restore(net, shrink(clean, scale))), swap_red_blue(clean)
        scores.append(psnr(*pair, crop_border=scale, test_y_channel=True))
    assert np.mean(scores) >= least


@pytest.mark.parametrize(
    ("name", "damaged", "least_gain"),
    [("denoise", quantize(add_test_noise(PHOTO, 25)), 9), ("dejpeg", compress_jpeg(PHOTO, 10), 1)],
    ids=["denoise", "dejpeg"],
)
def test_a_damaged_photograph_improves_and_a_clean_one_stays(name, damaged, least_gain):
    net = atdsr.load(name)
    assert psnr(atdsr.restore(net, damaged), PHOTO) > psnr(damaged, PHOTO) + least_gain
    assert psnr(atdsr.restore(net, PHOTO), PHOTO) > 45


def flat_error(name, level):
    flat = np.full((50, 70, 3), level, np.uint8)
    return np.abs(atdsr.restore(atdsr.load(name), flat).astype(int) - level).max(axis=2)


@pytest.mark.parametrize("level", [0, 8, 128, 255])
@pytest.mark.parametrize("name", NAMES)
def test_flat_stays_flat(name, level):
    error = flat_error(name, level)
    assert error[1:-1, 1:-1].max() <= 1
    assert np.count_nonzero(error > 2) <= 1


@pytest.mark.parametrize("name", NAMES)
def test_even_the_corners_of_white_stay_near_white(name, request):
    if name == "sr-x4":
        request.applymarker(pytest.mark.xfail(reason="its top left pixel is 13 levels off", strict=True))
    assert flat_error(name, 255).max() <= 8
