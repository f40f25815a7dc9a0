"""Image files to pixels. Pillow knows more layouts and the metadata; OpenCV keeps 16 bits."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageSequence, TiffImagePlugin

from atdsr.errors import AtdsrError
from atdsr.imaging.color import swap_red_blue
from atdsr.imaging.pixel_limit import MAX_PIXELS, pillows_limit_raised

_OVER_THE_LIMIT = f"over the {MAX_PIXELS // 10**6}-megapixel limit"
# Only plain raster formats: Pillow hands some others, such as EPS, to an interpreter.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF")
_GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "I;16N"}


@dataclass(frozen=True)
class Picture:
    """HxW (grey) or HxWxC (grey and alpha, RGB, RGBA) pixels of uint8 or uint16, upright."""

    pixels: np.ndarray
    icc_profile: bytes | None = None


class Header(NamedTuple):
    """An image's upright size, and how it is stored."""

    height: int
    width: int
    channels: int  # 1 or 3; alpha is not counted
    bits: int = 8
    orientation: int = 1
    is_plain_jpeg: bool = False  # grey or RGB, stored upright


def decode_header(file: BinaryIO, name: str) -> Header:
    with _naming_damage(name), pillows_limit_raised():
        return _describe(_open(file, name), name)


def decode(file: BinaryIO, name: str) -> Picture:
    with _naming_damage(name), pillows_limit_raised():
        image = _open(file, name)
        if image.format == "PNG":
            # Decoding skips the checksums, and would pass a flipped bit on as wrong pixels.
            image.verify()
            image = _open(file, name)
        header = _describe(image, name)
        profile = image.info.get("icc_profile") or None
        if header.bits > 8 or _suits_opencv(image):
            pixels = _decode_with_opencv(file, image, header)
        elif image.mode == "CMYK":
            pixels, profile = _cmyk_to_srgb(image, profile), None
        else:
            pixels = _decode_with_pillow(image, header)
        # Both libraries turn a TIFF themselves. A PNG's EXIF may follow the pixels, unseen by the header.
        if image.format != "TIFF":
            pixels = turn_upright(pixels, _orientation(image))
        return Picture(np.require(pixels, requirements=("C", "W")), profile)


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, as a view."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except AtdsrError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise AtdsrError(f"{name}: {_OVER_THE_LIMIT}") from error
    except MemoryError as error:
        raise AtdsrError(f"{name}: not enough memory to decode it") from error
    except Exception as error:  # Decoders meet bad bytes with errors of every class.
        raise AtdsrError(f"{name}: damaged, truncated or unsupported image ({error})") from error


def _open(file: BinaryIO, name: str) -> ImageFile.ImageFile:
    """`Image.open`, but with our pixel limit, and a reader's own complaint about a damaged header."""
    Image.preinit()
    file.seek(0)
    start = file.read(16)
    for format_name in _FORMATS:
        if format_name not in Image.OPEN:
            Image.init()
        factory, accepts = Image.OPEN.get(format_name, (None, None))
        if factory and accepts and accepts(start) is True:
            file.seek(0)
            image = factory(file, "")
            if image.width * image.height > MAX_PIXELS:
                raise AtdsrError(f"{name}: {image.width}x{image.height} is {_OVER_THE_LIMIT}")
            return image
    raise AtdsrError(f"{name}: " + ("damaged, or not an image" if start else "the file is empty"))


def _describe(image: ImageFile.ImageFile, name: str) -> Header:
    bits = _bits(image)
    if bits > 16 or image.mode == "F":
        raise AtdsrError(f"{name}: floating-point and 32-bit images cannot be read; save it with 16 bits")
    if _has_more_frames(image):
        raise AtdsrError(f"{name}: holds several frames; save each as an image of its own")
    orientation = _orientation(image)
    width, height = image.size
    if orientation > 4 and image.format != "TIFF":
        width, height = height, width
    is_plain_jpeg = image.format == "JPEG" and image.mode != "CMYK" and orientation == 1
    return Header(height, width, 1 if _is_grey(image) else 3, bits, orientation, is_plain_jpeg)


