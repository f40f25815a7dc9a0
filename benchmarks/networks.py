"""The networks' time and peak memory against the best other implementation, on a CPU.

    python -m benchmarks.networks [TABLE...] [--only TEXT]

The baseline is spandrel for edition `cvpr`, and the plain networks of `atdsr.archs` otherwise. Both sides get
the same weights, threads, allocator settings and precision.
"""

import argparse
import multiprocessing
import re
import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from atdsr.allocator import release_freed_memory, reuse_freed_memory
from atdsr.fast.cpu.linear import convolved
from benchmarks import network_cases as cases
from benchmarks.network_cases import Case, Side, prepare

DEVICE = torch.device("cpu")
# A figure takes three rounds; more if they are short, and fewer if they are long.
_ROUNDS, _LEAST_SECONDS, _MOST_SECONDS = 3, 4.0, 20.0


def alternate(runs: Sequence[Callable[[], None]]) -> list[float]:
    """The median seconds of each run, taking turns so that all meet the same machine."""
    for run in runs:
        run()
    times: list[list[float]] = [[] for _ in runs]
    while sum(map(sum, times)) < (_MOST_SECONDS if len(times[0]) < _ROUNDS else _LEAST_SECONDS):
        for run, own in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def time_row(case: Case, other: Side = "baseline", ours: Side = "ours") -> list[str]:
    torch.compiler.reset()
    ways = (False, True) if case.at_best else (False,)
    seconds = alternate([prepare(case, side, DEVICE, compiled=way) for side in (other, ours) for way in ways])
    sides = seconds[: len(ways)], seconds[len(ways) :]
    cells = [" / ".join(f"{value:.3f}" for value in side) + " s" for side in sides]
    return [str(case), *cells, f"{min(sides[0]) / min(sides[1]):.2f}x"]


def half_row(case: Case) -> list[str]:
    full, half = alternate([prepare(own, "ours", DEVICE) for own in (case, replace(case, half=True))])
    return [str(case), f"{full:.3f} s", f"{half:.3f} s", f"{full / half:.2f}x"]


def _process_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def peak_extra_bytes(case: Case, side: Side) -> int:
    """What one run adds at its peak to a process that has the network ready. Call it in a new process."""
    reuse_freed_memory()
    prepare(replace(case, size=(16, 16)), side, DEVICE)()  # loads the kernels' code
    run = prepare(case, side, DEVICE)
    release_freed_memory()  # Otherwise the run would reuse the warm-up's memory unseen.
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _process_bytes("VmRSS")
    run()
    return _process_bytes("VmHWM") - before


def _peaks(chosen: list[Case], sides: list[Side]) -> list[int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(peak_extra_bytes, chosen, sides))


def memory_row(case: Case) -> list[str]:
    theirs, ours = _peaks([case, case], ["baseline", "ours"])
    return [str(case), f"{theirs / 1e6:.0f} MB", f"{ours / 1e6:.0f} MB", f"{ours / theirs:.2f}"]


def recipe_row(case: Case) -> list[str]:
    variants = [case, replace(case, use_checkpoint=True)]
    seconds = alternate([prepare(variant, "ours", DEVICE) for variant in variants])
    peaks = _peaks(variants, ["ours", "ours"])
    return [
        str(case),
        *(f"{own:.2f} s, {peak / 1e9:.2f} GB" for own, peak in zip(seconds, peaks, strict=True)),
    ]


def bounded_row(case: Case) -> list[str]:
    """With the time that our products alone would take at the speed of a large one."""
    return [*time_row(case), f"{cases.operations(case) / 1e9 / peak_gflops():.2f} s"]


@cache
def peak_gflops() -> float:
    """By the quicker of PyTorch's two libraries."""
    square = torch.rand(2048, 2048)
    ways = (lambda: square @ square, lambda: convolved(square[None, None], square, None))
    return 2 * len(square) ** 3 / min(min(timeit.repeat(way, number=1, repeat=5)) for way in ways) / 1e9


def tables() -> Iterator[tuple[str, list[str], list[Case], Callable[[Case], list[str]]]]:
    timing = ["baseline", "ours", "speed-up"]
    at_best = ["baseline, eager / compiled", "ours, eager / compiled", "speed-up"]
    memory = ["baseline", "ours", "share"]
    yield "recipes", ["time, memory", "with `use_checkpoint`"], cases.RECIPES, recipe_row
    yield "time", [*timing, "arithmetic alone"], cases.CPU_TIMES, bounded_row
    yield "sizes", timing, cases.CPU_SIZES, time_row
    yield "half", ["float32", "bfloat16", "speed-up"], cases.CPU_HALF, half_row
    yield "best", at_best, cases.CPU_BEST, time_row
    yield "memory", memory, cases.CPU_MEMORY, memory_row
    known = [case for case in cases.CPU_TIMES if case.preset.endswith("cvpr")]
    yield "fairness", ["spandrel", "plain", "speed-up"], known, lambda case: time_row(case, ours="plain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(name for name, *_ in tables())}")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    arguments = parser.parse_args()
    reuse_freed_memory()
    torch._dynamo.config.recompile_limit = 128  # as in training
    where = f"{torch.get_num_threads()} threads, {peak_gflops():.0f} GFLOP/s in a large matrix product"
    print(f"torch {torch.__version__}, {where}")
    for name, header, chosen, row in tables():
        if name in arguments.tables or not arguments.tables:
            print(f"\n| {name} | {' | '.join(header)} |\n{'| --- ' * (len(header) + 1)}|")
            for case in chosen:
                if arguments.only in str(case):
                    print(f"| {' | '.join(row(case))} |", flush=True)


if __name__ == "__main__":
    main()
