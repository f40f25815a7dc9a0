"""PSNR and SSIM with BasicSR's signature and values.

Images are grey or BGR: uint8, uint16, or floats from 0 to 255, which are scored unrounded.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache

import cv2
import numpy as np

from atdsr.errors import AtdsrError
from atdsr.imaging.color import LUMA_OFFSET, LUMA_WEIGHTS

_WINDOW = 11
_RADIUS = _WINDOW // 2
_GAUSSIAN = cv2.getGaussianKernel(_WINDOW, 1.5)
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_BGR_TO_LUMA = np.append(LUMA_WEIGHTS[::-1], LUMA_OFFSET)[None]
# Scored tile by tile, an image of any size needs little memory and stays in the processor's cache.
_TILE_HEIGHT, _TILE_WIDTH = 96, 256


def psnr(
    img: np.ndarray,
    img2: np.ndarray,
    crop_border: int = 0,
    input_order: str = "HWC",
    test_y_channel: bool = False,
) -> float:
    """Peak signal-to-noise ratio in dB; infinite for equal images."""
    first, second = cropped_pair(img, img2, crop_border, input_order, smallest=1)
    is_luma = test_y_channel and first.shape[2] == 3
    if first.dtype == second.dtype == np.uint8 and not is_luma:
        squared_error = cv2.norm(first, second, cv2.NORM_L2SQR)
    else:
        squared_error = sum(
            cv2.norm(*tiles, cv2.NORM_L2SQR) for tiles in _tiles(first, second, is_luma, overlap=0)
        )
    if squared_error == 0:
        return math.inf
    count = first[..., 0].size if is_luma else first.size
    return 10 * (math.log10(255**2 * count) - math.log10(squared_error))


def ssim(
    img: np.ndarray,
    img2: np.ndarray,
    crop_border: int = 0,
    input_order: str = "HWC",
    test_y_channel: bool = False,
    volumetric: bool = False,
) -> float:
    """Structural similarity under an 11x11 Gaussian window, averaged over the channels.

    `volumetric` is MATLAB's `ssim` on a colour array, as in SIDD's published figures: the window also runs
    across the channels, and over the edges, which are repeated.
    """
    first, second = cropped_pair(img, img2, crop_border, input_order, smallest=1 if volumetric else _WINDOW)
    is_luma = test_y_channel and first.shape[2] == 3
    if volumetric:
        edges = ((_RADIUS, _RADIUS), (_RADIUS, _RADIUS), (0, 0))
        first, second = np.pad(first, edges, "edge"), np.pad(second, edges, "edge")
    total, count = 0.0, 0
    for tiles in _tiles(first, second, is_luma, overlap=_WINDOW - 1):
        similarity = _similarity_map(*tiles, _blur_volume if volumetric else _blur)
        total, count = total + float(similarity.sum()), count + similarity.size
    return total / count


def convention_name(
    *,
    crop_border: int = 0,
    test_y_channel: bool = False,
    volumetric: bool = False,
    grey: bool = False,
    bits: int | None = 8,
) -> str:
    """The words beside a score, such as "luma, 8-bit, border 4". `bits` is None for unrounded floats."""
    parts = [
        "grey" if grey else "luma" if test_y_channel else "RGB",
        f"{bits}-bit" if bits else "unrounded",
        f"border {crop_border}" if crop_border else "no border",
    ]
    return ", ".join([*parts, "volumetric"] if volumetric else parts)


def cropped_pair(
    first: np.ndarray, second: np.ndarray, border: int, order: str, smallest: int
) -> tuple[np.ndarray, np.ndarray]:
    if order not in ("HWC", "CHW"):
        raise AtdsrError(f"input_order must be HWC or CHW, not {order!r}")
    first, second = (
        np.moveaxis(image, 0, 2) if order == "CHW" and image.ndim == 3 else np.atleast_3d(image)
        for image in (first, second)
    )
    if first.shape != second.shape or first.ndim != 3:
        raise AtdsrError(f"images of shapes {first.shape} and {second.shape} cannot be compared")
    height, width = first.shape[:2]
    if border < 0:
        raise AtdsrError(f"crop_border cannot be negative, but is {border}")
    if min(height, width) - 2 * border < smallest:
        raise AtdsrError(
            f"a {width}x{height} image with crop_border {border} is too small: "
            f"this score needs {smallest}x{smallest} pixels inside the border"
        )
    inside = np.s_[border : height - border, border : width - border]
    return first[inside], second[inside]


def _tiles(
    first: np.ndarray, second: np.ndarray, is_luma: bool, overlap: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for top in range(0, first.shape[0] - overlap, _TILE_HEIGHT):
        for left in range(0, first.shape[1] - overlap, _TILE_WIDTH):
            tile = np.s_[top : top + _TILE_HEIGHT + overlap, left : left + _TILE_WIDTH + overlap]
            yield _levels(first[tile], is_luma), _levels(second[tile], is_luma)


def _levels(pixels: np.ndarray, is_luma: bool) -> np.ndarray:
    """From 0 to 255, in float64: in float32 the variance of a flat, bright area is mostly rounding error."""
    levels = pixels / 257 if pixels.dtype == np.uint16 else pixels
    if is_luma:
        # Rounded to float32 wherever BasicSR's luma is, which shows in the PSNR of nearly equal images.
        fractions = (levels.astype(np.float32, order="C") / 255).astype(np.float64)
        levels = cv2.transform(fractions, _BGR_TO_LUMA).astype(np.float32) * 255
    return levels.astype(np.float64, order="C", copy=False)


def _similarity_map(x: np.ndarray, y: np.ndarray, blur: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Written in x + y and x - y, SSIM takes four blurs, not five, and both its factors have one form."""
    sum_mean, sum_variance = _squared_mean_and_variance(x + y, blur)
    difference_mean, difference_variance = _squared_mean_and_variance(x - y, blur)
    sum_mean += 2 * _C1
    sum_variance += 2 * _C2
    similarity = (sum_mean - difference_mean) * (sum_variance - difference_variance)
    sum_mean += difference_mean
    sum_variance += difference_variance
    sum_mean *= sum_variance
    similarity /= sum_mean
    return similarity[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]


def _squared_mean_and_variance(
    values: np.ndarray, blur: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    squared_mean = blur(values)
    squared_mean *= squared_mean
    values *= values
    variance = blur(values)
    variance -= squared_mean
    return squared_mean, variance


def _blur(values: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(values, -1, _GAUSSIAN, _GAUSSIAN)


def _blur_volume(values: np.ndarray) -> np.ndarray:
    blurred = _blur(values)
    return blurred if blurred.ndim == 2 else cv2.transform(blurred, _channel_blur(blurred.shape[2]))


@cache
def _channel_blur(channels: int) -> np.ndarray:
    """The window across the channels, with the outer ones repeated, as a matrix."""
    return cv2.sepFilter2D(np.eye(channels), -1, np.ones(1), _GAUSSIAN, borderType=cv2.BORDER_REPLICATE)
