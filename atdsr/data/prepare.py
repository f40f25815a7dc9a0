"""Building a training set: LR images, aligned sub-images, and an LMDB or folders to hold them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import lmdb
import numpy as np
from filelock import FileLock, Timeout

from atdsr.data.alignment import Alignment
from atdsr.data.lmdb_format import IndexEntry, encode_raw, escape_key
from atdsr.data.pairing import Pair
from atdsr.data.plan import Job, Plan
from atdsr.data.sources import StoredImage
from atdsr.data.threads import map_in_threads
from atdsr.data.writers import FolderWriter, LmdbWriter, Writer
from atdsr.errors import AtdsrError, refuse_if_any
from atdsr.files import PARTIAL_SUFFIX
from atdsr.imaging.decoding import Header
from atdsr.imaging.encoding import encode
from atdsr.imaging.files import open_file
from atdsr.imaging.resize import shrink
from atdsr.progress import progress_bar

_STAGING_NAME = f".prepare{PARTIAL_SUFFIX}"
_LOCK_NAME = ".prepare.lock"


@dataclass(frozen=True)
class PreparedSet:
    folders: list[Path]
    count: int
    left_out: list[str]


def check_destination(output: Path, format_name: str, *roots: Path | None) -> None:
    """Refuse a bad destination before the images in `roots` are looked at, which can take minutes."""
    _refuse_existing(output, format_name)
    for root in filter(None, roots):
        if format_name == "folder" and output.resolve().is_relative_to(root.resolve()):
            raise AtdsrError(
                f"{output}: is inside {root}, whose images the new ones would join; choose another -o"
            )


def find_damaged(plan: Plan, threads: int | None = None) -> list[str]:
    """Decode every image, and say what is wrong with each one that fails."""

    def problem_of(job: Job) -> str | None:
        try:
            _read(job, plan.scale)
        except AtdsrError as error:
            return str(error)
        return None

    with progress_bar() as bar, closing(map_in_threads(problem_of, plan.jobs, threads)) as problems:
        return [*plan.damaged, *filter(None, bar.track(problems, len(plan.jobs), description="checking"))]


def build(plan: Plan, output: Path, threads: int | None = None) -> PreparedSet:
    """Write the set under a hidden name in `output`, and give it its own only once it is whole."""
    folders = _folders(output, plan.settings.format)[: 1 + plan.has_lq]
    try:
        with _staging_folder(output) as staging:
            _refuse_existing(output, plan.settings.format)
            needed, free = plan.disk_bytes(), shutil.disk_usage(staging).free
            if needed > free:
                raise AtdsrError(
                    f"{output}: the set needs {format_size(needed)}, but {format_size(free)} is free"
                )
            count, left_out = _write_set(plan, [staging / folder.name for folder in folders], threads)
            # GT last: without it, nothing takes the set for finished.
            for folder in reversed(folders):
                (staging / folder.name).rename(folder)
    except (OSError, lmdb.Error) as error:
        raise AtdsrError(f"{output}: cannot be written: {error}") from error
    return PreparedSet(folders, count, left_out)


def format_size(size: int) -> str:
    unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / unit:.1f} {name}"


def _folders(output: Path, format_name: str) -> list[Path]:
    return [output / (f"{side}.lmdb" if format_name == "lmdb" else side) for side in ("gt", "lq")]


def _refuse_existing(output: Path, format_name: str) -> None:
    for folder in _folders(output, format_name):
        if os.path.lexists(folder):
            raise AtdsrError(f"{folder}: exists already and is left as it is; remove it or choose another -o")


@contextmanager
def _staging_folder(output: Path) -> Iterator[Path]:
    output.mkdir(parents=True, exist_ok=True)
    staging, lock = output / _STAGING_NAME, FileLock(output / _LOCK_NAME, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise AtdsrError(f"{output}: another `atdsr prepare` is writing there") from None
    try:
        # With the lock free, this can only be what a killed build left.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):  # Windows removes it on release.
            (output / _LOCK_NAME).unlink()
        lock.release()


def _write_set(plan: Plan, folders: list[Path], threads: int | None) -> tuple[int, list[str]]:
    count, left_out = 0, list(plan.damaged)
    writer_class = LmdbWriter if plan.settings.format == "lmdb" else FolderWriter
    with ExitStack() as stack:
        writers: list[Writer] = [stack.enter_context(closing(writer_class(folder))) for folder in folders]
        results = map_in_threads(lambda job: _write_job(plan, job, writers), plan.jobs, threads)
        stack.enter_context(closing(results))
        bar = stack.enter_context(progress_bar())
        for result in bar.track(results, len(plan.jobs), description="writing"):
            if isinstance(result, str):
                left_out.append(result)
                continue
            count += len(result[0])
            for writer, entries in zip(writers, result, strict=True):
                writer.add_to_index(entries)
        if not count:
            refuse_if_any(left_out, "no image could be read")
        for writer in writers:
            writer.finish()
    return count, left_out


def _read(job: Job, scale: int) -> tuple[np.ndarray, np.ndarray | None]:
    gt = job.gt.read()
    if job.lq is None:
        return gt, None
    lq = job.lq.read()
    return Alignment.of_input(scale).trim(Pair(job.gt, job.lq), gt, lq), lq


def _write_job(plan: Plan, job: Job, writers: list[Writer]) -> list[list[IndexEntry]] | str:
    """Store one image's sub-images. Returns their entries for each writer, or why the image is left out."""
    try:
        # Even a JPEG that is kept as it is, so that damage shows now and not days into training.
        gt, lq = _read(job, plan.scale)
    except AtdsrError as error:
        if plan.settings.skip_damaged:
            return str(error)
        raise AtdsrError(f"{error}\n--check lists such images, and --skip-damaged leaves them out") from error
    sides: list[tuple[StoredImage | None, Header | None, np.ndarray, int]]
    sides = [(job.gt, job.gt_header, gt, plan.scale)]
    if plan.has_lq:
        # Shrunk whole, so that a sub-image's edges see their real neighbours.
        sides.append((job.lq, job.lq_header, shrink(gt, plan.scale) if lq is None else lq, 1))
    boxes = plan.boxes(*gt.shape[:2])
    entries: list[list[IndexEntry]] = [[] for _ in writers]
    for box in boxes:
        for writer, written, (image, header, pixels, scale) in zip(writers, entries, sides, strict=True):
            patch = box.cut(pixels, scale)
            is_kept = image is not None and plan.keeps_file(header, boxes, scale)
            suffix, content = _file_of(image) if image and is_kept else _encoded(patch, plan.settings.is_raw)
            writer.put(job.gt.stem + box.ending, suffix, content)
            height, width, channels = patch.shape
            key = escape_key(job.gt.stem + box.ending)
            written.append(IndexEntry(key, height, width, channels, is_kept or not plan.settings.is_raw))
    return entries


def _file_of(image: StoredImage) -> tuple[str, bytes]:
    with open_file(image.path) as file:
        return Path(image.name).suffix, file.read()


def _encoded(pixels: np.ndarray, is_raw: bool) -> tuple[str, bytes]:
    return (".ppm", encode_raw(pixels)) if is_raw else (".png", encode(pixels, "image.png"))
