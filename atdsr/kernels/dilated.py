"""A sum of dilated 3x3 convolutions as one product. oneDNN pads narrow channels, and makes a pass each."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.kernels.launch import Kernel, first_order, routine
from atdsr.kernels.panels import fill, gather, get, scatter
from atdsr.kernels.products import TILE, as_matrix, multiply
from atdsr.kernels.vectors import LANES, Pointer, at, lane_sum, store

# Panels in one run of the weights' gradient: a tile of them then fits the nearest cache.
_RUN = 1024 // LANES


def convolve_dilated(x: Tensor, kernels: Sequence[Tensor], dilations: Sequence[tuple[int, ...]]) -> Tensor:
    """Each path takes an equal share of the channels, and sums its kernels' convolutions of them.

    A path's kernels are dilations x outputs x inputs x 3 x 3. The map keeps its shape.
    """
    taps, weights = [], []
    for own, rates in zip(kernels, dilations, strict=True):
        distinct, merging = _taps(rates)
        taps.append(distinct)
        merged = own.new_zeros(*own.shape[1:3], len(distinct))
        weights.append(merged.index_add(2, torch.from_numpy(merging), own.movedim(0, 2).flatten(2)))
    return _Convolution.apply(x, taps, *weights)


@cache
def _taps(dilations: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the distinct taps, and which of them each tap is. All the centres coincide."""
    taps = [(row * step, column * step) for step in dilations for row in (-1, 0, 1) for column in (-1, 0, 1)]
    distinct = sorted(set(taps))
    return np.array(distinct), np.array([distinct.index(tap) for tap in taps])


class _Planes:
    """A map with each row's channels apart, so that any panel is a plain load, and zeros all around."""

    def __init__(self, x: Tensor, taps: Sequence[np.ndarray]) -> None:
        (batch, height, width, channels), margin = x.shape, max(int(own.max()) for own in taps)
        self.shape, self.inner, length = x.shape, channels // len(taps), margin + -(-width // LANES) * LANES
        # One row's left margin is the right one of the row before, and so are the images' upper margins.
        self.numbers = x.new_empty(batch * (margin + height) + margin + 1, channels, length)
        _lay_out(len(self.numbers), channels * LANES, x.contiguous(), margin, self.numbers)
        images, rows, columns = np.ogrid[:batch, :height, :width:LANES]
        self.panels = (
            (images * (margin + height) + margin + rows) * channels * length + margin + columns
        ).ravel()
        lines = np.arange(channels).reshape(len(taps), -1, 1) * length
        self.offsets = [
            (line + own @ (channels * length, 1)).ravel() for line, own in zip(lines, taps, strict=True)
        ]

    def convolve(self, weights: Sequence[Tensor]) -> Tensor:
        out = self.numbers.new_empty(self.shape)
        for path, (offsets, own) in enumerate(zip(self.offsets, weights, strict=True)):
            arguments = (
                self.numbers,
                self.panels,
                offsets,
                own.flatten(1).contiguous(),
                out,
                path * self.inner,
            )
            _convolve(len(self.panels), self.inner * LANES, *arguments)
        return out

    def weight_grads(self, out_grad: Tensor) -> list[Tensor]:
        grads = []
        for path, offsets in enumerate(self.offsets):
            size, panels = self.inner * len(offsets), (TILE + self.inner * _RUN) * LANES
            arguments = self.numbers, self.panels, offsets, out_grad, path * self.inner, self.inner
            scratch = _correlate(len(self.panels), panels + size, *arguments)
            grads.append(scratch[:, -size:].sum(dim=0).view(self.inner, self.inner, -1))
        return grads


class _Convolution(torch.autograd.Function):
    """A path's weights are outputs x inputs x taps, and its taps read the same backwards but for the sign."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Sequence[np.ndarray], *weights: Tensor) -> Tensor:
        ctx.taps = taps
        ctx.save_for_backward(x, *weights)
        return _Planes(x, taps).convolve(weights)

    @staticmethod
    @first_order
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, *weights), out_grad = ctx.saved_tensors, out_grad.contiguous()
        x_grad = _Planes(out_grad, ctx.taps).convolve([own.transpose(0, 1).flip(2) for own in weights])
        return x_grad, None, *_Planes(x, ctx.taps).weight_grads(out_grad)


@routine
def _locate(x: np.ndarray, number: int, channel: int) -> tuple[Pointer, int]:
    """That channel of a panel's first pixel, and its count of pixels. Each row starts a new panel."""
    _, _, width, channels = x.shape
    across = -(-width // LANES)
    row, column = number // across, number % across * LANES
    return at(x, (row * width + column) * channels + channel), min(LANES, width - column)


@routine
def _gather_padded(panel: Pointer, source: Pointer, stride: int, channels: int, count: int) -> None:
    gather(panel, source, stride, channels, count)
    if count < LANES:
        for channel in range(channels):
            fill(at(panel, channel * LANES + count), LANES - count, 0)


@Kernel
def _lay_out(first: int, last: int, scratch: Pointer, x: np.ndarray, margin: int, planes: np.ndarray) -> None:
    (batch, height, width, channels), length, panel = x.shape, planes.shape[2], scratch
    for task in range(first, last):
        image, row, lines = (
            task // (margin + height),
            task % (margin + height) - margin,
            at(planes, task * channels * length),
        )
        if row < 0 or image >= batch:
            fill(lines, channels * length, 0)
            continue
        for channel in range(channels):
            fill(at(lines, channel * length), margin, 0)
        for column in range(0, width, LANES):
            pixels = at(x, ((image * height + row) * width + column) * channels)
            _gather_padded(panel, pixels, channels, channels, min(LANES, width - column))
            for channel in range(channels):
                store(at(lines, channel * length + margin + column), get(panel, channel))


@Kernel
def _convolve(
    first: int,
    last: int,
    scratch: Pointer,
    planes: np.ndarray,
    panels: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    first_channel: int,
) -> None:
    for task in range(first, last):
        multiply(scratch, None, as_matrix(weights), at(planes, panels[task]), offsets)
        pixels, count = _locate(out, task, first_channel)
        scatter(scratch, pixels, out.shape[3], len(weights), count)


@Kernel
def _correlate(
    first: int,
    last: int,
    scratch: Pointer,
    planes: np.ndarray,
    panels: np.ndarray,
    offsets: np.ndarray,
    out_grad: np.ndarray,
    first_channel: int,
    channels: int,
) -> None:
    """The scratch ends with this thread's sum of the weights' gradient."""
    stride, sums, upstream = out_grad.shape[3], scratch, at(scratch, TILE * LANES)
    grad = at(upstream, channels * _RUN * LANES)
    fill(grad, channels * len(offsets), 0)
    for start in range(first, last, _RUN):
        run = panels[start : min(start + _RUN, last)]
        for number in range(len(run)):
            pixels, count = _locate(out_grad, start + number, first_channel)
            _gather_padded(at(upstream, number * channels * LANES), pixels, stride, channels, count)
        for channel in range(0, channels, TILE):
            rows = min(TILE, channels - channel)
            matrix = (at(upstream, channel * LANES), rows, LANES, len(run), channels * LANES)
            for tap in range(len(offsets)):
                multiply(sums, None, matrix, at(planes, offsets[tap]), run, True)
                for row in range(rows):
                    grad[(channel + row) * len(offsets) + tap] += lane_sum(get(sums, row))
