"""Work on a panel: a vector for each channel, holding as many pixels as it has lanes.

With pixels along the lanes, a narrow or odd count of channels wastes nothing.
"""

import numpy as np
from torch import Tensor

from atdsr.fast.cpu.functions import exp2, larger
from atdsr.fast.cpu.launch import inlined, routine
from atdsr.fast.cpu.vectors import (
    LANES,
    Pointer,
    Vector,
    at,
    copy_lanes,
    load,
    spread,
    store,
    transpose_square,
)


def as_pixels(*maps: Tensor) -> list[Tensor]:
    """Each map as pixels x channels. One that a kernel writes to must be contiguous already."""
    return [own.contiguous().flatten(0, 2) for own in maps]


def panel_count(x: Tensor) -> int:
    return -(-x.shape[:3].numel() // LANES)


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
        copy_lanes(target, source, count)
    else:
        for start in range(0, count, LANES):
            index = min(start, count - LANES)
            store(at(target, index), load(at(source, index)))


@routine
def read_panel(panel: Pointer, pixels: np.ndarray, number: int) -> int:
    """Gather that panel of pixels x channels. Returns its count of pixels."""
    channels, count = pixels.shape[1], min(LANES, len(pixels) - number * LANES)
    gather(panel, at(pixels, number * LANES * channels), channels, channels, count)
    return count


@routine
def write_panel(panel: Pointer, pixels: np.ndarray, number: int) -> None:
    channels, count = pixels.shape[1], min(LANES, len(pixels) - number * LANES)
    scatter(panel, at(pixels, number * LANES * channels), channels, channels, count)


@inlined
def _pixel(memory: Pointer, stride: int, lane: int, count: int, pixels: np.ndarray | None) -> Pointer:
    number = min(lane, count - 1)
    return at(memory, (number if pixels is None else pixels[number]) * stride)


@inlined
def _eight(
    memory: Pointer, stride: int, lane: int, count: int, pixels: np.ndarray | None
) -> tuple[Pointer, ...]:
    return (
        _pixel(memory, stride, lane, count, pixels),
        _pixel(memory, stride, lane + 1, count, pixels),
        _pixel(memory, stride, lane + 2, count, pixels),
        _pixel(memory, stride, lane + 3, count, pixels),
        _pixel(memory, stride, lane + 4, count, pixels),
        _pixel(memory, stride, lane + 5, count, pixels),
        _pixel(memory, stride, lane + 6, count, pixels),
        _pixel(memory, stride, lane + 7, count, pixels),
    )


@routine
def gather(
    panel: Pointer, source: Pointer, stride: int, channels: int, count: int, pixels: np.ndarray | None = None
) -> None:
    """Read the first `count` pixels, or those numbered in `pixels`. Spare lanes repeat the last one."""
    if channels < 8:
        for lane in range(LANES):
            pixel = _pixel(source, stride, lane, count, pixels)
            for channel in range(channels):
                panel[channel * LANES + lane] = pixel[channel]
        return
    for lane in range(0, LANES, 8):
        rows, sources = (
            _eight(at(panel, lane), LANES, 0, 8, None),
            _eight(source, stride, lane, count, pixels),
        )
        for start in range(0, channels, 8):
            channel = min(start, channels - 8)
            transpose_square(rows, channel * LANES, sources, channel)


@routine
def scatter(
    panel: Pointer, target: Pointer, stride: int, channels: int, count: int, pixels: np.ndarray | None = None
) -> None:
    if channels < 8:
        for lane in range(count):
            pixel = _pixel(target, stride, lane, count, pixels)
            for channel in range(channels):
                pixel[channel] = panel[channel * LANES + lane]
        return
    for lane in range(0, count, 8):
        rows, targets = (
            _eight(at(panel, lane), LANES, 0, 8, None),
            _eight(target, stride, lane, count, pixels),
        )
        for start in range(0, channels, 8):
            channel = min(start, channels - 8)
            transpose_square(targets, channel, rows, channel * LANES)


@inlined
def scale(panel: Pointer, rows: int, factors: Vector) -> None:
    for row in range(rows):
        put(panel, row, get(panel, row) * factors)


@inlined
def add(panel: Pointer, rows: int, other: Pointer) -> None:
    for row in range(rows):
        put(panel, row, get(panel, row) + get(other, row))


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
