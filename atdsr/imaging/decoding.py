"""Image files to pixels, by the reader that their content calls for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from PIL import Image

from atdsr.errors import AtdsrError
from atdsr.imaging.formats.common import CommonReader
from atdsr.imaging.pictures import Header, Picture, Reader
from atdsr.imaging.pixel_limit import OVER_THE_LIMIT, pillows_limit_raised

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def decode_header(file: BinaryIO, name: str, *, frames: bool = False) -> Header:
    """Unless `frames` allows them, a file of several is refused."""
    with _naming_damage(name):
        return _reader(file, whole=False, frames=frames).header


def decode(file: BinaryIO, name: str) -> Picture:
    with _naming_damage(name):
        return next(_reader(file, whole=True, frames=False).pictures())


def decode_frames(file: BinaryIO, name: str) -> Iterator[Picture]:
    with _naming_damage(name):
        reader = _reader(file, whole=True, frames=True)
    pictures = reader.pictures()
    for _ in range(reader.header.frames):
        with _naming_damage(name):
            picture = next(pictures)
        yield picture


def _reader(file: BinaryIO, *, whole: bool, frames: bool) -> Reader:
    file.seek(0)
    start = file.read(64)
    reader: Reader
    if start.startswith(_TIFF_STARTS):
        from atdsr.imaging.formats.tiff import TiffReader

        reader = TiffReader(file)
    elif start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS and b"avif" not in start:
        from atdsr.imaging.formats.heic import HeicReader

        reader = HeicReader(file)
    else:
        reader = CommonReader(file, start, whole=whole)
    if reader.header.frames > 1 and not frames:
        raise AtdsrError("holds several frames; save each as an image of its own")
    return reader


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        with pillows_limit_raised():
            yield
    except AtdsrError as error:
        raise AtdsrError(f"{name}: {error}") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise AtdsrError(f"{name}: {OVER_THE_LIMIT}") from error
    except MemoryError as error:
        raise AtdsrError(f"{name}: not enough memory to decode it") from error
    except NotImplementedError as error:
        raise AtdsrError(f"{name}: is stored in a way that cannot be read ({error})") from error
    except Exception as error:  # Decoders meet bad bytes with errors of every class.
        raise AtdsrError(f"{name}: damaged, truncated or unsupported image ({error})") from error
