"""What programs do to a picture: resizing and lossy compression."""

import io
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from atdsr.imaging.color import to_channels, to_float, to_uint8
from atdsr.imaging.degradations.steps import (
    Between,
    Degradation,
    Sample,
    Share,
    draw,
    draw_whole,
    register_degradation,
)
from atdsr.imaging.degrade import compress_jpeg
from atdsr.imaging.resize import Filter, resize

Quality = Between[Annotated[int, Field(ge=1, le=100)]]


@register_degradation("resize")
class Resize(Degradation):
    """Another size. With no keys, it goes to the size that the input must end with."""

    factor: Between[Annotated[float, Field(gt=0, le=8)]] = Field(
        (1, 1), description="The factor on each side."
    )
    of: Literal["final", "current"] = Field("final", description="The size that the factor multiplies.")
    filters: list[Filter] = Field(
        ["area", "bilinear", "bicubic", "lanczos"],
        min_length=1,
        description="One is drawn. There are also `nearest`, `aliased_bilinear` and `aliased_bicubic`.",
    )

    def change(self, sample: Sample) -> None:
        size = sample.final_size if self.of == "final" else sample.lq.shape[:2]
        factor = draw(self.factor, sample.rng)
        height, width = (max(round(side * factor), 1) for side in size)
        sample.lq = resize(sample.lq, height, width, self.filters[sample.rng.integers(len(self.filters))])


@register_degradation("jpeg")
class JPEG(Degradation):
    """JPEG compression."""

    quality: Quality = Field((30, 95), description="From 1 to 100.")
    full_chroma_prob: Share = Field(0, description="The chance of colour at full resolution, not at half.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        quality, full_chroma = draw_whole(self.quality, rng), rng.random() < self.full_chroma_prob
        return to_float(compress_jpeg(pixels, quality, full_chroma=full_chroma))


@register_degradation("webp")
class WebP(Degradation):
    """Lossy WebP compression, which smears detail as video does."""

    quality: Quality = Field((30, 95), description="From 1 to 100.")

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        file = io.BytesIO()
        image = Image.fromarray(to_channels(to_uint8(pixels), 3))
        image.save(file, "WEBP", quality=draw_whole(self.quality, rng), method=2)
        return to_float(to_channels(np.asarray(Image.open(file)), pixels.shape[2]))
