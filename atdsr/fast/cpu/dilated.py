"""A sum of dilated 3x3 convolutions of few channels, which oneDNN would pad.

Winograd's method runs down the rows and halves the products. Along a row, a tap is an unaligned load.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.launch import Kernel, inlined, routine
from atdsr.fast.cpu.panels import add, copy, fill, gather, get, scatter
from atdsr.fast.cpu.products import TILE, multiply
from atdsr.fast.cpu.vectors import LANES, Pointer, Vector, at, lane_sum, spread, store
from atdsr.fast.cpu.winograd import (
    OUTPUTS,
    PRODUCTS,
    TAPS_TRANSFORM,
    applied,
    groups_along,
    transform_back,
    transform_grads,
    transform_inputs,
)
from atdsr.fast.keeping import of_weights

_KERNEL_TRANSFORM = np.kron(TAPS_TRANSFORM, np.eye(3)).astype(np.float32)
# Panels in one run of the weights' gradient: a tile of them then fits the nearest cache.
_RUN = 1024 // LANES


def convolve_dilated(x: Tensor, kernels: Sequence[Tensor], dilations: Sequence[tuple[int, ...]]) -> Tensor:
    return _Convolution.apply(x, dilations, *kernels)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dilations: Sequence[tuple[int, ...]], *kernels: Tensor) -> Tensor:
        ctx.dilations = dilations
        ctx.save_for_backward(x, *kernels)
        return _Planes(x, dilations).convolve([_transformed(own, False) for own in kernels])

    @staticmethod
    @first_order
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, *kernels), upstream = ctx.saved_tensors, _Planes(out_grad, ctx.dilations)
        x_grad = upstream.convolve([_transformed(own, True) for own in kernels])
        return x_grad, None, *_Planes(x, ctx.dilations).kernel_grads(upstream)


@of_weights
def _transformed(kernels: Tensor, for_gradient: bool) -> Tensor:
    """A path's kernels as dilations x products x taps x outputs."""
    own = kernels.flip(3, 4) if for_gradient else kernels.transpose(1, 2)
    matrices = applied(_KERNEL_TRANSFORM, own.reshape(len(own), -1, 9).mT)
    return matrices.view(len(own), PRODUCTS, -1, own.shape[2])


