import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from atdsr.imaging.files import find_images, read_image
from atdsr.imaging.resize import enlarge, shrink, shrink_region
from tests.imaging.samples import noise, photo


def cubic(x):
    x = abs(x)
    return (3 * x**3 - 5 * x**2 + 2) / 2 if x <= 1 else (-(x**3) + 5 * x**2 - 8 * x + 4) / 2 if x < 2 else 0


def literal_shrink(pixels, scale):
    """In exact fractions, one value at a time."""
    white = np.iinfo(pixels.dtype).max

    def shrink_line(line):
        line = line[: len(line) // scale * scale].tolist()
        mirrored, result = line + line[::-1], []
        for start in range(0, len(line), scale):
            places = range(start - 2 * scale, start + 3 * scale)
            weights = [cubic((place - start - Fraction(scale - 1, 2)) / scale) for place in places]
            total = sum(w * mirrored[place % len(mirrored)] for w, place in zip(weights, places, strict=True))
            result.append(min(max(math.floor(total / sum(weights) + Fraction(1, 2)), 0), white))
        return result

    return np.apply_along_axis(shrink_line, 1, np.apply_along_axis(shrink_line, 0, pixels)).astype(
        pixels.dtype
    )


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_benchmarks_lr_images_come_out_bit_for_bit(shared, scale):
    paths = find_images(shared / "data/Set5/HR")
    assert len(paths) == 5
    for path in paths:
        published = read_image(shared / f"data/Set5/LR_bicubic/X{scale}/{path.stem}x{scale}.png")
        assert_array_equal(shrink(read_image(path).pixels, scale), published.pixels, strict=True)


@pytest.mark.parametrize("scale", [1, 2, 3, 4, 5, 6, 8])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_shrinking_is_exact(scale, dtype):
    ties = np.tile(np.array([[0], [1]], dtype), (2 * scale, scale))
    for pixels in (noise(3 * scale + 1, 2 * scale, 1, dtype), noise(scale, scale, 3, dtype), ties):
        assert_array_equal(shrink(pixels, scale), literal_shrink(pixels, scale), strict=True)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_region_equals_that_part_of_the_whole(scale, channels):
    pixels, rng = np.atleast_3d(noise(301, 410, channels)), np.random.default_rng(0)
    whole = shrink(pixels, scale)
    for _ in range(40):
        (top, bottom), (left, right) = (
            sorted(rng.choice(side + 1, 2, replace=False)) for side in whole.shape[:2]
        )
        region = shrink_region(pixels, scale, top, left, bottom - top, right - left)
        assert_array_equal(region, whole[top:bottom, left:right], strict=True)


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_enlarging_equals_basicsrs(scale):
    matlab = pytest.importorskip("basicsr.utils.matlab_functions")
    floats = photo(12, 9).astype(np.float32) / 255
    expected = floats if scale == 1 else matlab.imresize(floats, scale)
    np.testing.assert_allclose(enlarge(floats, scale), expected, atol=1e-5)
    assert_array_equal(enlarge(np.full((1, 1), 65535, np.uint16), scale), np.full((scale, scale), 65535))
