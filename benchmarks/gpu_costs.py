"""A model of a training step's cost on a GPU, which needs none: launches, bytes moved, memory and waits.

    python -m benchmarks.gpu_costs [--only TEXT] [--operations]

It counts one uncompiled forward and backward pass. Its figures are modelled, and are no times.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Literal
from unittest import mock

import torch
from torch import nn

from atdsr.fast import ops, plain_layers
from benchmarks.network_cases import Case, build
from benchmarks.pretend_gpu import Costs, Counting, pretending

Way = Literal["baseline", "ours", "triton"]
WAYS: tuple[Way, ...] = ("baseline", "ours", "triton")
CASES = [
    Case("atd_light_cvpr", (64, 64), batch=16, training=True, half=True, blocks=1),
    Case("atd_cvpr", (64, 64), batch=8, training=True, half=True, blocks=1),
    Case("akdt", (128, 128), batch=8, training=True, half=True),
    Case("atd_u", (128, 128), training=True),
]


def _as_fake(net: nn.Module) -> None:
    for module in net.modules():
        for name, weight in module.named_parameters(recurse=False):
            module.register_parameter(name, nn.Parameter(torch.empty(weight.shape)))


def costs_of(case: Case, way: Way) -> Costs:
    net = build(case, "baseline" if way == "baseline" else "ours").train(case.training)
    plain_layers(net)  # tries the fast passes now, on real tensors
    with pretending():
        _as_fake(net)
        image = torch.empty(case.batch, 3, *case.size)
        with torch.no_grad():
            net(image)  # makes the tables that are kept
        with Counting() as counting, _with_triton(counting) if way == "triton" else nullcontext():
            with torch.autocast("cpu", torch.bfloat16, case.half):
                output = net(image)
            output.float().abs().mean().backward()
    return counting.costs


@contextmanager
def _with_triton(counting: Counting) -> Iterator[None]:
    from atdsr.fast.triton import attention, operations

    with (
        mock.patch.multiple(ops, **operations.KERNELS),  # type: ignore[call-overload]
        mock.patch.object(attention, "launch", counting.count_kernel),
    ):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="model the cases whose name contains this")
    parser.add_argument("--operations", action="store_true", help="list our costliest operations too")
    arguments = parser.parse_args()
    print("| modelled: baseline / ours / ours with Triton | launches | GB moved | peak GB | waits |")
    print("| --- " * 5 + "|")
    for case in (case for case in CASES if arguments.only in str(case)):
        sides = [costs_of(case, way) for way in WAYS]
        columns = (
            [f"{own.launches.total():,}" for own in sides],
            [f"{own.moved_bytes.total() / 1e9:.1f}" for own in sides],
            [f"{own.peak_bytes / 1e9:.1f}" for own in sides],
            [str(own.synchronisations) for own in sides],
        )
        print(f"| {case} | {' | '.join(' / '.join(column) for column in columns)} |", flush=True)
        for own in sides[1:] if arguments.operations else []:
            print("launches:", ", ".join(f"{name} {count}" for name, count in own.launches.most_common(24)))
            print(
                "GB:", ", ".join(f"{name} {size / 1e9:.2f}" for name, size in own.moved_bytes.most_common(16))
            )


if __name__ == "__main__":
    main()
