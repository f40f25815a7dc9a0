"""The largest image that is read. Pillow's own limit is process-wide, and below some cameras' size."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from atdsr.errors import AtdsrError

MAX_PIXELS = 500_000_000
OVER_THE_LIMIT = f"over the {MAX_PIXELS // 10**6}-megapixel limit"
# Pillow lets an AVIF have half its limit. It stays finite, because it also guards sizes that we never
# see, such as a GIF's later frames.
_RAISED_LIMIT = 2 * MAX_PIXELS

_lock = threading.Lock()
_readers = 0
_usual_limit: int | None = None


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise AtdsrError(f"{width}x{height} is {OVER_THE_LIMIT}")


@contextmanager
def pillows_limit_raised() -> Iterator[None]:
    """Pillow's readers take no limit of their own, so the shared one is raised while any thread reads."""
    global _readers, _usual_limit
    with _lock:
        if not _readers:
            _usual_limit = Image.MAX_IMAGE_PIXELS
            if _usual_limit is not None and _usual_limit < _RAISED_LIMIT:
                Image.MAX_IMAGE_PIXELS = _RAISED_LIMIT
        _readers += 1
    try:
        yield
    finally:
        with _lock:
            _readers -= 1
            if not _readers:
                _put_back()


def _put_back() -> None:
    if Image.MAX_IMAGE_PIXELS == _RAISED_LIMIT:  # unless the program has set its own meanwhile
        Image.MAX_IMAGE_PIXELS = _usual_limit


def _forget_readers() -> None:
    """A loader's forked worker inherits none of the threads that were reading."""
    global _readers
    if _readers:
        _readers = 0
        _put_back()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_readers)
