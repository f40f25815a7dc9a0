"""Lenses, shake and ringing. Sizes are in pixels of the image as the step finds it."""

import math
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from atdsr.imaging.degradations.steps import (
    Between,
    Degradation,
    PositiveRange,
    Range,
    draw,
    draw_whole,
    register_degradation,
)

Size = Annotated[float, Field(ge=0, le=100)]
Reach = Between[Annotated[int, Field(ge=1, le=400)]]


def gaussian_blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * math.ceil(3 * sigma) + 1
    return cv2.GaussianBlur(pixels, (side, side), sigma).reshape(pixels.shape)


def _filtered(pixels: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.filter2D(pixels, -1, (kernel / kernel.sum()).astype(np.float32))


def _offsets(reach: int) -> np.ndarray:
    """Each tap's place, as a complex number."""
    side = np.arange(-reach, reach + 1)
    return side + 1j * side[:, None]


@register_degradation("blur")
class Blur(Degradation):
    """Gaussian blur and its relatives."""

    sigma: Between[Size] = Field((0.2, 2), description="The deviation.")
    anisotropic: bool = Field(False, description="Draw a deviation for each of two axes, at any angle.")
    beta: PositiveRange = Field((1, 1), description="The exponent: below 1 is peaked, and above 1 is boxy.")
    plateau: bool = Field(False, description="A flat top with long tails, in place of the bell.")
    reach: Reach | None = Field(None, description="Cut the kernel this far from its centre.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        along = max(draw(self.sigma, rng), 0.01)
        across = max(draw(self.sigma, rng), 0.01) if self.anisotropic else along
        beta = draw(self.beta, rng)
        reach = math.ceil(max(along, across) * (3.5 if beta >= 1 and not self.plateau else 10))
        reach = min(reach, draw_whole(self.reach, rng)) if self.reach else reach
        if (along, beta, self.plateau) == (across, 1, False):
            return cv2.GaussianBlur(pixels, (2 * reach + 1,) * 2, along)
        places = _offsets(reach) * np.exp(1j * rng.uniform(0, np.pi))
        distance = ((places.real / along) ** 2 + (places.imag / across) ** 2) ** beta
        return _filtered(pixels, 1 / (1 + distance) if self.plateau else np.exp(-distance / 2))


@register_degradation("defocus")
class Defocus(Degradation):
    """A lens that is out of focus spreads each point into a disc."""

    radius: Between[Size] = Field((0.5, 3), description="The disc's radius.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        radius = draw(self.radius, rng)
        return _filtered(pixels, (radius + 0.5 - np.abs(_offsets(math.ceil(radius)))).clip(0, 1))


@register_degradation("motion_blur")
class MotionBlur(Degradation):
    """Shake along a slightly bent path, in any direction."""

    length: Between[Size] = Field((1, 7), description="The path's length.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        length = draw(self.length, rng)
        count = 2 + math.ceil(3 * length)
        angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.6) * np.linspace(-1, 1, count)
        path = np.cumsum(np.exp(1j * angles)) * length / count
        path -= path.mean()  # or the input would be shifted against its ground truth
        reach = math.ceil(np.abs(path).max())
        taps = np.arange(-reach, reach + 1)[:, None]
        rows, columns = ((1 - np.abs(taps - axis)).clip(0) for axis in (path.imag, path.real))
        return _filtered(pixels, rows @ columns.T)


@register_degradation("ringing")
class Ringing(Degradation):
    """A sinc filter, which leaves echoes beside edges."""

    cutoff: Between[Annotated[float, Field(gt=0, le=1)]] = Field(
        (1 / 3, 1), description="The highest frequency kept, as a share of the highest possible."
    )
    reach: Reach = Field((3, 10), description="Cut the kernel this far from its centre.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.special import j1  # Slow to import.

        phase = np.abs(_offsets(draw_whole(self.reach, rng))).clip(1e-6) * np.pi * draw(self.cutoff, rng)
        return _filtered(pixels, j1(phase) / phase)


@register_degradation("sharpen")
class Sharpen(Degradation):
    """An unsharp mask, with the halos that cameras and editors leave."""

    amount: Range = Field((0.2, 1.5), description="How much of the detail is added again.")
    sigma: Between[Size] = Field((0.5, 2), description="The deviation of the blur that tells detail.")
    threshold: Range = Field((0, 0), description="Spare areas whose detail is below this, on 0-255.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sigma, threshold = draw(self.sigma, rng), draw(self.threshold, rng) / 255
        detail = pixels - gaussian_blur(pixels, sigma)
        change = (pixels + draw(self.amount, rng) * detail).clip(0, 1) - pixels
        if threshold:
            change *= gaussian_blur((np.abs(detail) > threshold).astype(np.float32), sigma)
        return pixels + change
