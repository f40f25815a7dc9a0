import math

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from atdsr.errors import AtdsrError
from atdsr.imaging.degrade import compress_jpeg
from atdsr.imaging.files import find_images, read_image
from atdsr.imaging.metrics import convention_name, psnr, ssim
from atdsr.imaging.resize import enlarge, shrink, trim_to_multiple
from tests.imaging.samples import noise, photo

PHOTO = photo(120, 290)  # more than one tile each way
PAIRS = {
    "jpeg": (PHOTO, compress_jpeg(PHOTO, 20)),
    "noise": (noise(21, 30), noise(21, 30, seed=1)),
    "grey": (PHOTO[..., 0], compress_jpeg(PHOTO[..., 0], 10)),
    "one channel": (PHOTO[..., :1], PHOTO[..., 1:2]),
    "bright and flat": (np.full((40, 40, 3), 255, np.uint8), np.full((40, 40, 3), 131, np.uint8)),
    "nearly equal": (PHOTO, PHOTO ^ (noise(120, 290) == 0)),
    "unrounded": (PHOTO + np.float32(0.3) * noise(120, 290) / 255, PHOTO.astype(np.float32)),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("luma", [False, True])
@pytest.mark.parametrize("border", [0, 4])
def test_scores_equal_basicsrs(name, luma, border):
    stock = pytest.importorskip("basicsr.metrics")
    keys = dict(zip(("img", "img2"), PAIRS[name], strict=True), crop_border=border, test_y_channel=luma)
    assert psnr(**keys) == pytest.approx(stock.calculate_psnr(**keys), abs=1e-4)
    assert ssim(**keys) == pytest.approx(stock.calculate_ssim(**keys), abs=1e-6)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (2, (33.678, 0.9304, 31.795, 0.9090)),
        (3, (30.404, 0.8690, 28.625, 0.8384)),
        (4, (28.431, 0.8113, 26.695, 0.7734)),
    ],
)
def test_bicubic_on_set5(shared, scale, expected):
    scores = []
    for path in find_images(shared / "data/Set5/HR"):
        gt = trim_to_multiple(read_image(path).pixels[..., ::-1], scale)
        result = enlarge(shrink(gt, scale), scale)
        scores.append(
            [m(result, gt, scale, test_y_channel=luma) for luma in (True, False) for m in (psnr, ssim)]
        )
    assert tuple(map(round, np.mean(scores, axis=0).tolist(), (3, 4, 3, 4))) == expected


@pytest.mark.parametrize(("quality", "expected"), [(10, (27.821, 0.7595)), (40, (32.428, 0.8849))])
def test_jpeg_on_classic5(shared, quality, expected):
    images = [read_image(path).pixels for path in find_images(shared / "data/classic5")]
    scores = [[metric(compress_jpeg(gt, quality), gt) for metric in (psnr, ssim)] for gt in images]
    assert tuple(map(round, np.mean(scores, axis=0).tolist(), (3, 4))) == expected


@pytest.mark.parametrize("name", ["jpeg", "grey", "noise"])
def test_volumetric_ssim_is_one_window_over_the_whole_array(name):
    x, y = (image.astype(float) for image in PAIRS[name])

    def blur(values):
        return gaussian_filter(values, 1.5, mode="nearest", radius=5)

    mx, my = blur(x), blur(y)
    luminance = (2 * mx * my + 2.55**2) / (mx**2 + my**2 + 2.55**2)
    structure = (2 * (blur(x * y) - mx * my) + 7.65**2) / (blur(x * x + y * y) - mx**2 - my**2 + 7.65**2)
    assert ssim(*PAIRS[name], volumetric=True) == pytest.approx((luminance * structure).mean(), abs=1e-9)


@pytest.mark.parametrize("metric", [psnr, ssim])
@pytest.mark.parametrize("luma", [False, True])
def test_depth_and_axis_order_do_not_change_a_score(metric, luma):
    first, second = PAIRS["jpeg"]
    expected = pytest.approx(metric(first, second, test_y_channel=luma), abs=1e-9)
    assert metric(first * np.uint16(257), second * np.uint16(257), test_y_channel=luma) == expected
    assert metric(first, second * np.uint16(257), test_y_channel=luma) == expected
    assert metric(first.transpose(2, 0, 1), second.transpose(2, 0, 1), 0, "CHW", luma) == expected


def test_the_lowest_of_sixteen_bits_counts():
    pixels = noise(12, 12, 3, np.uint16)
    assert psnr(pixels, pixels ^ 1) == pytest.approx(20 * math.log10(65535))
    assert (psnr(pixels, pixels), ssim(pixels, pixels)) == (math.inf, 1)


@pytest.mark.parametrize("metric", [psnr, ssim])
def test_impossible_requests_are_refused(metric):
    with pytest.raises(AtdsrError, match="shapes"):
        metric(noise(20, 20), noise(20, 21))
    with pytest.raises(AtdsrError, match="crop_border 10"):
        metric(noise(20, 20), noise(20, 20), crop_border=10)
    with pytest.raises(TypeError, match="test_y_chanel"):
        metric(noise(20, 20), noise(20, 20), test_y_chanel=True)


def test_convention_names():
    assert convention_name(crop_border=4, test_y_channel=True) == "luma, 8-bit, border 4"
    assert convention_name(volumetric=True, bits=None) == "RGB, unrounded, no border, volumetric"
