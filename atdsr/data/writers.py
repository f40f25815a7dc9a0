"""The two forms of a prepared set. `put` may be called from any thread."""

import os
import threading
from pathlib import Path

import lmdb

from atdsr.data.lmdb_format import DATA_NAME, INDEX_NAME, IndexEntry, escape_key, used_bytes
from atdsr.files import atomic_write

MAP_STEP_BYTES = 1 << 26


class LmdbWriter:
    def __init__(self, folder: Path) -> None:
        self._environment = lmdb.open(os.fspath(folder), map_size=MAP_STEP_BYTES, lock=False, sync=False)
        self._index = (folder / INDEX_NAME).open("w", encoding="ascii", newline="\n")
        self._lock = threading.Lock()

    def put(self, stem: str, suffix: str, content: bytes) -> None:
        with self._lock:
            while True:
                try:
                    # A transaction holds its records in memory, so each gets its own. Unsynced, it is cheap.
                    with self._environment.begin(write=True) as transaction:
                        transaction.put(escape_key(stem).encode("ascii"), content)
                    return
                except lmdb.MapFullError:
                    # In small steps, since on Windows the whole map takes disk space at once.
                    self._environment.set_mapsize(self._environment.info()["map_size"] + MAP_STEP_BYTES)

    def add_to_index(self, entries: list[IndexEntry]) -> None:
        self._index.writelines(entry.line() for entry in entries)

    def finish(self) -> None:
        data, size = Path(self._environment.path(), DATA_NAME), used_bytes(self._environment)
        self._environment.close()
        # LMDB may leave its last free pages unwritten, which would look like a file that is cut short.
        # On Windows it makes the file as large as the map, which cannot be cut while it is open.
        with data.open("r+b") as file:
            file.truncate(size)
            os.fsync(file.fileno())
        self._index.flush()
        os.fsync(self._index.fileno())

    def close(self) -> None:
        self._environment.close()
        self._index.close()


class FolderWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, stem: str, suffix: str, content: bytes) -> None:
        with atomic_write(self._folder / f"{stem}{suffix}") as file:
            file.write(content)

    def add_to_index(self, entries: list[IndexEntry]) -> None:
        """A folder is its own index."""

    def finish(self) -> None:
        """Each file was synced as it was written."""

    def close(self) -> None:
        """No file stays open."""


Writer = LmdbWriter | FolderWriter
