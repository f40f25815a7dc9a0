"""A camera's noise: made on the sensor, and shaped by everything between the sensor and the file."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from atdsr.imaging.color import to_channels
from atdsr.imaging.degradations.blur import Size, gaussian_blur
from atdsr.imaging.degradations.noise import coarsened
from atdsr.imaging.degradations.steps import (
    Between,
    Degradation,
    PositiveRange,
    Range,
    Share,
    draw,
    draw_by_ratio,
    register_degradation,
)

_MID_GREY = 0.18
_SLOPE_AT_MID_GREY = 1.2  # of sRGB's curve
_BAYER = np.array([[0, 1], [1, 2]])
_BILINEAR = np.array([0.5, 1, 0.5], np.float32)
_LAPLACIAN = np.zeros((5, 5), np.float32)
_LAPLACIAN[2, ::2] = _LAPLACIAN[::2, 2] = (-0.25, 1, -0.25)


def _to_linear(pixels: np.ndarray) -> np.ndarray:
    pixels = pixels.clip(0, 1)
    return np.where(pixels < 0.04045, pixels / 12.92, ((pixels + 0.055) / 1.055) ** 2.4)


def _to_srgb(light: np.ndarray) -> np.ndarray:
    light = light.clip(0, 1)
    return np.where(light < 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def _sensor_to_srgb(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A colour matrix, which keeps greys and raises saturation, and the white balance's gains."""
    usual = np.array([[0, 0.6, 0.1], [0.2, 0, 0.3], [0.05, 0.6, 0]])
    leaks = usual * rng.uniform(0.1, 1.4) * rng.uniform(0.6, 1.4, (3, 3))
    warmth = np.exp(rng.uniform(-0.35, 0.35))
    gains = np.array([1.9 * warmth, 1, 1.8 / warmth]) ** rng.uniform(0.5, 1.2)
    return np.diag(1 + leaks.sum(axis=1)) - leaks, gains.astype(np.float32)


def _demosaic(mosaic: np.ndarray, sites: np.ndarray, sharpness: float) -> np.ndarray:
    """Bilinear at a sharpness of 0. At 1, missing colours follow the present one's detail, as in Malvar's."""
    spread = cv2.sepFilter2D(mosaic[..., None] * sites, -1, _BILINEAR, _BILINEAR)
    spread[..., 1] = cv2.filter2D(mosaic * sites[..., 1], -1, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4)
    return spread + (0.62 * sharpness * cv2.filter2D(mosaic, -1, _LAPLACIAN))[..., None] * (1 - sites)


@register_degradation("camera_noise")
class CameraNoise(Degradation):
    """Shot and read noise behind a Bayer filter, through a random white balance and colour matrix."""

    sigma: PositiveRange = Field(
        (1, 16), description="The sensor's noise at mid grey, on 0-255. Each doubling is equally likely."
    )
    read_share: Between[Annotated[float, Field(gt=0, le=1)]] = Field(
        (0.001, 0.1), description="The share of that noise's variance that black has too, drawn likewise."
    )
    smoothing_prob: Share = Field(0.5, description="The chance that the camera has smoothed its noise.")
    luma_grain: Between[Size] = Field((0.3, 0.9), description="Then the blur of the noise in brightness.")
    chroma_grain: Between[Size] = Field((0.7, 3.5), description="Then the blur of the noise in colour.")
    chroma_kept: Range = Field((0.1, 0.8), description="Then the share of the colour noise that is left.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        clean = to_channels(pixels, 3).clip(0, 1)
        light = _to_linear(clean)
        noise = _to_srgb(light + self._linear_noise(light, rng)) - clean
        if rng.random() < self.smoothing_prob:
            luma = to_channels(noise, 1)
            chroma = coarsened(noise - luma, draw(self.chroma_grain, rng)) * draw(self.chroma_kept, rng)
            noise = gaussian_blur(luma, draw(self.luma_grain, rng)) + chroma
        return to_channels((clean + noise).clip(0, 1), pixels.shape[2])

    def _linear_noise(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Only the noise is demosaicked, so that the picture under it stays the ground truth."""
        height, width = light.shape[:2]
        matrix, gains = _sensor_to_srgb(rng)
        rows, columns = ((np.arange(side) + rng.integers(2)) % 2 for side in (height, width))
        sites = np.eye(3, dtype=np.float32)[_BAYER[rows[:, None], columns]]
        raw = np.einsum("yxc,yxc->yx", cv2.transform(light, np.linalg.inv(matrix * gains)), sites).clip(0)
        deviation = draw_by_ratio(self.sigma, rng) / 255 / _SLOPE_AT_MID_GREY
        read_share = draw_by_ratio(self.read_share, rng)
        deviations = deviation * np.sqrt(read_share + (1 - read_share) / _MID_GREY * raw)
        noise = rng.standard_normal((height, width), np.float32) * deviations
        if rng.random() < 0.5:  # some cameras cut off what falls below black, which tints the shadows
            noise = np.maximum(noise, -raw)
        return cv2.transform(_demosaic(noise, sites, min(rng.uniform(0, 1.6), 1)), matrix * gains)


@register_degradation("darken")
class Darken(Degradation):
    """Less exposure. With `on_gt`, it makes dim scenes of bright photographs."""

    stops: Range = Field((0, 3), description="How many times the light is halved.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _to_srgb(_to_linear(pixels) * 0.5 ** draw(self.stops, rng))
