"""Reading EXIF, and what of a picture's metadata stays true of its result."""

import re
import struct
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational

from atdsr.imaging.pictures import Metadata

# The first directory also says how a TIFF's pixels are stored, so only these are taken from it.
_DESCRIPTIVE = {
    Tag.ImageDescription,
    Tag.Make,
    Tag.Model,
    Tag.Software,
    Tag.DateTime,
    Tag.Artist,
    Tag.Copyright,
}
_DESCRIPTIVE |= {Tag.HostComputer, Tag.DocumentName, Tag.PageName, Tag.Rating, Tag.RatingPercent}
_DESCRIPTIVE |= {Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject}
_RESOLUTION = (Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit)
# A maker's note holds previews, old offsets and at times the place. The last two are positions in pixels.
_STALE_EXIF = {Tag.MakerNote, IFD.Interop, Tag.SubjectLocation, 0x9214}
_STALE_XMP = re.compile(
    r"(tiff:(Orientation|ImageWidth|ImageLength|.Resolution)|exif:Pixel.Dimension|xmp:Thumbnails"
    r"|xmpNote:\w+|(hdrgm|GContainer|Container|GCamera|GDepth|GImage):\w+)$"
)
_PLACE_XMP = re.compile(r":(gps|latitude|longitude)", re.IGNORECASE)
_BROKEN_EXIF = (SyntaxError, ValueError, TypeError, KeyError, OSError, OverflowError, struct.error)
_SRGB_PRIMARIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)


def read_exif(info: Mapping[Any, Any]) -> dict[int, Any]:
    """From the `exif` and `xmp` of Pillow's `info`. As in viewers, broken EXIF counts as none."""
    carrier = Image.Image()
    carrier.info = {key: value for key, value in info.items() if value}
    with suppress(*_BROKEN_EXIF):
        return exif_tags(carrier.getexif())
    return {}


def exif_tags(exif: Image.Exif) -> dict[int, Any]:
    tags = {tag: exif[tag] for tag in exif.keys() & {*_DESCRIPTIVE, *_RESOLUTION, Tag.Orientation}}
    if not dpi_of(tags):  # a TIFF must have these, if only to say that there is no resolution
        tags = {tag: value for tag, value in tags.items() if tag not in _RESOLUTION}
    for directory in exif.keys() & {IFD.Exif, IFD.GPSInfo}:
        with suppress(*_BROKEN_EXIF):
            tags[directory] = dict(exif.get_ifd(directory))
    return tags


def orientation_of(exif: Mapping[int, Any]) -> int:
    orientation = exif.get(Tag.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def valid_dpi(dpi: Any) -> tuple[float, float] | None:
    return (float(dpi[0]), float(dpi[1])) if dpi and all(1 < side < 1e6 for side in dpi) else None


def dpi_of(exif: Mapping[int, Any]) -> tuple[float, float] | None:
    with suppress(KeyError, TypeError):
        per_inch = {2: 1, 3: 2.54}[exif.get(Tag.ResolutionUnit, 2)]
        return valid_dpi([exif[tag] * per_inch for tag in _RESOLUTION[:2]])
    return None


def resolution_tags(dpi: tuple[float, float] | None) -> dict[int, Any]:
    if not dpi:
        return {}
    return dict(zip(_RESOLUTION, [*(IFDRational(round(100 * side), 100) for side in dpi), 2], strict=True))


def cicp_tag(primaries: int, transfer: int) -> dict[bytes, bytes]:
    """Video's numbers for a colour space, where 2 is "unknown", as the tag of full-range RGB."""
    return {} if _is_usual_cicp(primaries, transfer) else {b"cICP": bytes([primaries, transfer, 0, 1])}


def _is_usual_cicp(primaries: int, transfer: int) -> bool:
    return primaries in (1, 2) and transfer in (1, 2, 6, 13)


def needs_colour_tags(metadata: Metadata) -> bool:
    """Whether the picture would be displayed otherwise without them. They rank as in PNG."""
    tags = metadata.colour_tags
    if len(tags.get(b"cICP", b"")) == 4:
        return not _is_usual_cicp(*tags[b"cICP"][:2])
    if metadata.icc_profile or b"sRGB" in tags:
        return False
    usual = {b"gAMA": (45455,), b"cHRM": _SRGB_PRIMARIES}
    return any(
        abs(int.from_bytes(tags[kind][4 * place : 4 * place + 4]) - value) > 1000
        for kind in usual.keys() & tags.keys()
        for place, value in enumerate(usual[kind])
    )


def has_gps(metadata: Metadata) -> bool:
    in_xmp = _PLACE_XMP.search((metadata.xmp or b"").decode("latin-1"))
    return len(metadata.exif.get(IFD.GPSInfo, ())) > 1 or bool(in_xmp)  # the first tag is only a version


def for_result(
    metadata: Metadata, before: tuple[int, ...], after: tuple[int, ...], *, strip: bool, keep_gps: bool
) -> Metadata:
    """For the picture at another height and width, upright."""
    if strip:
        return replace(metadata, exif={}, xmp=None, text=(), dpi=None)
    dpi = metadata.dpi and (metadata.dpi[0] * after[1] / before[1], metadata.dpi[1] * after[0] / before[0])
    exif = {tag: value for tag, value in metadata.exif.items() if tag in _DESCRIPTIVE}
    if own := {
        tag: value for tag, value in metadata.exif.get(IFD.Exif, {}).items() if tag not in _STALE_EXIF
    }:
        exif[IFD.Exif] = own | {Tag.ExifImageHeight: after[0], Tag.ExifImageWidth: after[1]}
    if keep_gps and metadata.exif.get(IFD.GPSInfo):
        exif[IFD.GPSInfo] = metadata.exif[IFD.GPSInfo]
    if exif:
        exif |= resolution_tags(dpi)
    xmp = metadata.xmp and _current_xmp(metadata.xmp, keep_gps)
    return replace(metadata, exif=_writable(exif), xmp=xmp, dpi=dpi)


def exif_bytes(tags: Mapping[int, Any]) -> bytes:
    """As JPEG stores them, starting with `Exif`; empty for no tags."""
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes() if tags else b""


def _writable(tags: dict[int, Any], directory: int | None = None) -> dict[int, Any]:
    """Cameras store some values in another type than the standard's, which cannot be written again."""
    with suppress(*_BROKEN_EXIF, AttributeError), warnings.catch_warnings(action="ignore"):
        exif_bytes({directory: tags} if directory else tags)
        return tags
    kept: dict[int, Any] = {}
    for tag, value in tags.items():
        if isinstance(value, dict):
            kept[tag] = _writable(value, tag)
        elif len(tags) > 1:
            kept |= _writable({tag: value}, directory)
    return kept


def _current_xmp(xmp: bytes, keep_gps: bool) -> bytes | None:
    def goes(name: str) -> bool:
        return bool(_STALE_XMP.match(name) or (not keep_gps and _PLACE_XMP.search(name)))

    try:
        document = minidom.parseString(xmp.strip(b"\0 \n"))
    except (ExpatError, LookupError, ValueError):  # what cannot be read cannot be cleared of the place
        return None
    for element in document.getElementsByTagName("*"):
        for name in [name for name, _ in element.attributes.items() if goes(name)]:
            element.removeAttribute(name)
        if goes(element.tagName) and element.parentNode:
            element.parentNode.removeChild(element)
    return b"".join(node.toxml().encode() for node in document.childNodes)
