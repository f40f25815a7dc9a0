"""Noise that knows nothing of cameras."""

import numpy as np
from pydantic import Field

from atdsr.imaging.color import to_channels
from atdsr.imaging.degradations.blur import Size, gaussian_blur
from atdsr.imaging.degradations.steps import Between, Degradation, Range, Share, draw, register_degradation
from atdsr.imaging.degrade import add_noise

_PHOTONS_AT_WHITE = 256


def coarsened(noise: np.ndarray, sigma: float) -> np.ndarray:
    """Blurred, and as strong as before."""
    blurred = gaussian_blur(noise, sigma)
    return blurred * (noise.std() / max(blurred.std(), 1e-12))


@register_degradation("gaussian_noise")
class GaussianNoise(Degradation):
    """Noise of one strength everywhere."""

    sigma: Range = Field((1, 25), description="The deviation, on 0-255.")
    grey_prob: Share = Field(0, description="The chance that all channels get the same noise.")
    grain: Between[Size] = Field(
        (0, 0), description="The deviation of a blur that makes it coarse, as film's."
    )

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        channels = 1 if rng.random() < self.grey_prob else pixels.shape[2]
        noise = add_noise(np.zeros((*pixels.shape[:2], channels), np.float32), draw(self.sigma, rng), rng)
        grain = draw(self.grain, rng)
        return pixels + (coarsened(noise, grain) if grain else noise)


@register_degradation("poisson_noise")
class PoissonNoise(Degradation):
    """Noise that grows with the brightness."""

    strength: Range = Field((0.05, 2.5), description="1 is the noise of 256 photons at white: sigma 16.")
    grey_prob: Share = Field(0, description="The chance that all channels get the same noise.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        light = to_channels(pixels, 1) if rng.random() < self.grey_prob else pixels
        photons = light.clip(0, 1) * _PHOTONS_AT_WHITE
        noise = rng.poisson(photons).astype(np.float32) - photons
        return pixels + noise * (draw(self.strength, rng) / _PHOTONS_AT_WHITE)
