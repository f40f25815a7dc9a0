"""Which results may be written, and which are there already."""

import hashlib
import mmap
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from atdsr.errors import AtdsrError
from atdsr.files import identity
from atdsr.imaging.files import open_file
from atdsr.inference.naming import Job

Existing = Literal["fail", "skip", "overwrite"]


def mark_of(source: Path) -> bytes:
    """What a result carries, to show which file it came from."""
    with open_file(source) as file:
        return b"atdsr source " + hashlib.file_digest(file, "sha256").hexdigest()[:16].encode()  # type: ignore[call-overload]


def _came_from(result: Path, source: Path) -> bool:
    mark = mark_of(source)
    with open_file(result) as file:
        if not file.read(1):
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(mark) >= 0


def _identity(path: Path) -> Hashable:
    try:
        return identity(path)
    except OSError:
        return None


class Outputs:
    """Never lets a result replace an input or another result, under whatever name or link it is met."""

    def __init__(self, jobs: list[Job], existing: Existing) -> None:
        self.existing = existing
        self._protected = {_identity(job.source): f"the input {job.source}" for job in jobs}
        self._protected.pop(None, None)
        if existing == "skip":
            for job in jobs:
                self._follow_longer_name(job)

    def _follow_longer_name(self, job: Job) -> None:
        """Once `a.png` has joined `a.jpg`, the result of `a.jpg` is called `a.jpg.png`."""
        earlier = job.target.with_name(job.source.stem + job.target.suffix)
        if job.target.exists() or not earlier.exists() or _identity(earlier) in self._protected:
            return
        with suppress(AtdsrError):  # it is reported when its turn comes
            if _came_from(earlier, job.source):
                earlier.rename(job.target)

    def is_needed(self, job: Job) -> bool:
        """False for a result that may be skipped. Raises if its place is taken."""
        place = _identity(job.target)
        if place in self._protected:
            raise AtdsrError(f"its result would replace {self._protected[place]}")
        if place is None or self.existing == "overwrite":
            return True
        if self.existing == "fail":
            raise AtdsrError(f"{job.target} exists (see --overwrite, --skip-existing)")
        if not _came_from(job.target, job.source):
            raise AtdsrError(
                f"{job.target} exists, but was not made from this file as it is now (see --overwrite)"
            )
        return False

    def protect(self, job: Job) -> None:
        self._protected[_identity(job.target)] = f"that of {job.source}"
