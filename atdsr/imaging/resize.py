"""Resizing: by whole factors as MATLAB's `imresize` does it for the benchmarks, and to any size."""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from PIL import Image

from atdsr.imaging.color import white_level

# Values filtered at a time, so that the floats stay in the processor's cache.
_STRIP_VALUES = 1 << 16

Filter = Literal["area", "bilinear", "bicubic", "lanczos", "nearest", "aliased_bilinear", "aliased_bicubic"]
# Pillow widens its filters when it shrinks. OpenCV does not, and so aliases.
_PILLOW_FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
_OPENCV_FILTERS = {
    "area": cv2.INTER_AREA,
    "nearest": cv2.INTER_NEAREST_EXACT,
    "aliased_bilinear": cv2.INTER_LINEAR,
    "aliased_bicubic": cv2.INTER_CUBIC,
}


def resize(floats: np.ndarray, height: int, width: int, kind: Filter) -> np.ndarray:
    """HxWxC float32 pixels at any size, unclipped. At their own size they are returned as they are."""
    if floats.shape[:2] == (height, width):
        return floats
    if kind in _OPENCV_FILTERS:
        return np.atleast_3d(cv2.resize(floats, (width, height), interpolation=_OPENCV_FILTERS[kind]))
    planes = (
        Image.fromarray(plane).resize((width, height), _PILLOW_FILTERS[kind]) for plane in cv2.split(floats)
    )
    return np.dstack([np.asarray(plane) for plane in planes])


def resized_rows(
    take: Callable[[int, int], np.ndarray], height: int, size: tuple[int, int], rows: range, kind: Filter
) -> np.ndarray:
    """Some rows of an image at `size`. `take(start, stop)` gives HxWxC floats of the `height` rows it has."""
    step = height / size[0]
    reach = math.ceil(3 * max(step, 1)) + 1
    start = max(math.floor(rows.start * step) - reach, 0)
    floats = take(start, min(math.ceil(rows.stop * step) + reach, height))
    box = (0, rows.start * step - start, floats.shape[1], min(rows.stop * step - start, len(floats)))
    planes = (Image.fromarray(plane) for plane in cv2.split(floats))
    return np.dstack(
        [np.asarray(plane.resize((size[1], len(rows)), _PILLOW_FILTERS[kind], box)) for plane in planes]
    )


def trim_to_multiple(pixels: np.ndarray, scale: int) -> np.ndarray:
    """Cut the bottom and right edges back to a multiple of `scale`."""
    height, width = pixels.shape[:2]
    return pixels[: height - height % scale, : width - width % scale]


def shrink(pixels: np.ndarray, scale: int) -> np.ndarray:
    """The benchmarks' LR image of uint8 or uint16 pixels, bit for bit. Sides are first trimmed to fit."""
    return shrink_region(pixels, scale, 0, 0, pixels.shape[0] // scale, pixels.shape[1] // scale)


def shrink_region(pixels: np.ndarray, scale: int, top: int, left: int, height: int, width: int) -> np.ndarray:
    """`shrink(pixels, scale)[top : top + height, left : left + width]`, at the cost of that region alone."""
    pixels = trim_to_multiple(pixels, scale)
    margin = (len(_shrink_taps(scale)) - scale) // 2
    region = mirrored_region(
        pixels,
        top * scale - margin,
        left * scale - margin,
        height * scale + 2 * margin,
        width * scale + 2 * margin,
    )
    for _axis in ("height", "width"):
        region = cv2.transpose(_shrink_rows(region, scale))
    return region.reshape(height, width, *pixels.shape[2:])


def enlarge(pixels: np.ndarray, scale: int) -> np.ndarray:
    """The papers' bicubic baseline. Integers are rounded once, at the end; floats are not clipped."""
    height, width = pixels.shape[:2]
    # Each of the `scale` output rows of an input row weighs that row and two on either side.
    phases = (np.arange(scale) + 0.5) / scale - 0.5
    taps = _cubic(phases[:, None] - np.arange(-2, 3)).astype(np.float32)
    floats = mirrored_region(pixels, -2, -2, height + 4, width + 4).astype(np.float32)
    for _axis in ("height", "width"):
        rows = taps @ _row_windows(floats, size=5, step=1)
        floats = cv2.transpose(rows.reshape(-1, *floats.shape[1:]))
    if np.issubdtype(pixels.dtype, np.integer):
        np.rint(floats, out=floats).clip(0, white_level(pixels.dtype), out=floats)
    return floats.astype(pixels.dtype, copy=False).reshape(height * scale, width * scale, *pixels.shape[2:])


def mirrored_region(pixels: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    """A region that may reach past the edges, where the image is mirrored with its edge pixels repeated."""
    bottom, right = top + height, left + width
    inside = pixels[max(top, 0) : bottom, max(left, 0) : right]
    borders = (max(-top, 0), max(bottom - pixels.shape[0], 0), max(-left, 0), max(right - pixels.shape[1], 0))
    if not any(borders):
        return inside
    return cv2.copyMakeBorder(inside, *borders, cv2.BORDER_REFLECT).reshape(height, width, *pixels.shape[2:])


def _cubic(distance: np.ndarray) -> np.ndarray:
    x = np.abs(distance)
    return np.where(
        x <= 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0)
    )


@cache
def _shrink_taps(scale: int) -> np.ndarray:
    """The stretched kernel in whole numbers, which keep the sums exact and so decide ties exactly."""
    count = 4 * scale - scale % 2
    distances = (np.arange(count) - (count - 1) / 2) / scale
    taps = np.rint(_cubic(distances) * 16 * scale**3).astype(np.int64)
    return taps // np.gcd.reduce(taps)


def _shrink_rows(pixels: np.ndarray, scale: int) -> np.ndarray:
    taps, white = _shrink_taps(scale), white_level(pixels.dtype)
    total = int(taps.sum())
    weights = taps.astype(np.float32 if white * total < 1 << 22 else np.float64)
    height = (len(pixels) - len(taps)) // scale + 1
    result = np.empty((height, pixels[0].size), pixels.dtype)
    strip = max(8, _STRIP_VALUES // result.shape[1] // scale)
    for top in range(0, height, strip):
        floats = pixels[top * scale : (top + strip - 1) * scale + len(taps)].astype(weights.dtype, order="C")
        sums = weights @ _row_windows(floats, size=len(taps), step=scale)
        # Storing drops the fraction, so this rounds half up.
        sums += total / 2
        sums /= total
        result[top : top + strip] = sums.clip(0, white, out=sums)
    return result.reshape(height, *pixels.shape[1:])


def _row_windows(floats: np.ndarray, size: int, step: int) -> np.ndarray:
    """Every `step`th run of `size` rows, as a (runs, size, values in a row) view."""
    rows = floats.reshape(len(floats), -1)
    row_stride, value_stride = rows.strides
    shape = ((len(rows) - size) // step + 1, size, rows.shape[1])
    return as_strided(rows, shape, (row_stride * step, row_stride, value_stride), writeable=False)
