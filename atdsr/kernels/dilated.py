"""A sum of dilated 3x3 convolutions as one product. oneDNN pads narrow channels, and makes a pass each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.kernels.launch import Kernel
from atdsr.kernels.panels import fill, gather, get, scatter
from atdsr.kernels.products import TILE, multiply
from atdsr.kernels.vectors import LANES, at, lane_sum

# Panels in one run of the weights' gradient: a tile of them then fits the nearest cache.
_RUN = 1024 // LANES


def convolve_dilated(x: Tensor, kernels: Sequence[Tensor], dilations: Sequence[int]) -> Tensor:
    """The sum of each kernel's convolution at its dilation, keeping the size and the count of channels."""
    taps = [(row * step, column * step) for step in dilations for row in (-1, 0, 1) for column in (-1, 0, 1)]
    # Taps that coincide, as all the centres do, are merged.
    distinct, weights = sorted(set(taps)), torch.cat([kernel.flatten(2) for kernel in kernels], dim=2)
    numbers = torch.tensor([distinct.index(tap) for tap in taps], device="cpu")
    merged = weights.new_zeros(*weights.shape[:2], len(distinct)).index_add(2, numbers, weights)
    return _Convolution.apply(x, merged, np.array(distinct))


class _Planes:
    """A map with each row's channels apart, so that any panel is a plain load, and zeros all around."""

    def __init__(self, x: Tensor, taps: np.ndarray) -> None:
        (batch, height, width, channels), margin = x.shape, int(taps.max())
        self.shape, length = x.shape, -(-width // LANES) * LANES + margin
        # One row's right margin is the next one's left, and so are the images' upper and lower margins.
        row_stride, image_stride = channels * length, (height + margin) * channels * length
        start = margin * row_stride + margin
        self.numbers = x.new_zeros(start + batch * image_stride)
        images, rows, columns = np.ogrid[:batch, :height, :width:LANES]
        self.panels = (start + images * image_stride + rows * row_stride + columns).ravel()
        self.offsets = (np.arange(channels)[:, None] * length + taps @ (row_stride, 1)).ravel()
        self.numbers.as_strided(x.shape, (image_stride, row_stride, 1, length), start).copy_(x)

    def convolve(self, weights: Tensor) -> Tensor:
        out = self.numbers.new_empty(self.shape)
        arguments = self.numbers, self.panels, self.offsets, weights.flatten(1).contiguous(), out
        _convolve(len(self.panels), out.shape[3] * LANES, *arguments)
        return out


class _Convolution(torch.autograd.Function):
    """`weights` is outputs x inputs x taps, and `taps` reads the same backwards but for the sign."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, taps: np.ndarray) -> Tensor:
        ctx.taps = taps
        ctx.save_for_backward(x, weights)
        return _Planes(x, taps).convolve(weights)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weights = ctx.saved_tensors
        planes, room = _Planes(x, ctx.taps), weights.numel() + (x.shape[3] * _RUN + TILE) * LANES
        arguments = planes.numbers, planes.panels, planes.offsets, out_grad.contiguous()
        sums = _correlate(len(planes.panels), room, *arguments)[:, -weights.numel() :].sum(dim=0)
        x_grad = _Planes(out_grad, ctx.taps).convolve(weights.transpose(0, 1).flip(2))
        return x_grad, sums.view(weights.shape), None


@Kernel
def _convolve(
    first: int,
    last: int,
    scratch: np.ndarray,
    planes: np.ndarray,
    panels: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    (_, _, width, channels), sums = out.shape, at(scratch, 0)
    across, matrix = -(-width // LANES), (at(weights, 0), channels, len(offsets), len(offsets), 1)
    for task in range(first, last):
        row, column = task // across, task % across * LANES
        multiply(sums, None, matrix, at(planes, panels[task]), offsets)
        scatter(
            sums, at(out, (row * width + column) * channels), channels, channels, min(LANES, width - column)
        )


@Kernel
def _correlate(
    first: int,
    last: int,
    scratch: np.ndarray,
    planes: np.ndarray,
    panels: np.ndarray,
    offsets: np.ndarray,
    out_grad: np.ndarray,
) -> None:
    """The scratch ends with this thread's sum of the weights' gradient."""
    (_, _, width, channels), sums = out_grad.shape, at(scratch, 0)
    across, upstream = -(-width // LANES), at(sums, TILE * LANES)
    grad = at(scratch, len(scratch) - channels * len(offsets))
    fill(grad, channels * len(offsets), 0)
    for start in range(first, last, _RUN):
        run = panels[start : min(start + _RUN, last)]
        for number in range(len(run)):
            row, column = (start + number) // across, (start + number) % across * LANES
            panel, count = at(upstream, number * channels * LANES), min(LANES, width - column)
            gather(panel, at(out_grad, (row * width + column) * channels), channels, channels, count)
            if count < LANES:
                for channel in range(channels):
                    fill(at(panel, channel * LANES + count), LANES - count, 0)
        for channel in range(0, channels, TILE):
            rows = min(TILE, channels - channel)
            matrix = (at(upstream, channel * LANES), rows, LANES, len(run), channels * LANES)
            for tap in range(len(offsets)):
                multiply(sums, None, matrix, at(planes, offsets[tap]), run, True)
                for row in range(rows):
                    grad[(channel + row) * len(offsets) + tap] += lane_sum(get(sums, row))
