"""BasicSR's LMDB format: encoded images under ASCII keys, listed in `meta_info.txt`.

A record may be anything that OpenCV decodes. Ours are binary PPM or PGM, whose pixels follow a short header
row by row, so a patch is cut straight from the mapped file.
"""

import re
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

import lmdb
import numpy as np

from atdsr.errors import AtdsrError
from atdsr.files import identity
from atdsr.imaging.color import white_level

INDEX_NAME = "meta_info.txt"
DATA_NAME = "data.mdb"
LONGEST_KEY = 511
_INDEX_LINE = re.compile(r"(.+)\.\w+ \((\d+), ?(\d+), ?(\d+)\)(?: (\d+))?\s*")
_RAW_HEADER = re.compile(rb"P([56])\n(\d+) (\d+)\n(255|65535)\n")
_UNESCAPED = " !\"#$&'()*+,/:;<=>?@[\\]^`{|}"

_readers: WeakValueDictionary[Hashable, lmdb.Environment] = WeakValueDictionary()
_readers_lock = threading.Lock()


class IndexEntry(NamedTuple):
    key: str
    height: int
    width: int
    channels: int
    is_compressed: bool

    def line(self) -> str:
        return f"{self.key}.png ({self.height},{self.width},{self.channels}) {int(self.is_compressed)}\n"


def escape_key(stem: str) -> str:
    """Percent-encode what BasicSR's keys cannot hold: it cuts them at the first dot, and stores ASCII."""
    return quote(stem, safe=_UNESCAPED, errors="surrogateescape").replace(".", "%2E")


def unescape_key(key: str) -> str:
    if "%" not in key:
        return key
    stem = unquote(key, errors="surrogateescape")
    # Another program's key may hold a percent sign that escapes nothing.
    return stem if escape_key(stem) == key else key


def encode_raw(pixels: np.ndarray) -> bytes:
    """HxWx1 or HxWx3 pixels as PGM or PPM."""
    height, width, channels = pixels.shape
    header = f"P{5 if channels == 1 else 6}\n{width} {height}\n{white_level(pixels.dtype)}\n"
    return b"".join([header.encode(), np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).data])


def view_raw(record: memoryview) -> np.ndarray | None:
    """The pixels of a whole record from `encode_raw`, uncopied if 8-bit; None for any other record."""
    header = _RAW_HEADER.match(record)
    if not header:
        return None
    shape = (int(header[3]), int(header[2]), 1 if header[1] == b"5" else 3)
    stored = np.dtype("u1" if header[4] == b"255" else ">u2")
    if len(record) - header.end() != shape[0] * shape[1] * shape[2] * stored.itemsize:
        return None
    pixels = np.frombuffer(record, stored, offset=header.end()).reshape(shape)
    return pixels.astype(stored.newbyteorder("="), copy=False)


def parse_index(lines: list[str], name: str) -> list[IndexEntry]:
    entries = []
    for number, line in enumerate(lines, start=1):
        if match := _INDEX_LINE.fullmatch(line):
            key, height, width, channels, level = match.groups()
            entries.append(IndexEntry(key, int(height), int(width), int(channels), level != "0"))
        elif line.strip():
            raise AtdsrError(
                f"{name}, line {number}: expected `name.png (height,width,channels) 1`, not {line!r}"
            )
    return entries


def used_bytes(environment: lmdb.Environment) -> int:
    return (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]


def open_reader(folder: str) -> lmdb.Environment:
    """The process's one handle on a database, which closes with its last user: lmdb refuses a second.

    It is read-only and takes no locks, so a forked worker can go on using its parent's.
    Readahead stays on: lmdb touches every page of a record, which takes 40 times as long one by one.
    """
    try:
        status, key = Path(folder, DATA_NAME).stat(), identity(Path(folder, DATA_NAME))
        with _readers_lock:
            environment = _readers.get(key)
            if environment is None:
                environment = lmdb.open(folder, readonly=True, lock=False, max_spare_txns=0)
                _readers[key] = environment
    except (OSError, lmdb.Error) as error:
        raise AtdsrError(f"{folder}: cannot be opened as an LMDB: {error}") from error
    # Reading past the end of a mapped file kills the process with no message.
    if status.st_size < used_bytes(environment):
        raise AtdsrError(f"{folder}: {DATA_NAME} is cut short; copy or prepare the set again")
    return environment
