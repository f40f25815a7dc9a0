"""The formats that Pillow opens. It holds only 8 bits of a colour, so deeper pixels come from elsewhere."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageFile

from atdsr.errors import AtdsrError
from atdsr.imaging.color import cmyk_to_srgb, stretched, swap_red_blue
from atdsr.imaging.formats import png
from atdsr.imaging.metadata import cicp_tag, dpi_of, orientation_of, read_exif, valid_dpi
from atdsr.imaging.pictures import Header, Metadata, Picture, upright_picture
from atdsr.imaging.pixel_limit import check_size

# Only plain raster formats: Pillow hands some others, such as EPS, to an interpreter.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "WEBP", "AVIF")
_GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "I;16N"}


class CommonReader:
    def __init__(self, file: BinaryIO, start: bytes, *, whole: bool) -> None:
        metadata = None
        if start.startswith(png.SIGNATURE):
            file, metadata = png.split(file, whole=whole)
        self._file, image = file, _open(file, start)
        self._image, self._metadata = image, metadata or _metadata_of(image)
        self._white = self._read_avif_boxes() if image.format == "AVIF" else _white_of(image)
        if image.mode == "F":
            raise AtdsrError(
                "holds floating-point values, which do not say what is white; save it with 16 bits"
            )
        # A camera's JPEG may carry a preview, and an animated PNG a picture for old viewers.
        self._first = int(bool(image.info.get("default_image")))
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1) - self._first
        if frames > 1 and self._white > 255:
            raise AtdsrError("is an animation of more than 8 bits; save each frame as an image of its own")
        orientation = orientation_of(self._metadata.exif)
        width, height = image.size[::-1] if orientation > 4 else image.size
        # A later frame may have another palette.
        is_grey = (
            image.mode in _GREY_MODES
            or "LA;16" in _raw_mode(image)
            or (frames == 1 and self._has_grey_palette())
        )
        self.header = Header(
            height,
            width,
            1 if is_grey else 3,
            16 if self._white > 255 else 8,
            orientation,
            image.format == "JPEG" and image.mode != "CMYK" and orientation == 1,
            frames,
            str(image.format).lower(),
        )

    def pictures(self) -> Iterator[Picture]:
        image, header = self._image, self.header
        if header.frames == 1 and not self._first:
            metadata = replace(self._metadata, icc_profile=None) if image.mode == "CMYK" else self._metadata
            yield upright_picture(self._still_pixels(), metadata, header.orientation)
            return
        mode, loop = self._mode(), image.info.get("loop")
        # A GIF counts the repeats after the first run.
        plays = 1 if loop is None else loop + 1 if loop and image.format == "GIF" else loop
        for number in range(self._first, self._first + header.frames):
            image.seek(number)
            check_size(*image.size)
            pixels = np.asarray(image.convert(mode))
            metadata = replace(self._metadata, milliseconds=image.info.get("duration", 0), plays=plays)
            yield upright_picture(pixels, metadata, header.orientation)

    def _mode(self) -> str:
        return ("L" if self.header.channels == 1 else "RGB") + "A" * self._image.has_transparency_data

    def _still_pixels(self) -> np.ndarray:
        image, mode = self._image, self._mode()
        if image.mode == "CMYK":
            return cmyk_to_srgb(np.asarray(image), self._metadata.icc_profile)
        if self._white > 255 and image.format == "AVIF":
            from imagecodecs import avif_decode

            pixels = np.atleast_3d(avif_decode(self._content()))
            if pixels.shape[2] < 3 <= len(mode):
                pixels = pixels[..., [0, 0, 0, -1][: len(mode)]]
            return stretched(pixels, self._white if pixels.dtype == np.uint16 else 255)
        if self._white > 255 or (image.format == "PNG" and image.mode == mode and "A" not in mode):
            return self._decode_with_opencv()  # which is also the faster
        if image.mode == "P" and mode == "LA":
            return np.asarray(image.convert("RGBA").convert(mode))
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def _content(self, length: int = -1) -> bytes:
        self._file.seek(0)
        return self._file.read(length)

    def _decode_with_opencv(self) -> np.ndarray:
        pixels = cv2.imdecode(np.frombuffer(self._content(), np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
            raise ValueError("its pixels cannot be decoded")
        pixels = stretched(pixels, self._white)
        if self.header.channels == 3:
            return swap_red_blue(pixels)
        if pixels.ndim == 3:  # OpenCV widens grey and alpha to four channels.
            return pixels[..., ::3]
        if "transparency" in self._image.info:
            return np.dstack([pixels, (pixels != self._image.info["transparency"]) * np.uint16(65535)])
        return pixels

    def _has_grey_palette(self) -> bool:
        # Optimisers store grey images with a palette. With a profile, which is an RGB one, they stay RGB.
        if self._image.mode != "P" or not self._image.palette or self._metadata.icc_profile:
            return False
        layout, colours = self._image.palette.getdata()
        swatch = Image.new("P", (1, 1))
        swatch.putpalette(colours, layout)
        rgb = swatch.getpalette() or []
        return rgb[::3] == rgb[1::3] == rgb[2::3]

    def _read_avif_boxes(self) -> int:
        """Pillow tells neither the depth nor the colour space. Returns the value that stands for white."""
        boxes = self._content(1 << 20).partition(b"mdat")[0]
        if not self._metadata.icc_profile and (video := re.search(rb"colrnclx\0(.)\0(.)", boxes, re.DOTALL)):
            self._metadata = replace(self._metadata, colour_tags=cicp_tag(ord(video[1]), ord(video[2])))
        flags = boxes.partition(b"av1C")[2].ljust(3, b"\0")[2]
        return 255 if not flags & 0x40 else 4095 if flags & 0x20 else 1023


def _open(file: BinaryIO, start: bytes) -> ImageFile.ImageFile:
    """`Image.open`, but with our pixel limit, and a reader's own complaint about a damaged header."""
    Image.preinit()
    for format_name in _FORMATS:
        if format_name not in Image.OPEN:
            Image.init()
        factory, accepts = Image.OPEN.get(format_name, (None, None))
        if factory and accepts and accepts(start) is True:
            file.seek(0)
            image = factory(file, "")
            check_size(*image.size)
            return image
    raise AtdsrError("damaged, or not an image" if start else "the file is empty")


def _metadata_of(image: ImageFile.ImageFile) -> Metadata:
    info, exif = image.info, read_exif(image.info)
    return Metadata(
        icc_profile=info.get("icc_profile") or None,
        exif=exif,
        xmp=info.get("xmp"),
        dpi=dpi_of(exif) or valid_dpi(info.get("dpi")),
    )


def _raw_mode(image: ImageFile.ImageFile) -> str:
    return str(image.tile[0].args) if image.format in ("PNG", "PPM") else ""


def _white_of(image: ImageFile.ImageFile) -> int:
    """The stored value that stands for white. Pillow stretches any below 255."""
    if image.format == "PPM" and image.tile[0].codec_name != "raw" and isinstance(image.tile[0].args, tuple):
        return max(image.tile[0].args[-1], 255)
    return 65535 if ";16" in _raw_mode(image) else 255
