"""Small images, and files made by other libraries than the ones under test."""

import struct
import zlib

import cv2
import numpy as np
from PIL import Image


def noise(height, width, channels=3, dtype=np.uint8, seed=0):
    shape = (height, width) if channels == 1 else (height, width, channels)
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def photo(height, width, seed=0):
    """Smooth RGB, which JPEG and shrinking change little."""
    return cv2.resize(noise(5, 6, seed=seed), (width, height), interpolation=cv2.INTER_CUBIC)


def save(path, pixels, orientation=None, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        settings["exif"] = exif(orientation)
    Image.fromarray(pixels).save(path, **settings)
    return path


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def literal_png(pixels, before=b"", after=b"", size=None):
    """Any layout and depth, straight from the PNG specification, with chunks around the pixels."""
    height, width, channels = np.atleast_3d(pixels).shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBB3x", *(size or (width, height)), 8 * pixels.itemsize, colour_type)
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    chunks = [png_chunk(b"IHDR", header), before, png_chunk(b"IDAT", zlib.compress(rows)), after]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + png_chunk(b"IEND", b"")


def orientation_chunk(orientation):
    return png_chunk(b"eXIf", exif(orientation).tobytes().removeprefix(b"Exif\0\0"))
