"""TIFF, which tifffile reads and writes. Here is what its samples mean."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import tifffile
from isal import isal_zlib
from PIL import Image
from PIL.ExifTags import IFD
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from atdsr.errors import AtdsrError
from atdsr.imaging import color
from atdsr.imaging.metadata import exif_tags, orientation_of, valid_dpi
from atdsr.imaging.pictures import STRIP_ROWS, Frame, Header, Metadata, Picture, upright_picture
from atdsr.imaging.pixel_limit import check_size

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR_SAMPLES = dict.fromkeys((*_GREY, PHOTOMETRIC.PALETTE), 1) | {PHOTOMETRIC.SEPARATED: 4}
_COLOUR_SAMPLES |= dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB), 3)
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_ORIENTATION, _XMP, _MARK = 274, 700, 65000
_ROUNDING = 0.002  # how far past 0..1 an editor's floats may stray


class TiffReader:
    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._file, tiff = file, tifffile.TiffFile(file, name="image.tif")
        pages: list[Any] = list(tiff.pages)
        file.seek(tiff.pages.next_page_offset or 0)
        if not pages or any(file.read(tiff.tiff.offsetsize)):
            raise ValueError("it ends before its last page")
        self._pages = _without_previews(pages)
        page = self._pages[0]
        if page.imagedepth > 1 or (len(pages) == 1 and tiff.series[0].size > page.size):
            raise AtdsrError("holds several frames under one header; save each as an image or a page")
        for each in self._pages:
            _check(each, tiff.filehandle.size)
        orientation, size = _orientation(page), (page.imagelength, page.imagewidth)
        channels = 1 if page.photometric in _GREY or _has_grey_palette(page) else 3
        height, width = size[::-1] if orientation > 4 else size
        self.header = Header(
            height, width, channels, _bits(page), orientation, False, len(self._pages), "tiff"
        )

    def pictures(self) -> Iterator[Picture]:
        for page in self._pages:
            yield upright_picture(_pixels(page), self._metadata(page), _orientation(page))

    def _metadata(self, page: Any) -> Metadata:
        exif, tags = Image.Exif(), {}
        with suppress(Exception):  # broken EXIF does not cost the image
            self._file.seek(0)
            exif.bigtiff, exif.endian = page.parent.is_bigtiff, page.parent.byteorder
            exif.load_from_fp(self._file, page.offset)
            tags = exif_tags(exif)
        if page.is_shaped or page.is_imagej or page.is_ome:  # a description of the old array's shape
            tags.pop(270, None)
        xmp, is_converted = (
            page.tags.valueof(_XMP),
            page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB),
        )
        return Metadata(
            icc_profile=None if is_converted else page.iccprofile,
            exif=tags,
            xmp=xmp.encode() if isinstance(xmp, str) else xmp and bytes(xmp),
            dpi=valid_dpi(page.resolutionunit != 1 and page.get_resolution(unit=2)),
        )


def _without_previews(pages: list[Any]) -> list[Any]:
    """A scan's pages differ a little in size, so only a marked or a much smaller one is a preview."""
    first, *others = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    sides = [max(page.imagewidth, page.imagelength) for page in (first, *others)]
    are_previews = all(2 * side <= sides[0] for side in sides[1:]) and not any(p.is_multipage for p in others)
    return [first] if are_previews else [first, *others]


def _check(page: Any, file_size: int) -> None:
    check_size(page.imagewidth, page.imagelength)
    check_size(page.tilewidth, page.tilelength)
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
        raise ValueError("it ends early")
    if page.photometric not in _COLOUR_SAMPLES:
        kind = getattr(page.photometric, "name", page.photometric)
        raise AtdsrError(f"its samples are {kind}, not colours to display; convert it to RGB")
    if page.sampleformat not in (SAMPLEFORMAT.UINT, SAMPLEFORMAT.IEEEFP, SAMPLEFORMAT.VOID):
        raise AtdsrError("has signed or complex samples, which do not say what is black; save it unsigned")
    bands = page.samplesperpixel - (_alpha_of(page) is not None)
    if bands > _COLOUR_SAMPLES[page.photometric] and page.photometric != PHOTOMETRIC.RGB:
        raise AtdsrError(f"has {bands} bands, and does not say what colours they are; save each by itself")


def _orientation(page: Any) -> int:
    return orientation_of({_ORIENTATION: page.tags.valueof(_ORIENTATION)})


def _bits(page: Any) -> int:
    return 16 if np.max(page.bitspersample) > 8 and page.photometric != PHOTOMETRIC.PALETTE else 8


def _has_grey_palette(page: Any) -> bool:
    is_palette = page.photometric == PHOTOMETRIC.PALETTE and not page.iccprofile
    return is_palette and (page.colormap == page.colormap[0]).all()


