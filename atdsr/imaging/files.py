"""Finding, reading and writing image files."""

import logging
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from atdsr.errors import AtdsrError
from atdsr.files import atomic_write
from atdsr.imaging.decoding import decode, decode_frames, decode_header
from atdsr.imaging.encoding import encode
from atdsr.imaging.pictures import Header, Metadata, Picture

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".avif", ".gif"}
    | {".heic", ".heif", ".hif", ".apng", ".pbm", ".pgm", ".pnm", ".ppm"}
)
_CAMERA_RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}
UNREADABLE_SUFFIXES = _CAMERA_RAW_SUFFIXES | {".exr", ".jp2", ".jxl", ".psd", ".tga"}
# Archivers and file servers keep resource forks and thumbnails here, under the images' own names.
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}

logger = logging.getLogger(__name__)


@contextmanager
def open_file(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file for reading, with the system's errors turned into ours."""
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise AtdsrError(f"{path}: cannot be read: {error.strerror or error}") from error


def read_image(path: str | Path) -> Picture:
    """The upright pixels of a file, at its own depth, with its transparency and colour profile."""
    with open_file(path) as file:
        return decode(file, str(path))


def read_frames(path: str | Path) -> Iterator[Picture]:
    """`read_image` for each frame or page."""
    with open_file(path) as file:
        yield from decode_frames(file, str(path))


def read_header(path: str | Path, *, frames: bool = False) -> Header:
    """What a file says of itself, without decoding it."""
    with open_file(path) as file:
        return decode_header(file, str(path), frames=frames)


def write_image(path: str | Path, pixels: np.ndarray, metadata: Metadata | None = None) -> None:
    """Write atomically, in the format of the extension. One that would lose depth or alpha is refused."""
    data = encode(pixels, str(path), metadata)
    with atomic_write(path) as file:
        file.write(data)


def find_images(folder: str | Path) -> list[Path]:
    """Every image under `folder`, sorted, without hidden files and other kinds of file."""
    return [Path(folder, name) for name in find_image_names(folder)]


def find_names(folder: str | Path, suffixes: Container[str]) -> list[str]:
    """Sorted, relative to `folder`, with forward slashes."""
    names = _walk(os.fspath(folder), prefix="", ancestors=frozenset())
    return sorted(name for name in names if name[name.rfind(".") :].lower() in suffixes)


def find_image_names(folder: str | Path) -> list[str]:
    """The images that can be read, with a warning about the others."""
    images: list[str] = []
    unreadable: list[str] = []
    for name in find_names(folder, IMAGE_SUFFIXES | UNREADABLE_SUFFIXES):
        (images if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES else unreadable).append(name)
    if unreadable:
        logger.warning(
            f"{folder}: passing over {len(unreadable)} file(s) in formats that cannot be read, "
            f"such as {min(unreadable)}; convert them to PNG or TIFF"
        )
    return images


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    # Datasets are often assembled from links, so links are followed, but never in a circle.
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    try:
        with os.scandir(folder) as scan:
            entries = [(entry.name, entry.path, entry.is_dir()) for entry in scan]
    except OSError as error:
        raise AtdsrError(f"{folder}: cannot be listed: {error.strerror or error}") from error
    for name, path, is_folder in entries:
        if name.startswith(".") or name in _SYSTEM_FOLDERS:
            continue
        if is_folder:
            yield from _walk(path, f"{prefix}{name}/", ancestors | {real})
        else:
            yield prefix + name
