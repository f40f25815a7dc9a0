"""Restoring files and folders, with the next image decoded and the last encoded while the network runs."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, get_args

from atdsr.errors import AtdsrError
from atdsr.files import atomic_write
from atdsr.imaging.encoding import FORMATS, format_of
from atdsr.imaging.files import UNREADABLE_SUFFIXES, read_frames, read_header
from atdsr.imaging.metadata import for_result, has_gps
from atdsr.imaging.pictures import Frame, Picture
from atdsr.inference.handover import Handover, Unfinished
from atdsr.inference.naming import Job, plan_jobs
from atdsr.inference.outcome import Outcome
from atdsr.inference.outputs import Existing, Outputs, mark_of
from atdsr.inference.pixels import PixelRestorer, Restoration
from atdsr.progress import progress_bar


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    existing: Existing = "fail"
    format: str | None = None
    quality: int | None = None
    strip_metadata: bool = False
    keep_gps: bool = False

    def __post_init__(self) -> None:
        if self.existing not in get_args(Existing):
            raise AtdsrError(f"existing must be one of {get_args(Existing)}, not {self.existing!r}")
        if self.format not in (None, *FORMATS):
            raise AtdsrError(f"format must be one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.quality not in (None, *range(1, 101)):
            raise AtdsrError(f"quality must be from 1 to 100, not {self.quality}")
        if self.strip_metadata and self.keep_gps:
            raise AtdsrError("--strip-metadata and --keep-gps contradict each other")


class _Input(NamedTuple):
    pictures: Iterator[Picture]
    total: int
    mark: bytes


def restore_files(
    restorer: PixelRestorer,
    inputs: Iterable[str | Path],
    output: Path,
    settings: FileSettings,
    *,
    progress: bool,
) -> Outcome:
    """Restore every image that can be. One that cannot is entered under `failed`, and the rest go on."""
    started = time.perf_counter()
    jobs, passed_over = plan_jobs(inputs, output, settings.format)
    if settings.quality and not any(format_of(job.target).has_quality for job in jobs):
        raise AtdsrError("--quality is for JPEG and WebP results; choose one with --format")
    run = _Run(restorer, settings, Outputs(jobs, settings.existing), Outcome(passed_over=passed_over))
    if jobs := [job for job in jobs if run.is_needed(job)]:
        _check_writable(output.parent if jobs[0].target == output else output)
    with (
        ThreadPoolExecutor(1) as reader,
        ThreadPoolExecutor(1) as writer,
        progress_bar(enabled=progress) as bar,
    ):
        images, current = bar.add_task("images", total=len(jobs)), bar.add_task("", total=100)
        reads = (reader.submit(run.read, job) for job in jobs)
        reading = list(islice(reads, 1))
        writing: list[Future[None]] = []
        for job in jobs:
            reading += islice(reads, 1)
            bar.reset(current, description=job.source.name)
            with run.noting_failure(job):
                given, handover = reading.pop(0).result(), Handover()
                writing.append(writer.submit(run.write, job, given.total, given.mark, handover))
                handover.send(run.frames(job, given, lambda done: bar.update(current, completed=100 * done)))
            while len(writing) > 1:
                writing.pop(0).result()
            bar.advance(images)
        for last in writing:
            last.result()
    run.outcome.seconds = time.perf_counter() - started
    return run.outcome


def _check_writable(folder: Path) -> None:
    """Fail now rather than after the first image, which may take minutes."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AtdsrError(f"{folder}: cannot be created: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise AtdsrError(f"{folder}: cannot be written to")


@dataclass
class _Run:
    restorer: PixelRestorer
    settings: FileSettings
    outputs: Outputs
    outcome: Outcome

    @contextmanager
    def noting_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except Unfinished:
            pass  # the sender notes why
        # Encoders refuse with the first two, and torch reports a refused allocation as the last.
        except (ValueError, OSError, MemoryError, RuntimeError) as error:
            reason = str(error).removeprefix(f"{job.source}: ") or "out of memory"
            self.outcome.failed[job.source] = f"{job.source}: {reason}"

    def is_needed(self, job: Job) -> bool:
        with self.noting_failure(job):
            if job.source.suffix.lower() in UNREADABLE_SUFFIXES:
                raise AtdsrError("this format cannot be read; convert it to PNG or TIFF")
            if self.outputs.is_needed(job):
                return True
            self.outcome.skipped.append(job.source)
        return False

    def read(self, job: Job) -> _Input:
        header, kind = read_header(job.source, frames=True), format_of(job.target)
        self.restorer.chain.result_size(header.height, header.width)
        if header.frames > 1 and header.format not in kind.frames_of:
            able = [name for name, other in FORMATS.items() if header.format in other.frames_of]
            advice = f"use --format {able[0]}" if able else "save each as an image of its own"
            raise AtdsrError(f"{kind.name} cannot hold its {header.frames} frames; {advice}")
        if kind.name == "GIF" and header.format != "gif":
            raise AtdsrError("GIF cannot hold its colours; use PNG")
        pictures = read_frames(job.source)
        ahead = list(islice(pictures, 2))  # the second try closes the file of a single picture
        return _Input(chain(ahead, pictures), header.frames, mark_of(job.source))

    def frames(self, job: Job, given: _Input, on_progress: Callable[[float], None]) -> Iterator[Frame]:
        source, kind, outcome, settings = job.source, format_of(job.target), self.outcome, self.settings
        barely_changed, is_tiled = True, False
        for picture in given.pictures:
            work = Restoration(self.restorer, picture.pixels)
            metadata = for_result(
                picture.metadata,
                picture.pixels.shape,
                work.route.size,
                strip=settings.strip_metadata,
                keep_gps=settings.keep_gps,
            )
            metadata, lost = kind.fitted(metadata)
            frame = work.frame(metadata, on_progress)
            kind.check(frame)
            outcome.models[source] = [link.name for link, _ in work.route.stages]
            outcome.device = str(work.route.stages[0][0].device)
            if lost:
                outcome.remark(source, f"{kind.name} has no room for this metadata: {', '.join(lost)}")
            if has_gps(picture.metadata) and not (settings.keep_gps or settings.strip_metadata):
                outcome.remark(source, "its GPS position was left out; --keep-gps copies it")
            if work.looks_shallow:
                advice = "If it holds 10, 12 or 14 bits and is not just dark, say so with --input-bits"
                outcome.remark(source, f"it uses little of its 16 bits. {advice}")
            yield frame
            barely_changed, is_tiled = barely_changed and work.barely_changed, is_tiled or work.route.is_tiled
        if is_tiled:
            outcome.tiled.append(source)
        if barely_changed:
            outcome.note_barely_changed(source)

    def write(self, job: Job, total: int, mark: bytes, handover: Handover) -> None:
        with self.noting_failure(job), closing(handover):
            with atomic_write(job.target) as file:
                format_of(job.target).write(file, handover.receive(total), total, mark, self.settings.quality)
                self.outputs.is_needed(job)  # the folder may have changed while the network ran
            self.outputs.protect(job)
            self.outcome.written[job.source] = job.target
