"""Scoring, loading and preparing, against stock BasicSR: `python -m benchmarks.data [--tiny]`."""

import argparse
import contextlib
import io
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import skimage.data
import torch
from basicsr.data.paired_image_dataset import PairedImageDataset
from basicsr.metrics import calculate_psnr, calculate_ssim
from basicsr.utils.lmdb_util import make_lmdb_from_imgs
from basicsr.utils.matlab_functions import imresize

from atdsr.data import BicubicDataset, PairedDataset
from atdsr.data.lmdb_format import IndexEntry, encode_raw
from atdsr.data.plan import Settings, make_plan
from atdsr.data.prepare import build
from atdsr.data.writers import LmdbWriter
from atdsr.imaging.degrade import compress_jpeg
from atdsr.imaging.encoding import encode
from atdsr.imaging.metrics import psnr, ssim

Work = Callable[[], object]
Row = tuple[str, str, str, str]

# Peak memory is read in a child of a small process, because a child starts with its parent's peak.
PEAK_OF_COMMAND = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def photograph(height: int, width: int, seed: int) -> np.ndarray:
    """A mosaic of photographs, in which no row repeats closely enough to help PNG."""
    photos = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()]
    rng, side = np.random.default_rng(seed), 300

    def tile(number: int) -> np.ndarray:
        photo = photos[number % len(photos)]
        top, left = (rng.integers(length - side + 1) for length in photo.shape[:2])
        return np.rot90(photo[top : top + side, left : left + side], number // len(photos))

    rows = [
        np.hstack([tile(n) for n in rng.permutation(16)[: width // side + 1]])
        for _ in range(height // side + 1)
    ]
    return np.vstack(rows)[:height, :width].copy()


def median_seconds(works: list[Work], repeats: int, before_each: Work = lambda: None) -> list[float]:
    """Taking turns, after one run of each to warm up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, seconds in zip(works, times, strict=True):
            before_each()
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds[1:]) for seconds in times]


def time_row(name: str, stock: float, ours: float) -> Row:
    return name, f"{stock:.3g} s", f"{ours:.3g} s", f"{stock / ours:.1f}x"


def scoring(image: np.ndarray, repeats: int) -> Iterator[Row]:
    degraded = compress_jpeg(image, 30)

    def score(metrics: tuple[Callable[..., float], ...], luma: bool) -> list[float]:
        return [metric(degraded, image, 2, test_y_channel=luma) for metric in metrics]

    for luma in (True, False):
        works: list[Work] = [
            partial(score, both, luma) for both in ((calculate_psnr, calculate_ssim), (psnr, ssim))
        ]
        yield time_row(f"PSNR + SSIM, {'luma' if luma else 'RGB'}", *median_seconds(works, repeats))


def stock_lmdb(folder: Path, lmdb: Path) -> None:
    names = sorted(path.name for path in folder.iterdir())
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        make_lmdb_from_imgs(str(folder), str(lmdb), names, [Path(name).stem for name in names])


def stock_prepare(images: Path, out: Path) -> None:
    (out / "lq").mkdir(parents=True)
    for path in images.iterdir():
        lq = imresize(cv2.imread(str(path)).astype(np.float32) / 255, 1 / 2)
        cv2.imwrite(str(out / "lq" / path.name), (lq.clip(0, 1) * 255).round().astype(np.uint8))
    stock_lmdb(images, out / "gt.lmdb")
    stock_lmdb(out / "lq", out / "lq.lmdb")


def prepare(images: Path, out: Path, threads: int | None = None, **settings: Any) -> None:
    build(make_plan(images, None, Settings(scale=2, **settings)), out, threads)


def preparing(images: Path, scratch: Path, repeats: int) -> Iterator[Row]:
    out, count = scratch / "prepared", len(list(images.iterdir()))
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    works: list[Work] = [
        partial(stock_prepare, images, out),
        partial(prepare, images, out, 1),
        partial(prepare, images, out),
    ]
    stock, one_thread, all_cores = median_seconds(works, repeats, clear)
    yield time_row(f"prepare {count} images at x2, one thread", stock, one_thread)
    yield time_row(f"prepare {count} images at x2, all cores", stock, all_cores)
    for copies in (1, 10):
        clear()
        folder = scratch / f"copies_{copies}"
        folder.mkdir()
        for number in range(copies):
            (folder / str(number)).symlink_to(images)
        command = [sys.executable, "-m", "atdsr", "prepare", str(folder), "-o", str(out), "--scale", "2"]
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK_OF_COMMAND, *command]))
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        yield f"peak memory of prepare, {copies * count} images", "", f"{megabytes:.0f} MB", ""
    clear()


def block(folder: Path, ending: str, **keys: Any) -> dict[str, Any]:
    roots = {f"dataroot_{side}": f"{folder}/{side}{ending}" for side in ("gt", "lq")}
    training = {"phase": "train", "scale": 2, "gt_size": 128, "use_hflip": True, "use_rot": True}
    return {**roots, **training, "io_backend": {"type": "lmdb" if ending else "disk"}, **keys}


def loading(images: Path, scratch: Path, samples: int, repeats: int) -> Iterator[Row]:
    whole, cut = scratch / "whole", scratch / "cut"
    prepare(images, whole, format="folder")
    prepare(images, cut, crop=480, step=240, format="folder")
    prepare(images, cut, crop=480, step=240)
    for side in ("gt", "lq"):
        stock_lmdb(cut / side, cut / f"{side}.stock.lmdb")
    stock_cut, stock_whole = (
        PairedImageDataset(block(cut, ".stock.lmdb")),
        PairedImageDataset(block(whole, "")),
    )
    cases = {
        "480-pixel LMDB, each its own": (stock_cut, PairedDataset(block(cut, ".lmdb")), samples),
        "whole PNGs, cached": (stock_whole, PairedDataset(block(whole, "")), samples // 20),
        "whole PNGs, cached, LR made per patch": (
            stock_whole,
            BicubicDataset(block(whole, "", dataroot_lq=None)),
            samples // 20,
        ),
        "whole PNGs, not cached": (stock_whole, PairedDataset(block(whole, "", cache_gb=0)), samples // 20),
    }

    def draw(dataset: Any, count: int) -> None:
        for index in itertools.islice(itertools.cycle(range(len(dataset))), count):
            dataset[index]

    for name, (stock, ours, count) in cases.items():
        slow, fast = median_seconds([partial(draw, stock, count), partial(draw, ours, count)], repeats)
        yield f"samples/s, {name}", f"{count / slow:.0f}", f"{count / fast:.0f}", f"{slow / fast:.1f}x"


def opening(scratch: Path, count: int, repeats: int) -> Iterator[Row]:
    """Stock reads only names here. We also check every pair's sizes, and that no record is missing."""
    pixels = {"gt": np.zeros((4, 4, 3), np.uint8), "lq": np.zeros((2, 2, 3), np.uint8)}
    for side, image in pixels.items():
        with contextlib.closing(LmdbWriter(scratch / f"{side}.lmdb")) as writer:
            for key in map("{:06d}".format, range(count)):
                writer.put(key, ".ppm", encode_raw(image))
                writer.add_to_index([IndexEntry(key, len(image), len(image), 3, is_compressed=False)])
            writer.finish()

    def row(name: str, opt: dict[str, Any]) -> Row:
        works: list[Work] = [
            partial(PairedImageDataset, opt),
            partial(PairedDataset, {**opt, "io_backend": None}),
        ]
        return time_row(name, *median_seconds(works, repeats))

    yield row(f"open an LMDB of {count:,} pairs", block(scratch, ".lmdb"))
    for size in (count // 20, count // 5):
        folder = scratch / str(size)
        for side, image in pixels.items():
            (folder / side).mkdir(parents=True)
            content = encode(image, "image.png")
            for number in range(size):
                (folder / side / f"{number:06d}.png").write_bytes(content)
        yield row(f"open folders of {size:,} pairs", block(folder, ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    is_tiny = parser.parse_args().tiny
    height, width, count, samples, pairs, repeats = (
        (140, 200, 2, 40, 200, 1) if is_tiny else (1356, 2040, 8, 400, 100_000, 3)
    )
    # As in a loader's worker, for both sides.
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    print(f"Images of {width}x{height}; 64-pixel LR patches at x2; one thread unless stated.\n")
    print("| | BasicSR | atdsr | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        scratch, images = Path(name), Path(name, "images")
        images.mkdir()
        for seed in range(count):
            cv2.imwrite(
                str(images / f"{seed:04d}.png"),
                photograph(height, width, seed),
                [cv2.IMWRITE_PNG_COMPRESSION, 6],
            )
        for row in itertools.chain(
            scoring(photograph(height, width, 0), repeats),
            loading(images, scratch, samples, repeats),
            preparing(images, scratch, repeats),
            opening(scratch, pairs, repeats),
        ):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
