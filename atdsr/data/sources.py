"""Where a set's images are kept: a folder, an LMDB, or a MATLAB file of blocks."""

import io
import logging
from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np

from atdsr.data import lmdb_format
from atdsr.errors import AtdsrError, refuse_if_any
from atdsr.imaging.color import drop_alpha
from atdsr.imaging.decoding import decode
from atdsr.imaging.files import IMAGE_SUFFIXES, find_image_names, open_file, read_header, read_image
from atdsr.imaging.pictures import Header

logger = logging.getLogger(__name__)


_LARGE_RECORD_BYTES = 1 << 20


class Source(ABC):
    """Named images. Names are sorted, relative, and end in an extension."""

    names: list[str]

    def __init__(self, root: Path) -> None:
        self.root = str(root)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    @abstractmethod
    def header(self, name: str) -> Header: ...

    @abstractmethod
    def read(self, name: str) -> np.ndarray:
        """Upright HxWx1 or HxWx3 pixels without alpha: not to be changed, or kept longer than the source."""

    @abstractmethod
    def needs_decoding(self, name: str) -> bool: ...


class StoredImage(NamedTuple):
    source: Source
    name: str

    @property
    def path(self) -> str:
        return self.source.path(self.name)

    @property
    def stem(self) -> str:
        return stem_of(self.name)

    def header(self) -> Header:
        return self.source.header(self.name)

    def read(self) -> np.ndarray:
        return self.source.read(self.name)


class FolderSource(Source):
    def __init__(self, root: Path, names: list[str]) -> None:
        super().__init__(root)
        self.names = names

    def header(self, name: str) -> Header:
        return read_header(self.path(name))

    def read(self, name: str) -> np.ndarray:
        return drop_alpha(read_image(self.path(name)).pixels)

    def needs_decoding(self, name: str) -> bool:
        return True


class LmdbSource(Source):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        index = root / lmdb_format.INDEX_NAME
        entries = lmdb_format.parse_index(read_lines(index), str(index))
        self._entries = {f"{lmdb_format.unescape_key(entry.key)}.png": entry for entry in entries}
        self.names = sorted(self._entries)
        self._check_records([entry.key for entry in entries])

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker opens a handle of its own.
        return {key: value for key, value in vars(self).items() if key not in ("_environment", "_views")}

    @cached_property
    def _views(self) -> dict[str, np.ndarray]:
        """Looking a record up reads all of it from disk. Through a kept view, a patch reads only its rows."""
        return {}

    @cached_property
    def _environment(self) -> lmdb.Environment:
        return lmdb_format.open_reader(self.root)

    def header(self, name: str) -> Header:
        entry = self._entries[name]
        return Header(entry.height, entry.width, 3 if entry.channels > 2 else 1)

    def read(self, name: str) -> np.ndarray:
        if name in self._views:
            return self._views[name]
        try:
            with self._environment.begin(buffers=True) as transaction:
                record = transaction.get(self._entries[name].key.encode())
        except lmdb.Error as error:
            raise AtdsrError(f"{self.path(name)}: damaged record: {error}") from error
        if record is None:
            raise AtdsrError(f"{self.path(name)}: is no longer in the database")
        # Nothing writes to a finished set, so its pages stay as they are after the transaction.
        pixels = lmdb_format.view_raw(memoryview(record))
        if pixels is not None and not pixels.flags.owndata and pixels.nbytes >= _LARGE_RECORD_BYTES:
            self._views[name] = pixels
        return drop_alpha(decode(io.BytesIO(record), self.path(name)).pixels) if pixels is None else pixels

    def needs_decoding(self, name: str) -> bool:
        return self._entries[name].is_compressed

    def _check_records(self, keys: list[str]) -> None:
        repeated = [key for key, count in Counter(keys).items() if count > 1]
        refuse_if_any(
            repeated, f"{self.root}: these keys are listed twice, so one image has replaced another"
        )
        # A handle for the check alone, so that a set that is only opened keeps no other reader out.
        try:
            with lmdb_format.open_reader(self.root).begin() as transaction:
                stored = set(transaction.cursor().iternext(values=False))
        except lmdb.Error as error:
            raise AtdsrError(f"{self.root}: damaged database: {error}") from error
        missing = [key for key in keys if key.encode() not in stored]
        refuse_if_any(missing, f"{self.root} is unfinished; it lists images that it does not hold")
        if len(stored) > len(keys):
            logger.warning(
                f"{self.root}: {lmdb_format.INDEX_NAME} lists only {len(keys)} of {len(stored)} images"
            )


class BlockSource(Source):
    """SIDD's validation file: one array of images x blocks x height x width x RGB."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._blocks = _read_blocks(root)
        self._places = {f"{i + 1:04d}-{j + 1:04d}.png": (i, j) for i, j in np.ndindex(self._blocks.shape[:2])}
        self.names = list(self._places)

    def header(self, name: str) -> Header:
        height, width = self._blocks.shape[2:4]
        return Header(height, width, 3)

    def read(self, name: str) -> np.ndarray:
        return np.ascontiguousarray(self._blocks[self._places[name]])

    def needs_decoding(self, name: str) -> bool:
        return False


def open_source(root: str | Path) -> Source:
    """The images at a path, which may also be a single image."""
    root = Path(root).expanduser()
    source: Source
    if not root.exists():
        raise AtdsrError(f"{root}: no such folder or file")
    if (root / lmdb_format.DATA_NAME).exists():
        source = LmdbSource(root)
    elif root.is_dir():
        source = FolderSource(root, find_image_names(root))
    elif root.suffix.lower() == ".mat":
        source = BlockSource(root)
    elif root.suffix.lower() in IMAGE_SUFFIXES:
        source = FolderSource(root.parent, [root.name])
    else:
        raise AtdsrError(f"{root}: is not a folder, an LMDB, a .mat file or an image")
    if not source.names:
        nested = [*root.glob("*.lmdb"), *root.glob("*.mat")]
        raise AtdsrError(f"{root}: holds no images" + (f"; did you mean {min(nested)}?" if nested else ""))
    return source


def stem_of(name: str) -> str:
    return name[: name.rindex(".")]


def read_lines(path: str | Path) -> list[str]:
    with open_file(path) as file:
        try:
            return io.TextIOWrapper(file, encoding="utf-8-sig").read().split("\n")
        except UnicodeDecodeError as error:
            raise AtdsrError(f"{path}: is not UTF-8 text; save it as UTF-8") from error


def _read_blocks(path: Path) -> np.ndarray:
    from scipy.io import loadmat  # Slow to import, and seldom needed.

    try:
        variables = loadmat(path)
    except Exception as error:  # The reader meets bad bytes with errors of every class.
        raise AtdsrError(f"{path}: damaged or unsupported .mat file ({error})") from error
    arrays = [value for value in variables.values() if isinstance(value, np.ndarray) and value.ndim == 5]
    if len(arrays) != 1 or arrays[0].shape[4] != 3 or arrays[0].dtype != np.uint8:
        raise AtdsrError(
            f"{path}: needs one uint8 array of images x blocks x height x width x 3, as SIDD's sRGB has"
        )
    return arrays[0]
