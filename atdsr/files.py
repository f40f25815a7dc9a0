"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import secrets
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from atdsr.errors import AtdsrError

PARTIAL_SUFFIX = ".partial"


def identity(path: str | Path) -> Hashable:
    """Equal for two names of one file. Some file systems give every file the number 0."""
    status = Path(path).stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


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
        partial.replace(path)
    except OSError as error:
        raise AtdsrError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()
