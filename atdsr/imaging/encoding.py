"""Pixels to image files."""

import io
import struct
import tempfile
import zlib
from pathlib import Path, PurePath

import cv2
import numpy as np
from PIL import Image

from atdsr.errors import AtdsrError
from atdsr.imaging.color import channel_count, swap_red_blue

# In memory, OpenCV's growing buffer takes about four times the file's size.
_MOST_IN_MEMORY = 128 << 20
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_SIGNATURE_END, _PNG_HEADER_END = 8, 33


def encode(pixels: np.ndarray, name: str, icc_profile: bytes | None = None) -> bytes:
    """The content of a file called `name`, in the format of its extension."""
    suffix, channels = PurePath(name).suffix.lower(), channel_count(pixels)
    if suffix not in (".png", ".jpg", ".jpeg"):
        raise AtdsrError(f"{name}: images are written as .png or .jpg")
    if pixels.dtype not in (np.uint8, np.uint16) or channels > 4 or not pixels.size:
        raise AtdsrError(f"{name}: a {pixels.dtype} array of shape {pixels.shape} is not an image")
    if channels == 1:
        pixels = pixels.reshape(pixels.shape[:2])
    if icc_profile and icc_profile[16:20] == (b"GRAY" if channels > 2 else b"RGB "):
        icc_profile = None  # It describes another colour space than these pixels', and viewers reject it.
    try:
        return (_encode_png if suffix == ".png" else _encode_jpeg)(pixels, icc_profile)
    except (OSError, ValueError, cv2.error) as error:
        raise AtdsrError(f"{name}: cannot be written: {error}") from error


def _encode_png(pixels: np.ndarray, icc_profile: bytes | None) -> bytes:
    """OpenCV is the fast encoder and the only 16-bit one, but knows no grey with alpha.

    PNG compresses bytes, so such pixels go in as another layout of the same length, under a corrected header.
    """
    height, width = pixels.shape[:2]
    channels, bits = channel_count(pixels), 8 * pixels.itemsize
    if channels == 2:
        big_endian = np.ascontiguousarray(pixels, ">u2" if bits == 16 else np.uint8)
        pixels = big_endian.view(np.uint8) if bits == 16 else big_endian.view(">u2").astype(np.uint16)
    data = _opencv_png(pixels)
    header = _png_chunk(b"IHDR", struct.pack(">IIBB3x", width, height, bits, _PNG_COLOUR_TYPES[channels]))
    profile = _png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(icc_profile)) if icc_profile else b""
    return b"".join([data[:_PNG_SIGNATURE_END].data, header, profile, data[_PNG_HEADER_END:].data])


def _opencv_png(pixels: np.ndarray) -> np.ndarray:
    if pixels.nbytes <= _MOST_IN_MEMORY:
        is_encoded, data = cv2.imencode(".png", swap_red_blue(pixels))
        if is_encoded:
            return data
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "large.png")
            if cv2.imwrite(str(path), swap_red_blue(pixels)):
                return np.fromfile(path, np.uint8)
    raise ValueError("the PNG encoder failed; a large image needs room in the temporary folder")


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _encode_jpeg(pixels: np.ndarray, icc_profile: bytes | None) -> bytes:
    if pixels.dtype == np.uint16 or channel_count(pixels) in (2, 4):
        raise ValueError("JPEG holds neither 16 bits nor transparency; use .png")
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95, subsampling=0, icc_profile=icc_profile)
    return file.getvalue()
