"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import secrets
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from atdsr.errors import AtdsrError

PARTIAL_SUFFIX = ".partial"
_WINDOWS_IN_USE = (5, 32)  # access denied, sharing violation
_WAITS = (0.1, 0.4, 1.5, 3, 5)


def identity(path: str | Path) -> Hashable:
    """Equal for two names of one file. Some file systems give every file the number 0."""
    status = Path(path).stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while anyone has the target open, as a viewer or a virus scanner briefly does."""
    for seconds in _WAITS:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_IN_USE:
                raise
        time.sleep(seconds)
    source.replace(target)


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Open a hidden file beside `path`, which replaces `path` once the block ends without an error."""
    path = Path(path)
    # The name leaves out the target's own, which may already be as long as the file system allows.
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        raise AtdsrError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()
