"""Work on a panel: a vector for each channel, holding as many pixels as it has lanes.

With pixels along the lanes, a narrow or odd count of channels wastes nothing.
"""

import numpy as np

from atdsr.kernels.functions import exp2, larger
from atdsr.kernels.launch import inlined, routine
from atdsr.kernels.vectors import LANES, Pointer, Vector, at, load, spread, store


@inlined
def get(panel: Pointer, row: int) -> Vector:
    return load(at(panel, row * LANES))


@inlined
def put(panel: Pointer, row: int, vector: Vector) -> None:
    store(at(panel, row * LANES), vector)


@routine
def fill(memory: Pointer, count: int, value: float) -> None:
    for index in range(count):
        memory[index] = value


@routine
def copy(target: Pointer, source: Pointer, count: int) -> None:
    if count < LANES:
        for index in range(count):
            target[index] = source[index]
    else:
        for start in range(0, count, LANES):
            index = min(start, count - LANES)
            store(at(target, index), load(at(source, index)))


@routine
def gather(
    panel: Pointer, source: Pointer, stride: int, channels: int, count: int, pixels: np.ndarray | None = None
) -> None:
    """Read the first `count` pixels, or those numbered in `pixels`. Spare lanes repeat the last one."""
    for lane in range(LANES):
        number = min(lane, count - 1)
        pixel = at(source, (number if pixels is None else pixels[number]) * stride)
        for channel in range(channels):
            panel[channel * LANES + lane] = pixel[channel]


@routine
def scatter(
    panel: Pointer, target: Pointer, stride: int, channels: int, count: int, pixels: np.ndarray | None = None
) -> None:
    for lane in range(count):
        pixel = at(target, (lane if pixels is None else pixels[lane]) * stride)
        for channel in range(channels):
            pixel[channel] = panel[channel * LANES + lane]


@inlined
def scale(panel: Pointer, rows: int, factors: Vector) -> None:
    for row in range(rows):
        put(panel, row, get(panel, row) * factors)


@inlined
def peak_of(panel: Pointer, rows: int) -> Vector:
    # From both ends at once, so that each step does not wait for the one before.
    upper = lower = get(panel, 0)
    for row in range((rows + 1) // 2):
        upper, lower = larger(upper, get(panel, row)), larger(lower, get(panel, rows - 1 - row))
    return larger(upper, lower)


@inlined
def exponentiate(panel: Pointer, rows: int, peak: Vector) -> Vector:
    """Turn scores in base two into a softmax's numerators, and return its denominator."""
    total = spread(0)
    for row in range(rows):
        weight = exp2(get(panel, row) - peak)
        put(panel, row, weight)
        total += weight
    return total
