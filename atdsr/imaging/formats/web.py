"""Writing JPEG, WebP and GIF with Pillow, which would hold every pixel of every frame at once."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from atdsr.imaging.metadata import exif_bytes, resolution_tags
from atdsr.imaging.pictures import Frame, Metadata

JPEG_QUALITY = 95
_FRAME_HEADER, _SCAN_HEADER = 0xC0, 0xDA
_CLEAR_INDEX = 255


def _image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _tags(metadata: Metadata) -> dict[str, Any]:
    return {
        "icc_profile": metadata.icc_profile,
        "exif": exif_bytes(metadata.exif),
        "xmp": metadata.xmp or b"",
    }


def write_jpeg(file: BinaryIO, frames: Iterable[Frame], total: int, mark: bytes, quality: int | None) -> None:
    """A restart marker ends each row of blocks, so strips of eight such rows join into one scan."""
    for frame in frames:
        dpi = [min(round(side), 65535) for side in frame.metadata.dpi or (0, 0)]
        settings = {
            "quality": quality or JPEG_QUALITY,
            "subsampling": 0,
            "restart_marker_rows": 1,
            "dpi": dpi,
        }
        for number, strip in enumerate(frame.strips):
            encoded = io.BytesIO()
            _image(strip).save(encoded, "JPEG", **settings, **({} if number else _tags(frame.metadata)))
            *segments, scan = _segments(encoded.getvalue())
            if number == 0:
                segments.insert(-1, mark and struct.pack(">HH", 0xFFEF, len(mark) + 2) + mark)
                file.write(b"\xff\xd8" + b"".join(_with_height(each, frame.shape[0]) for each in segments))
            file.write(b"\xff\xd7" + scan if number else scan)
    file.write(b"\xff\xd9")


def _segments(jpeg: bytes) -> Iterator[bytes]:
    """The headers, and last the coded pixels."""
    start, kind = 2, None
    while kind != _SCAN_HEADER:
        kind, length = struct.unpack_from(">xBH", jpeg, start)
        yield jpeg[start : start + 2 + length]
        start += 2 + length
    yield jpeg[start:-2]


def _with_height(segment: bytes, height: int) -> bytes:
    is_frame_header = segment[1:2] == bytes([_FRAME_HEADER])
    return segment[:5] + height.to_bytes(2) + segment[7:] if is_frame_header else segment


class _Reel(Image.Image):
    """Frames that are made as Pillow seeks them."""

    def __init__(self, frames: Iterator[Frame], total: int) -> None:
        super().__init__()
        self._frames, self.n_frames, self._number = frames, total, -1
        self.milliseconds: list[float] = []
        self.seek(0)

    def tell(self) -> int:
        return self._number

    def seek(self, frame: int) -> None:
        if frame > self._number:
            self._number, following = frame, next(self._frames)
            image = _image(following.whole()).convert("RGB" if following.shape[2] % 2 else "RGBA")
            self.im, self._mode, self._size, self.metadata = (
                image.im,
                image.mode,
                image.size,
                following.metadata,
            )
            self.milliseconds.append(following.metadata.milliseconds)


def write_webp(file: BinaryIO, frames: Iterable[Frame], total: int, mark: bytes, quality: int | None) -> None:
    """Lossless unless a quality is asked for, since lossy WebP always halves the colours' resolution."""
    reel = _Reel(iter(frames), total)
    # When lossless, "quality" is the effort.
    settings = {"lossless": True, "quality": 20, "method": 1} if quality is None else {"quality": quality}
    timing = {"save_all": total > 1, "duration": reel.milliseconds, "loop": min(reel.metadata.plays, 65535)}
    # WebP has no other place for the resolution.
    tags = _tags(reel.metadata) | {
        "exif": exif_bytes({**reel.metadata.exif, **resolution_tags(reel.metadata.dpi)})
    }
    if (tags["icc_profile"] or b"")[16:20] == b"GRAY":
        tags["icc_profile"] = None  # WebP has no grey
    reel.save(file, "WEBP", exact=True, **settings, **timing, **tags)
    if mark:
        file.write(b"atSr" + struct.pack("<I", len(mark)) + mark + bytes(len(mark) % 2))
        size = file.tell() - 8
        file.seek(4)
        file.write(struct.pack("<I", size))


def write_gif(file: BinaryIO, frames: Iterable[Frame], total: int, mark: bytes, quality: int | None) -> None:
    for number, frame in enumerate(frames):
        pixels, metadata = frame.whole(), frame.metadata
        image = _image(pixels).convert("RGB")
        # The median cut suits photographs, but merges colours even where there is room for all.
        method = Image.Quantize.MAXCOVERAGE if image.getcolors(_CLEAR_INDEX) else Image.Quantize.MEDIANCUT
        image = image.quantize(_CLEAR_INDEX, method)
        image.putpalette(bytes(image.getpalette() or []).ljust(768, b"\0"))
        settings: dict[str, Any] = {"duration": metadata.milliseconds, "include_color_table": True}
        if frame.shape[2] % 2 == 0:
            image.paste(_CLEAR_INDEX, mask=Image.fromarray(pixels[..., -1] < 128))
            settings |= {"transparency": _CLEAR_INDEX, "disposal": 2}
        if number == 0:
            repeats = {} if metadata.plays == 1 else {"loop": min(max(metadata.plays - 1, 0), 65535)}
            file.writelines(GifImagePlugin.getheader(image.copy(), info={"duration": 1, **repeats})[0])
            file.write(mark and b"!\xff\x0batdsr   1.0" + bytes([len(mark)]) + mark + b"\0")
        file.writelines(GifImagePlugin.getdata(image, **settings))
    file.write(b";")
