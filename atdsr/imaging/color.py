"""Channels and depths. Arrays are HxW or HxWxC in RGB order; floats run from 0 to 1."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

# BT.601 luma as video codes it, from 16 to 235 of 255: the Y of the super-resolution papers.
LUMA_WEIGHTS = np.array([65.481, 128.553, 24.966]) / 255
LUMA_OFFSET = 16 / 255
# Bradford's adaptation, of XYZ.
_D50_TO_D65 = np.array(
    [[0.95558, -0.02304, 0.06316], [-0.02829, 1.00994, 0.02101], [0.0123, -0.02048, 1.32991]], np.float32
)


def channel_count(pixels: np.ndarray) -> int:
    return 1 if pixels.ndim == 2 else pixels.shape[2]


def white_level(dtype: np.dtype | type) -> int:
    return int(np.iinfo(dtype).max) if np.issubdtype(dtype, np.integer) else 1


def to_float(pixels: np.ndarray) -> np.ndarray:
    """A new contiguous float32 array from 0 to 1."""
    floats = pixels.astype(np.float32, order="C")
    floats /= white_level(pixels.dtype)
    return floats


def quantize(floats: np.ndarray, dtype: np.dtype | type = np.uint8) -> np.ndarray:
    """Clip to 0..1 and round to the nearest level."""
    levels = np.clip(floats, 0, 1) * white_level(dtype)
    return np.rint(levels, out=levels).astype(dtype)


def to_picture(planes: np.ndarray, dataset_opt: Mapping[str, Any]) -> np.ndarray:
    """A dataset's CxHxW floats as HxWxC, without its normalisation."""
    pixels = np.ascontiguousarray(planes.transpose(1, 2, 0))
    if dataset_opt.get("std"):
        pixels = pixels * np.float32(dataset_opt["std"])
    return pixels + np.float32(dataset_opt["mean"]) if dataset_opt.get("mean") else pixels


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else quantize(to_float(pixels))


def drop_alpha(pixels: np.ndarray) -> np.ndarray:
    """The colour channels as stored, as an HxWx1 or HxWx3 view."""
    return np.atleast_3d(pixels)[..., : 3 if channel_count(pixels) > 2 else 1]


def swap_red_blue(pixels: np.ndarray) -> np.ndarray:
    """Between RGB(A) and OpenCV's BGR(A)."""
    channels = channel_count(pixels)
    if channels < 3:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if channels == 3 else cv2.COLOR_RGBA2BGRA)


def to_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """HxWx1 full-range grey or HxWx3 RGB, from either."""
    if channel_count(pixels) != channels:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB)
    return np.atleast_3d(pixels)


def to_luma(pixels: np.ndarray) -> np.ndarray:
    """HxWx1 BT.601 luma of RGB pixels, of the same type: integers are rounded."""
    luma = pixels @ LUMA_WEIGHTS[:, None] + LUMA_OFFSET * white_level(pixels.dtype)
    return (np.rint(luma) if np.issubdtype(pixels.dtype, np.integer) else luma).astype(pixels.dtype)


def stretched(values: np.ndarray, white: int) -> np.ndarray:
    """Whole numbers up to `white`, as uint8 or, if that cannot hold them, as uint16."""
    dtype = np.uint8 if white <= 255 else np.uint16
    if white == white_level(dtype):
        return values.astype(dtype, copy=False)
    return quantize(values / np.float32(white), dtype)


def unmultiplied(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """From colours that have been multiplied by their alpha."""
    return quantize(colour / np.maximum(alpha, 1).astype(np.float32), colour.dtype)


def cmyk_to_srgb(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    # Bytes 16 to 20 of a profile name its colour space.
    if profile and profile[16:20] == b"CMYK":
        from imagecodecs import cms_profile, cms_transform

        spaces: dict[str, Any] = {"colorspace": "cmyk", "outcolorspace": "rgb"}
        return cms_transform(np.ascontiguousarray(inks), profile, cms_profile("srgb"), **spaces)
    light = 1 - to_float(inks)
    return quantize(light[..., :3] * light[..., 3:], inks.dtype)


def ycbcr_to_rgb(levels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.ascontiguousarray(levels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)


def lab_to_srgb(levels: np.ndarray) -> np.ndarray:
    """From TIFF's CIELAB: under D50, with signed a and b."""
    from skimage.color import lab2xyz, xyz2rgb

    opponents = levels[..., 1:].astype(f"i{levels.itemsize}") / np.float32(256 ** (levels.itemsize - 1))
    xyz = lab2xyz(np.dstack([100 * to_float(levels[..., 0]), opponents]), illuminant="D50")
    return quantize(xyz2rgb(xyz @ _D50_TO_D65.T), levels.dtype)
