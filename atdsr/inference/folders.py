"""Restoring files and folders, with the next image decoded and the last encoded while the network runs."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from atdsr.errors import AtdsrError
from atdsr.imaging.files import Picture, read_header, read_image, write_image
from atdsr.inference.naming import Job, plan_jobs
from atdsr.inference.pixels import PixelRestorer
from atdsr.progress import progress_bar

Existing = Literal["fail", "skip", "overwrite"]
# A result above this is encoded before the next is begun, in the memory that the network has just freed.
_LARGE_RESULT_BYTES = 128 << 20
# 8-bit RGB of this size is 6 GB, and its encoder needs as much again.
MAX_RESULT_PIXELS = 2_000_000_000


@dataclass
class Outcome:
    written: dict[Path, Path] = field(default_factory=dict)  # input -> output
    tiled: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # their outputs were there already
    passed_over: list[Path] = field(default_factory=list)  # named, but not images
    failed: dict[Path, str] = field(default_factory=dict)  # input -> a message that names it

    def raise_for_failures(self) -> None:
        if self.failed:
            total = len(self.written) + len(self.skipped) + len(self.failed)
            headline = f"{len(self.failed)} of {total} images were not restored:"
            raise AtdsrError("\n  ".join([headline, *self.failed.values()]))


def restore_files(
    restorer: PixelRestorer,
    inputs: Iterable[str | Path],
    output: str | Path,
    *,
    existing: Existing = "fail",
    progress: bool = True,
) -> Outcome:
    """Restore every image that can be. One that cannot is entered under `failed`, and the rest go on."""
    if existing not in get_args(Existing):
        raise AtdsrError(f"existing must be one of {get_args(Existing)}, not {existing!r}")
    jobs, passed_over = plan_jobs(inputs, Path(output))
    outcome = Outcome(passed_over=passed_over)
    writer = _Writer(jobs, existing, outcome)
    jobs = [job for job in jobs if writer.may_write(job)]
    if jobs:
        _check_writable(Path(output))
    with ThreadPoolExecutor(2) as threads, progress_bar(enabled=progress) as bar:
        images, current = bar.add_task("images", total=len(jobs)), bar.add_task("", total=100)
        reads = (threads.submit(_read, job.source, restorer.scale) for job in jobs)
        reading = list(islice(reads, 1))
        writing: list[Future[None]] = []
        for job in jobs:
            reading += islice(reads, 1)
            bar.reset(current, description=job.source.name)
            try:
                picture = reading.pop(0).result()
                with _naming(job.source):
                    pixels, tiled = restorer(
                        picture.pixels, lambda done: bar.update(current, completed=100 * done)
                    )
            except AtdsrError as error:
                outcome.failed[job.source] = str(error)
            else:
                if tiled:
                    outcome.tiled.append(job.source)
                _finish(writing)
                if pixels.nbytes > _LARGE_RESULT_BYTES:
                    writer.write(job, pixels, picture.icc_profile)
                else:
                    writing.append(threads.submit(writer.write, job, pixels, picture.icc_profile))
                del pixels
            bar.advance(images)
        _finish(writing)
    return outcome


def _finish(writing: list[Future[None]]) -> None:
    while writing:
        writing.pop().result()


def _check_writable(output: Path) -> None:
    """Fail now rather than after the first image, which may take minutes."""
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AtdsrError(f"{output}: cannot be created: {error.strerror}") from error
    if not os.access(output, os.W_OK):
        raise AtdsrError(f"{output}: cannot be written to")


def _read(path: Path, scale: int) -> Picture:
    header = read_header(path)
    height, width = header.height * scale, header.width * scale
    if height * width > MAX_RESULT_PIXELS:
        limit = f"{MAX_RESULT_PIXELS // 10**6} megapixels"
        raise AtdsrError(f"{path}: its result, {width}x{height}, would be over the limit of {limit}")
    return read_image(path)


@contextmanager
def _naming(source: Path) -> Iterator[None]:
    try:
        yield
    except (AtdsrError, MemoryError, RuntimeError) as error:  # torch reports a refused allocation as the last
        raise AtdsrError(f"{source}: {str(error) or 'out of memory'}") from error


class _Writer:
    """Writes results, but never over an input or another result, under whatever name or link it is met."""

    def __init__(self, jobs: list[Job], existing: Existing, outcome: Outcome) -> None:
        self.existing, self.outcome = existing, outcome
        self.protected = {_identity(job.source): f"the input {job.source}" for job in jobs}

    def may_write(self, job: Job) -> bool:
        identity = _identity(job.target)
        if identity is None:
            return True
        if identity in self.protected:
            self.outcome.failed[job.source] = (
                f"{job.source}: its result would replace {self.protected[identity]}"
            )
        elif self.existing == "fail":
            self.outcome.failed[job.source] = (
                f"{job.source}: {job.target} exists (see --overwrite, --skip-existing)"
            )
        elif self.existing == "skip":
            self.outcome.skipped.append(job.source)
        else:
            return True
        return False

    def write(self, job: Job, pixels: np.ndarray, icc_profile: bytes | None) -> None:
        if not self.may_write(job):  # the folder may have changed while the network ran
            return
        try:
            with _naming(job.source):
                write_image(job.target, pixels, icc_profile)
        except AtdsrError as error:
            self.outcome.failed[job.source] = str(error)
        else:
            self.protected[_identity(job.target)] = f"that of {job.source}"
            self.outcome.written[job.source] = job.target


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