class _Planes:
    """A map as rows x channels x columns, so that any panel is a plain load.

    Zeros end each line, and so precede the next. A last row of zeros stands for all outside the images.
    """

    def __init__(self, x: Tensor, dilations: Sequence[tuple[int, ...]]) -> None:
        batch, height, width, channels = self.shape = x.shape
        self.dilations, self.inner = dilations, channels // len(dilations)
        self.length = -(-(width + max(map(max, dilations))) // LANES) * LANES
        self.numbers = x.new_empty(batch * height + 1, channels, self.length)
        _lay_out(len(self.numbers), channels * LANES, x.contiguous().flatten(0, 1), self.numbers)
        self.group_size = _room_for_group(self.inner, self.length)

    def convolve(self, kernels: Sequence[Tensor]) -> Tensor:
        out, room = self.numbers.new_empty(self.shape), self.group_size + PRODUCTS * self.inner * LANES
        maps = self.numbers.new_empty(len(self.numbers), self.inner, self.length), out.flatten(0, 1)
        for path, (matrices, rates) in enumerate(zip(kernels, self.dilations, strict=True)):
            for number, rate in enumerate(rates):
                groups, taps = _plan(*self.shape[:2], self.inner, self.length, rate)
                source = self.numbers, path * self.inner, groups, taps
                _convolve(len(groups), room, *source, matrices[number], *maps, number, len(rates))
        return out

    def kernel_grads(self, upstream: "_Planes") -> list[Tensor]:
        across = -(-self.shape[2] // LANES)
        run = max(1, _RUN // across)
        panels = (np.arange(run)[:, None] * self.group_size + np.arange(across) * LANES).ravel()
        size = PRODUCTS * 3 * self.inner**2
        room = (TILE + PRODUCTS * self.inner * len(panels)) * LANES + run * self.group_size + size
        grads = []
        for path, rates in enumerate(self.dilations):
            sums = []
            for rate in rates:
                groups, taps = _plan(*self.shape[:2], self.inner, self.length, rate)
                source = self.numbers, path * self.inner, groups, taps
                scratch = _correlate(len(groups), room, *source, upstream.numbers, panels, across)
                sums.append(scratch[:, -size:].sum(dim=0).view(PRODUCTS * 3, -1))
            grad = applied(_KERNEL_TRANSFORM.T, torch.stack(sums))
            grads.append(grad.view(len(rates), 3, 3, self.inner, self.inner).permute(0, 4, 3, 1, 2))
        return grads


@lru_cache(maxsize=256)
def _plan(batch: int, height: int, inner: int, length: int, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each group, and where a pixel's three taps of each channel lie in a row."""
    spare = batch * height
    groups = np.minimum(np.arange(0, spare, height)[:, None, None] + groups_along(height, rate, spare), spare)
    return groups.reshape(-1, PRODUCTS), np.add.outer((-rate, 0, rate), np.arange(inner) * length).ravel()


@Kernel
def _lay_out(first: int, last: int, scratch: Pointer, x: np.ndarray, planes: np.ndarray) -> None:
    (rows, width, channels), length, panel = x.shape, planes.shape[2], scratch
    for row in range(first, last):
        lines = at(planes, row * channels * length)
        for column in range(0, length, LANES):
            count = min(LANES, width - column) if row < rows else 0
            if count > 0:
                gather(panel, at(x, (row * width + column) * channels), channels, channels, count)
            for channel in range(channels):
                line = at(lines, channel * length + column)
                store(line, get(panel, channel) if count > 0 else spread(0))
                if 0 < count < LANES:
                    fill(at(line, count), LANES - count, 0)


@inlined
def _down_group(planes: np.ndarray, rows: np.ndarray, offset: int) -> tuple[Vector, ...]:
    start, step = at(planes, offset), planes.shape[1] * planes.shape[2] // LANES
    return (
        get(start, rows[0] * step),
        get(start, rows[1] * step),
        get(start, rows[2] * step),
        get(start, rows[3] * step),
        get(start, rows[4] * step),
        get(start, rows[5] * step),
    )


@routine
def _room_for_group(inner: int, length: int) -> int:
    """The floats of a group's transformed rows, between two lines of zeros."""
    return (PRODUCTS * inner + 2) * length


@routine
def _transform_group(
    room: Pointer, planes: np.ndarray, rows: np.ndarray, channel: int, inner: int
) -> Pointer:
    """Returns the first of the six transformed rows."""
    length = planes.shape[2]
    lines, size = at(room, length), inner * length
    fill(room, length, 0)
    for offset in range(0, size, LANES):
        transform_inputs(
            at(lines, offset), size // LANES, _down_group(planes, rows, channel * length + offset)
        )
    fill(at(lines, PRODUCTS * size), length, 0)
    return lines


@Kernel
def _convolve(
    first: int,
    last: int,
    scratch: Pointer,
    planes: np.ndarray,
    first_channel: int,
    groups: np.ndarray,
    taps: np.ndarray,
    matrices: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    number: int,
    count: int,
) -> None:
    """Convolution `number` of `count`. Each adds to the panels in `sums`, and the last one writes `out`."""
    (spare, width, channels), (_, inner, length) = out.shape, sums.shape
    products, size = scratch, inner * LANES
    for task in range(first, last):
        rows = groups[task]
        lines = _transform_group(at(products, PRODUCTS * size), planes, rows, first_channel, inner)
        for column in range(0, width, LANES):
            for own in range(PRODUCTS):
                matrix = at(matrices[own], 0), inner, 1, len(taps), inner
                multiply(
                    at(products, own * size), None, matrix, at(lines, own * inner * length + column), taps
                )
            transform_back(products, inner, inner)
            for own in range(1, OUTPUTS + 1):
                if rows[own] == spare:
                    break
                panel, so_far = at(products, own * size), at(sums, (rows[own] * length + column) * inner)
                if number > 0:
                    add(panel, inner, so_far)
                if number < count - 1:
                    copy(so_far, panel, size)
                else:
                    pixels = at(out, (rows[own] * width + column) * channels + first_channel)
                    scatter(panel, pixels, channels, inner, min(LANES, width - column))


@Kernel
def _correlate(
    first: int,
    last: int,
    scratch: Pointer,
    planes: np.ndarray,
    first_channel: int,
    groups: np.ndarray,
    taps: np.ndarray,
    grad_planes: np.ndarray,
    panels: np.ndarray,
    across: int,
) -> None:
    """The scratch ends with this thread's sum of the transformed kernel's gradient.

    `panels` are the places of a run's panels among its transformed rows; each group has `across` of them.
    """
    inner, length, run = len(taps) // 3, planes.shape[2], len(panels) // across
    sums, upstream, group_size = scratch, at(scratch, TILE * LANES), _room_for_group(inner, length)
    room = at(upstream, PRODUCTS * inner * len(panels) * LANES)
    grad = at(room, run * group_size)
    fill(grad, PRODUCTS * len(taps) * inner, 0)
    for start in range(first, last, run):
        count = min(run, last - start)
        for number in range(count):
            rows = groups[start + number]
            _transform_group(at(room, number * group_size), planes, rows, first_channel, inner)
            for channel in range(inner):
                for column in range(across):
                    grads = _down_group(
                        grad_planes, rows, (first_channel + channel) * length + column * LANES
                    )
                    target = at(upstream, (channel * len(panels) + number * across + column) * LANES)
                    transform_grads(target, inner * len(panels), grads)
        for own in range(PRODUCTS):
            lines = at(room, (1 + own * inner) * length)
            for channel in range(0, inner, TILE):
                tile, height = (
                    at(upstream, (own * inner + channel) * len(panels) * LANES),
                    min(TILE, inner - channel),
                )
                matrix = tile, height, len(panels) * LANES, count * across, LANES
                for tap in range(len(taps)):
                    multiply(sums, None, matrix, at(lines, taps[tap]), panels, True)
                    for row in range(height):
                        grad[(own * len(taps) + tap) * inner + channel + row] += lane_sum(get(sums, row))