def _alpha_of(page: Any) -> int | None:
    """Which of the extra samples. OpenCV writes alpha without saying so."""
    if "ExtraSamples" not in page.tags:
        return 0 if page.samplesperpixel == _COLOUR_SAMPLES[page.photometric] + 1 else None
    return next((number for number, kind in enumerate(page.extrasamples) if kind), None)


def _pixels(page: Any) -> np.ndarray:
    planes, _, height, width, interleaved = page.shaped
    samples = page.asarray(maxworkers=1).reshape(planes, height, width, interleaved)
    samples = np.moveaxis(samples, 0, 2).reshape(height, width, -1)
    count, alpha = _COLOUR_SAMPLES[page.photometric], _alpha_of(page)
    colour = _colours(samples[..., :count], page)
    if alpha is None:
        return colour
    opacity = _levels(samples[..., count + alpha, None], page)
    if alpha < len(page.extrasamples) and page.extrasamples[alpha] == EXTRASAMPLE.ASSOCALPHA:
        colour = color.unmultiplied(colour, opacity)
    return np.dstack([colour, opacity])


def _colours(samples: np.ndarray, page: Any) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap[: 1 if _has_grey_palette(page) else 3].T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[
            samples[..., 0].astype(np.uint16)
        ]
    levels = _levels(samples, page)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return ~levels
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return color.cmyk_to_srgb(levels, page.iccprofile)
    if page.photometric == PHOTOMETRIC.CIELAB:
        return color.lab_to_srgb(levels)
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG_COMPRESSIONS:
        return color.ycbcr_to_rgb(levels)
    return levels


def _levels(samples: np.ndarray, page: Any) -> np.ndarray:
    """With white at the top of 8 or 16 bits."""
    if samples.dtype.kind == "f":
        if not -_ROUNDING <= samples.min() <= samples.max() <= 1 + _ROUNDING:
            extent = f"{samples.min():g} to {samples.max():g}"
            raise AtdsrError(f"its floating-point values run from {extent}; only 0 to 1 says what is white")
        return color.quantize(samples.astype(np.float32), np.uint16)
    # tifffile widens samples of unequal depths, as in RGB565, by itself.
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
    if bits > 16 and 0 < samples.max() < 2 ** (bits - 8):
        raise AtdsrError(
            f"its {bits}-bit values reach only {samples.max()}, so it does not say what is white"
        )
    return color.stretched(samples, 2**bits - 1)


def write(file: BinaryIO, frames: Iterable[Frame], total: int, mark: bytes, quality: int | None) -> None:
    directories = []
    with tifffile.TiffWriter(file, byteorder="<") as writer:
        for frame in frames:
            metadata, channels = frame.metadata, frame.shape[2]
            directories.append(
                {tag: value for tag, value in metadata.exif.items() if isinstance(value, dict)}
            )
            writer.write(
                map(_compressed, frame.strips),
                shape=frame.shape if channels > 1 else frame.shape[:2],
                dtype=frame.dtype,
                photometric="rgb" if channels > 2 else "minisblack",
                planarconfig="contig" if channels > 1 else None,
                extrasamples=["unassalpha"] if channels in (2, 4) else None,
                rowsperstrip=STRIP_ROWS,
                compression="adobe_deflate",
                predictor=True,
                iccprofile=metadata.icc_profile,
                resolution=metadata.dpi,
                software=False,
                metadata=None,
                subfiletype=2 if total > 1 else 0,
                extratags=list(_tags(metadata, mark)),
            )
    _append_directories(file, directories)


def _compressed(strip: np.ndarray) -> bytes:
    differences = strip.astype(strip.dtype.newbyteorder("<"), order="C")
    differences[:, 1:] -= strip[:, :-1]
    return isal_zlib.compress(differences.data)


def _tags(metadata: Metadata, mark: bytes) -> Iterator[tuple[int, str, int, Any, bool]]:
    for tag, value in ({_XMP: metadata.xmp, _MARK: mark} | dict(metadata.exif)).items():
        if isinstance(value, dict):
            yield tag - 1, "I", 1, 0, False  # a place for the pointer, which tifffile does not write
        elif isinstance(value, str):
            yield tag, "s", 0, value.encode("latin-1", "replace"), False
        elif isinstance(value, bytes) and value:
            yield tag, "B", len(value), value, False


def _append_directories(file: BinaryIO, directories: list[dict[int, Any]]) -> None:
    """EXIF's own directories go at the end of the file."""
    if not any(directories):
        return
    file.seek(0)
    pages: list[Any] = list(tifffile.TiffFile(file, name="image.tif").pages)
    for page, own in zip(pages, directories, strict=True):
        for tag in own.keys() & {IFD.Exif, IFD.GPSInfo}:
            directory = ImageFileDirectory_v2(group=tag)
            directory.update(own[tag])
            file.write(bytes(file.seek(0, 2) % 2))
            start = file.tell()
            file.write(directory.tobytes(start))
            file.seek(page.tags[tag - 1].offset)
            file.write(struct.pack("<HHII", tag, 4, 1, start))
