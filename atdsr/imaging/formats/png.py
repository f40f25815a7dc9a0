"""PNG's chunks, and a writer that takes a picture strip by strip. No library here writes one that way."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import count
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from atdsr.imaging.metadata import dpi_of, exif_bytes, read_exif, valid_dpi
from atdsr.imaging.pictures import Frame, Metadata

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_OF_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"IEND")
_OF_COLOUR = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_OF_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEY, _RAW_EXIF_KEY = b"XML:com.adobe.xmp", b"Raw profile type exif"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_MOST_UNPACKED = 64 << 20
_INCHES_IN_METRE = 1 / 0.0254


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = isal_zlib.crc32(content, isal_zlib.crc32(kind))
    return b"".join([struct.pack(">I", len(content)), kind, content, struct.pack(">I", checksum)])


def split(file: BinaryIO, *, whole: bool) -> tuple[io.BytesIO, Metadata]:
    """A PNG of the pixels alone, and the rest. Decoders refuse long text, and skip checksums."""
    size, bare, others = file.seek(0, io.SEEK_END), io.BytesIO(), []
    file.seek(bare.write(SIGNATURE))
    kind = b""
    while kind != b"IEND":
        length, kind = struct.unpack(">I4s", start := file.read(8))
        if kind == b"IDAT" and not whole:
            bare.write(start)
            break
        if length > size:
            raise ValueError("it ends early")
        content, checksum = file.read(length), file.read(4)
        if isal_zlib.crc32(content, isal_zlib.crc32(kind)).to_bytes(4) != checksum:
            raise ValueError(f"its {kind.decode('latin-1')} chunk fails its checksum")
        if kind in _OF_PIXELS:
            bare.writelines([start, content, checksum])
        else:
            others.append((kind, content))
    return bare, _metadata(others)


def _metadata(chunks: list[tuple[bytes, bytes]]) -> Metadata:
    by_kind, text = dict(chunks), []
    info: dict[str, Any] = {"exif": by_kind.get(b"eXIf")}
    for kind, content in chunks:
        key = content[:80].partition(b"\0")[0] if kind in _OF_TEXT else None
        if key == _XMP_KEY:
            info["xmp"] = _text_of(kind, content)
        elif key == _RAW_EXIF_KEY:
            info[key.decode()] = _text_of(kind, content).decode("latin-1")
        # ImageMagick repeats the other tags as text, with the place and the orientation.
        elif key is not None and not key.startswith((b"exif:", b"Raw profile type")):
            text.append((kind, content))
    across, down, unit = struct.unpack(">IIB", by_kind.get(b"pHYs", b"").ljust(9, b"\0")[:9])
    exif = read_exif(info) if any(info.values()) else {}
    return Metadata(
        icc_profile=_unpacked(by_kind[b"iCCP"].partition(b"\0")[2][1:]) if b"iCCP" in by_kind else None,
        colour_tags={kind: by_kind[kind] for kind in _OF_COLOUR if kind in by_kind},
        exif=exif,
        xmp=info.get("xmp"),
        text=tuple(text),
        dpi=valid_dpi(unit == 1 and (across / _INCHES_IN_METRE, down / _INCHES_IN_METRE)) or dpi_of(exif),
    )


def _text_of(kind: bytes, content: bytes) -> bytes:
    rest = content.partition(b"\0")[2]
    if kind == b"iTXt":
        text = rest[2:].split(b"\0", 2)[-1]
        return _unpacked(text) if rest[0] else text
    return _unpacked(rest[1:]) if kind == b"zTXt" else rest


def _unpacked(content: bytes) -> bytes:
    return zlib.decompressobj().decompress(content, _MOST_UNPACKED)


def write(file: BinaryIO, frames: Iterable[Frame], total: int, mark: bytes, quality: int | None) -> None:
    sequence = count()
    for number, frame in enumerate(frames):
        height, width, channels = frame.shape
        if number == 0:
            layout = struct.pack(">IIBB3x", width, height, 8 * frame.dtype.itemsize, _COLOUR_TYPES[channels])
            file.write(SIGNATURE + _chunk(b"IHDR", layout) + (mark and _chunk(b"atSr", mark)))
            file.writelines(_chunk(*pair) for pair in _chunks_of(frame.metadata))
            if total > 1:
                file.write(_chunk(b"acTL", struct.pack(">II", total, frame.metadata.plays)))
        if total > 1:
            seconds = Fraction(frame.metadata.milliseconds / 1000).limit_denominator(
                65535 // (int(frame.metadata.milliseconds) // 1000 + 1) or 1
            )
            place = struct.pack(">III8xHH2x", next(sequence), width, height, *seconds.as_integer_ratio())
            file.write(_chunk(b"fcTL", place))
        for data in filter(None, _compressed(frame)):
            file.write(
                _chunk(b"fdAT", next(sequence).to_bytes(4) + data) if number else _chunk(b"IDAT", data)
            )
    file.write(_chunk(b"IEND", b""))


def _chunks_of(metadata: Metadata) -> Iterator[tuple[bytes, bytes]]:
    yield from metadata.colour_tags.items()
    if metadata.icc_profile:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile)
    if metadata.dpi:
        yield b"pHYs", struct.pack(">IIB", *(round(side * _INCHES_IN_METRE) for side in metadata.dpi), 1)
    if metadata.exif:
        yield b"eXIf", exif_bytes(metadata.exif).removeprefix(b"Exif\0\0")
    if metadata.xmp:
        yield b"iTXt", _XMP_KEY + bytes(5) + metadata.xmp
    yield from metadata.text


def _compressed(frame: Frame) -> Iterator[bytes]:
    """Each byte less that of the pixel to its left, which is filter 1."""
    packer, step = isal_zlib.compressobj(), frame.shape[2] * frame.dtype.itemsize
    for strip in frame.strips:
        rows = (
            np.ascontiguousarray(strip, frame.dtype.newbyteorder(">")).view(np.uint8).reshape(len(strip), -1)
        )
        filtered = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
        filtered[:, 0], filtered[:, 1 : 1 + step] = 1, rows[:, :step]
        np.subtract(rows[:, step:], rows[:, :-step], out=filtered[:, 1 + step :])
        yield packer.compress(filtered.data)
    yield packer.flush()
