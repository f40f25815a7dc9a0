"""Gaussian noise and JPEG compression, as the papers' training and test sets apply them."""

import cv2
import numpy as np

from atdsr.errors import AtdsrError
from atdsr.imaging.color import swap_red_blue, to_float, to_uint8


def add_noise(pixels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Floats with unclipped noise whose deviation is `sigma` on the 0-255 scale."""
    noisy = rng.standard_normal(pixels.shape, dtype=np.float32)
    noisy *= sigma / 255
    noisy += to_float(pixels)
    return noisy


def add_test_noise(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """`add_noise` with the benchmarks' own draw: NumPy's legacy generator, seeded 0 for each image."""
    noise = np.random.RandomState(0).normal(0, sigma / 255, pixels.shape)
    return (to_float(pixels) + noise).astype(np.float32)


def compress_jpeg(pixels: np.ndarray, quality: int, *, full_chroma: bool = False) -> np.ndarray:
    """Grey or RGB pixels after OpenCV's JPEG encoder, as uint8."""
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444 if full_chroma else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    is_encoded, data = cv2.imencode(".jpg", swap_red_blue(to_uint8(pixels)), settings)
    decoded = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if is_encoded else None
    if decoded is None:
        raise AtdsrError(f"JPEG cannot hold an image of {pixels.shape[1]}x{pixels.shape[0]}")
    return swap_red_blue(decoded).reshape(pixels.shape)
