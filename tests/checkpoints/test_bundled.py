"""The bundled weights improve photographs that they were not trained on, and spare what needs no work."""

from itertools import product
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
from atdsr.imaging.resize import enlarge, shrink, trim_to_multiple
from atdsr.networks import resolve
from atdsr.options import load_options
from tests.imaging.samples import noise

NAMES = ["dejpeg", "denoise", "photo-x2", "photo-x4", "sr-x2", "sr-x4"]
RECIPES = Path(__file__).parents[2] / "options" / "train" / "bundled"
PHOTO = data.coffee()[128:320, 240:432]


def test_six_models_fit_in_sixteen_megabytes():
    assert list(bundled_models()) == NAMES
    assert sum(path.stat().st_size for path in bundled_models().values()) <= 16e6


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


@pytest.mark.parametrize("name", NAMES)
def test_any_flat_colour_stays_within_two_levels_up_to_the_corners(name):
    net = atdsr.load(name)
    for colour in [*product((0, 255), repeat=3), (8, 8, 8), (128, 128, 128), *noise(6, 3, 1)]:
        flat = np.full((21, 30, 3), colour, np.uint8)
        assert np.abs(atdsr.restore(net, flat).astype(int) - colour).max() <= 2, colour


@pytest.mark.parametrize("scale", [2, 4])
def test_the_photo_models_beat_bicubic_on_a_compressed_picture(scale):
    small = compress_jpeg(shrink(PHOTO, scale), 60)
    assert psnr(atdsr.restore(f"photo-x{scale}", small), PHOTO) > psnr(enlarge(small, scale), PHOTO) + 0.5
