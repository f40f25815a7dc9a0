"""What the readers of image files give, and what the writers take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

STRIP_ROWS = 64


@dataclass(frozen=True)
class Metadata:
    icc_profile: bytes | None = None
    colour_tags: Mapping[bytes, bytes] = field(default_factory=dict)  # as PNG's chunks, such as gAMA
    exif: Mapping[int, Any] = field(default_factory=dict)  # with its directories as dicts
    xmp: bytes | None = None
    text: tuple[tuple[bytes, bytes], ...] = ()  # PNG's chunks, as they were stored
    dpi: tuple[float, float] | None = None  # across and down the upright picture
    milliseconds: float = 0  # how long a frame of an animation is shown
    plays: int = 1  # how often its animation runs; 0 is for ever


@dataclass(frozen=True)
class Picture:
    """HxW (grey) or HxWxC (grey and alpha, RGB, RGBA) pixels of uint8 or uint16, upright."""

    pixels: np.ndarray
    metadata: Metadata = field(default_factory=Metadata)


class Header(NamedTuple):
    """An image's upright size, and how it is stored."""

    height: int
    width: int
    channels: int  # 1 or 3; alpha is not counted
    bits: int = 8
    orientation: int = 1
    is_plain_jpeg: bool = False  # grey or RGB, stored upright
    frames: int = 1
    format: str = ""


class Reader(Protocol):
    header: Header

    def pictures(self) -> Iterator[Picture]: ...


class Frame(NamedTuple):
    """A picture to be written, which need never be in memory as a whole."""

    shape: tuple[int, int, int]  # height, width, and channels with alpha
    dtype: np.dtype
    metadata: Metadata
    strips: Iterator[np.ndarray]  # of STRIP_ROWS rows each, but for the last

    @classmethod
    def of(cls, pixels: np.ndarray, metadata: Metadata) -> "Frame":
        pixels = np.atleast_3d(pixels)
        strips = (pixels[top : top + STRIP_ROWS] for top in range(0, len(pixels), STRIP_ROWS))
        return cls((pixels.shape[0], pixels.shape[1], pixels.shape[2]), pixels.dtype, metadata, strips)

    def whole(self) -> np.ndarray:
        pixels = np.empty(self.shape, self.dtype)
        for number, strip in enumerate(self.strips):
            pixels[number * STRIP_ROWS : (number + 1) * STRIP_ROWS] = strip
        return pixels


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, as a view."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels


def upright_picture(pixels: np.ndarray, metadata: Metadata, orientation: int) -> Picture:
    if orientation > 4 and metadata.dpi:
        metadata = replace(metadata, dpi=(metadata.dpi[1], metadata.dpi[0]))
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    return Picture(np.require(turn_upright(pixels, orientation), requirements=("C", "W")), metadata)
