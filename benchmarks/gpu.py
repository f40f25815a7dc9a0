"""The networks' time and peak memory on a GPU: the baseline, ours, and ours with the Triton kernels.

    python -m benchmarks.gpu [--compiled] [--only TEXT] [--rehearse]

All sides get the same weights and precision, and float32 products may use TF32.
"""

import argparse
import os
import statistics
import timeit
import warnings
from dataclasses import replace
from unittest import mock

import torch

from atdsr.fast import backends
from atdsr.fast.tensors import tf32
from benchmarks.network_cases import Case, Side, prepare

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The most telling first.
CASES = [
    Case("atd_light_cvpr", (64, 64), batch=16, training=True),
    Case("atd_cvpr", (180, 320)),
    Case("akdt", (128, 128), batch=8, training=True),
    Case("atd_cvpr", (64, 64), batch=8, training=True),
    Case("atd_u", (128, 128), training=True),
    *(Case(preset, (180, 320)) for preset in ("atd_light_cvpr", "atd_light", "atd")),
    *(Case(preset, (720, 1280)) for preset in ("akdt", "atd_light_cvpr")),
]


def measure(case: Case, side: Side, *, triton: bool, compiled: bool) -> str:
    torch.compiler.reset()
    try:
        with mock.patch.dict(os.environ, {backends.TRITON_SWITCH: str(int(triton))}):
            run = prepare(case, side, DEVICE, compiled=compiled)
            timeit.timeit(run, number=2)  # compiles, tunes, and makes the optimiser's state
            if DEVICE.type == "cuda":
                torch.cuda.reset_peak_memory_stats()
            seconds = statistics.median(timeit.repeat(run, number=1, repeat=5))
    except torch.OutOfMemoryError:
        return "out of memory"
    if triton and (fault := backends.fault_of("triton")):
        return fault
    return f"{1000 * seconds:.1f} ms, {torch.cuda.max_memory_allocated() / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--compiled", action="store_true", help="with torch.compile, in bfloat16 only")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--rehearse", action="store_true", help="one tiny case, to see that this runs")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "torch.meshgrid")  # spandrel's, which would land in the table
    torch._dynamo.config.recompile_limit = 128  # as in training
    halves = (True,) if arguments.compiled else (True, False)
    cases = [replace(case, half=half) for half in halves for case in CASES]
    if arguments.rehearse:
        cases = [replace(cases[-1], size=(16, 16), training=True, blocks=1)]
        torch.compiler.set_stance("force_eager")
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name() if DEVICE.type == 'cuda' else 'CPU'}")
    print("| | baseline | ours | ours with Triton |\n" + "| --- " * 4 + "|")
    for case in (case for case in cases if arguments.only in str(case)):
        print(f"| {case} |", end="", flush=True)
        sides: list[tuple[Side, bool]] = [("baseline", False), ("ours", False), ("ours", True)]
        for side, triton in sides[: 2 if case.preset == "akdt" else 3]:
            with tf32(allowed=True):
                cell = measure(case, side, triton=triton, compiled=arguments.compiled)
            print(f" {cell} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
