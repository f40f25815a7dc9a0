"""Pixels to image files, and what each format can hold."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import PurePath
from typing import BinaryIO

import numpy as np

from atdsr.errors import AtdsrError
from atdsr.imaging.metadata import exif_bytes, needs_colour_tags
from atdsr.imaging.pictures import Frame, Metadata

_JPEG_SEGMENT = 65_000


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    writer: str  # a function of atdsr.imaging.formats
    longest_side: int = 2**31 - 1
    most_bytes: float = float("inf")
    has_alpha: bool = True
    has_16_bits: bool = False
    has_quality: bool = False
    frames_of: tuple[str, ...] = ("gif", "png", "webp")  # the formats whose frames it can take over

    def check(self, frame: Frame) -> None:
        """Refuse what would be lost. No pixel is looked at."""
        height, width, channels = frame.shape
        lacks = {
            "transparency": channels in (2, 4) and not self.has_alpha,
            "16 bits": frame.dtype == np.uint16 and not self.has_16_bits,
            f"a side of {max(height, width)} pixels": max(height, width) > self.longest_side,
            "more than 4 GB": height * width * channels * frame.dtype.itemsize > self.most_bytes,
            "its gamma or colour space tag": self.name != "PNG" and needs_colour_tags(frame.metadata),
        }
        if lost := [what for what, is_lost in lacks.items() if is_lost]:
            raise AtdsrError(f"{self.name} cannot hold {' or '.join(lost)}; use PNG")

    def fitted(self, metadata: Metadata) -> tuple[Metadata, list[str]]:
        """Without the descriptions that this format has no room for, and their names."""
        room = {"JPEG": _JPEG_SEGMENT, "GIF": 0}.get(self.name, float("inf"))
        lost = {
            "text": self.name != "PNG" and metadata.text,
            "exif": len(exif_bytes(metadata.exif)) > room,
            "xmp": len(metadata.xmp or b"") > room,
        }
        names = [name for name, is_lost in lost.items() if is_lost]
        return replace(metadata, **{name: getattr(Metadata(), name) for name in names}), names

    def write(
        self,
        file: BinaryIO,
        frames: Iterable[Frame],
        total: int = 1,
        mark: bytes = b"",
        quality: int | None = None,
    ) -> None:
        """`mark` goes where no viewer shows it. `total` is the number of frames."""
        module, _, function = self.writer.partition(".")
        write = getattr(import_module(f"atdsr.imaging.formats.{module}"), function)
        write(file, map(_with_valid_profile, frames), total, mark, quality)


FORMATS = {
    "png": Format("PNG", (".png",), "png.write", has_16_bits=True),
    "jpg": Format(
        "JPEG", (".jpg", ".jpeg"), "web.write_jpeg", 65500, has_alpha=False, has_quality=True, frames_of=()
    ),
    "webp": Format("WebP", (".webp",), "web.write_webp", 16383, has_quality=True),
    "tiff": Format(
        "TIFF", (".tiff", ".tif"), "tiff.write", most_bytes=4e9, has_16_bits=True, frames_of=("tiff", "heic")
    ),
    "gif": Format("GIF", (".gif",), "web.write_gif", 65535, frames_of=("gif",)),
}


def format_of(name: str | PurePath) -> Format:
    for kind in FORMATS.values():
        if PurePath(name).suffix.lower() in kind.suffixes:
            return kind
    raise AtdsrError(f"{name}: images are written as {', '.join(f'.{suffix}' for suffix in FORMATS)}")


def _with_valid_profile(frame: Frame) -> Frame:
    """Viewers reject a profile of another colour space than the pixels'."""
    if (frame.metadata.icc_profile or b"")[16:20] == (b"GRAY" if frame.shape[2] > 2 else b"RGB "):
        return frame._replace(metadata=replace(frame.metadata, icc_profile=None))
    return frame


def encode(pixels: np.ndarray, name: str, metadata: Metadata | None = None) -> bytes:
    """The content of a file called `name`, in the format of its extension."""
    kind, frame, file = format_of(name), Frame.of(pixels, metadata or Metadata()), io.BytesIO()
    if pixels.dtype not in (np.uint8, np.uint16) or frame.shape[2] > 4 or not pixels.size:
        raise AtdsrError(f"{name}: a {pixels.dtype} array of shape {pixels.shape} is not an image")
    try:
        kind.check(frame)
        kind.write(file, [frame])
    except (OSError, ValueError) as error:
        raise AtdsrError(f"{name}: cannot be written: {error}") from error
    return file.getvalue()