def _bits(image: ImageFile.ImageFile) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))
        return bits if bits > 16 else 16 if bits > 8 else 8
    is_deep = ";16" in _raw_mode(image) or _ppm_maximum(image) > 255
    return 16 if is_deep else 8


def _raw_mode(image: ImageFile.ImageFile) -> str:
    return str(image.tile[0].args) if image.format in ("PNG", "PPM") else ""


def _ppm_maximum(image: ImageFile.ImageFile) -> int:
    """The value that stands for white, where a PPM file's is not the one that Pillow expects; otherwise 0."""
    if image.format == "PPM" and image.tile[0].codec_name != "raw" and isinstance(image.tile[0].args, tuple):
        return image.tile[0].args[-1]
    return 0


def _has_more_frames(image: ImageFile.ImageFile) -> bool:
    # A camera's JPEG or TIFF may carry a preview, which is no loss.
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    # A scan's pages differ a little in size, so only a much smaller frame is taken for a preview.
    first, *others = (max(frame.size) for frame in ImageSequence.Iterator(image))
    image.seek(0)
    return 2 * max(others) > first


def _is_grey(image: ImageFile.ImageFile) -> bool:
    # Optimisers store grey images with a palette. With a profile, which is an RGB one, they stay RGB.
    if image.mode == "P" and image.palette and not image.info.get("icc_profile"):
        layout, colours = image.palette.getdata()
        swatch = Image.new("P", (1, 1))
        swatch.putpalette(colours, layout)
        rgb = swatch.getpalette() or []
        return rgb[::3] == rgb[1::3] == rgb[2::3]
    return image.mode in _GREY_MODES or "LA;16" in _raw_mode(image)


def _orientation(image: Image.Image) -> int:
    if image.format not in ("TIFF", "AVIF"):
        # Asked directly, a PNG decodes itself in search of EXIF. This reads only what has been seen so far.
        info, image = image.info, Image.Image()
        image.info = info
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers show an image with broken EXIF as it is stored.
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _suits_opencv(image: ImageFile.ImageFile) -> bool:
    """Whether an 8-bit image is better left to OpenCV too."""
    is_opaque = image.mode in ("L", "RGB") and not image.has_transparency_data
    # OpenCV is faster, but prints warnings about some common profiles.
    return image.format == "PNG" and is_opaque and "icc_profile" not in image.info


def _decode_with_pillow(image: Image.Image, header: Header) -> np.ndarray:
    mode = ("L" if header.channels == 1 else "RGB") + ("A" if image.has_transparency_data else "")
    if image.mode == "P" and mode == "LA":
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _decode_with_opencv(file: BinaryIO, image: ImageFile.ImageFile, header: Header) -> np.ndarray:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # OpenCV returns wrong pixels for these without complaint.
        if image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) not in (1, 2):
            raise ValueError("a 16-bit TIFF must be RGB, or grey with black at zero")
        if header.channels == 3 and image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
            raise ValueError("a 16-bit TIFF must be saved interleaved, not channel by channel")
    file.seek(0)
    data = file.read()
    if image.format == "PNG" and "exif" not in image.info and b"eXIf" in data:
        image.load()  # Pillow finds EXIF that follows the pixels only by reading through them.
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError("its pixels cannot be decoded")
    if 0 < (maximum := _ppm_maximum(image)) < 65535:
        pixels = np.rint(np.minimum(pixels, maximum) * (65535 / maximum)).astype(np.uint16)
    if header.channels == 3:
        return swap_red_blue(pixels)
    if pixels.ndim == 3:  # OpenCV widens grey and alpha to four channels.
        return pixels[..., ::3]
    if "transparency" in image.info:
        return np.dstack([pixels, (pixels != image.info["transparency"]) * np.uint16(65535)])
    return pixels


def _cmyk_to_srgb(image: Image.Image, profile: bytes | None) -> np.ndarray:
    # Bytes 16 to 20 of a profile name its colour space.
    if profile and profile[16:20] == b"CMYK":
        srgb = ImageCms.createProfile("sRGB")
        return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
    return np.asarray(image.convert("RGB"))
