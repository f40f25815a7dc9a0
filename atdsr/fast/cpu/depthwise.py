"""A depthwise convolution and the GELUs around it, in one pass, and one for all its gradients."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.functions import gelu, gelu_slope
from atdsr.fast.cpu.launch import Kernel, inlined, routine
from atdsr.fast.cpu.panels import fill, get, put
from atdsr.fast.cpu.products import multiply
from atdsr.fast.cpu.vectors import LANES, Pointer, Vector, at, load, prefetch, spread, store, where_less

# A task is a block of at most this size. Its neighbours compute the GELU of its margin again.
_MOST_ROWS, _COLUMNS = 32, 66


def add_depthwise(x: Tensor, activated: int, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`h + gelu(depthwise(h))`, where `h` is `x` with a GELU on its first `activated` channels."""
    channels = x.shape[3]
    passed = torch.arange(channels, device=x.device) >= activated
    settings = torch.stack([passed.to(x.dtype), x.new_zeros(channels) if bias is None else bias])
    settings = torch.cat([settings, weight.flatten(1).T])
    if channels >= LANES:
        return _Depthwise.apply(x.contiguous(), settings, torch.is_grad_enabled())
    padded = (F.pad(tensor, (0, LANES - channels)).contiguous() for tensor in (x, settings))
    return _Depthwise.apply(*padded, torch.is_grad_enabled())[..., :channels]


class _Depthwise(torch.autograd.Function):
    """The rows of `settings` are: which channels skip the first GELU, the bias, and each tap's weights."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, settings: Tensor, for_gradient: bool) -> Tensor:
        out, slopes = torch.empty_like(x), x.new_empty(x.shape if for_gradient else 0).flatten()
        _sweep(x, settings, out, slopes, slopes[:0])
        ctx.save_for_backward(x, settings, slopes)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, settings, slopes = ctx.saved_tensors
        x_grad, turned = torch.empty_like(x), torch.cat([settings[:2], settings[2:].flip(0)])
        sums = _sweep(x, turned, x_grad, slopes, out_grad.contiguous().flatten())
        sums = sums.sum(dim=0).view(-1, len(settings), LANES).transpose(0, 1).flatten(1)
        # The last vector overlaps the one before.
        sums = torch.cat([sums[:, : x.shape[3] - LANES], sums[:, -LANES:]], dim=1)
        return x_grad, torch.cat([sums[:2], sums[2:].flip(0)]), None


def _sweep(x: Tensor, settings: Tensor, out: Tensor, slopes: Tensor, out_grad: Tensor) -> Tensor:
    (batch, height, width, channels), size = x.shape, round((len(settings) - 2) ** 0.5)
    # Each tap's row of the settings, for each turn of the ring.
    turn, column, slot = np.ogrid[:size, :size, :size]
    taps = (2 + (slot - turn) % size * size + column).reshape(size, -1)
    vectors, strips = -(-channels // LANES), batch * -(-width // _COLUMNS)
    rows = min(_MOST_ROWS, -(-strips * height // torch.get_num_threads()))
    sums = vectors * len(settings) * LANES
    room = sums + (_COLUMNS + size**2 + vectors * (_COLUMNS + size) * size) * LANES
    maps = x, out, slopes, out_grad
    return _convolve(strips * -(-height // rows), room, *maps, settings, taps, taps * channels, rows)[
        :, :sums
    ]


@inlined
def _activated(value: Vector, passed: Vector) -> Vector:
    return where_less(0, passed, value, gelu(value))


@routine
def _finish(
    sums: Pointer, centres: Pointer, size: int, columns: int, channels: int, bias: Pointer, out: Pointer
) -> None:
    for column in range(columns):
        put(sums, column, get(sums, column) + load(bias))
        store(at(out, column * channels), get(centres, column * size) + gelu(get(sums, column)))


@routine
def _finish_gradient(
    sums: Pointer, columns: int, channels: int, passed: Pointer, x: Pointer, out_grad: Pointer, out: Pointer
) -> None:
    """Leaves the activated inputs in `sums`."""
    for column in range(columns):
        place = column * channels
        value, grad = load(at(x, place)), get(sums, column) + load(at(out_grad, place))
        store(at(out, place), where_less(0, load(passed), grad, grad * gelu_slope(value)))
        put(sums, column, _activated(value, load(passed)))


@Kernel
def _convolve(
    first: int,
    last: int,
    scratch: Pointer,
    x: np.ndarray,
    out: np.ndarray,
    slopes: np.ndarray,
    out_grad: np.ndarray,
    settings: np.ndarray,
    taps: np.ndarray,
    offsets: np.ndarray,
    rows: int,
) -> None:
    """Channels lie along the lanes. A ring holds the last few rows column by column, so that a pixel's
    whole neighbourhood is one run of vectors.

    `slopes`, unless empty, gets the second GELU's slopes. With `out_grad`, the ring holds the gradient
    before that GELU, `out` gets that of `x`, and the scratch starts with that of the settings.
    """
    (_, height, width, channels), size = x.shape, len(taps)
    down, across, margin, vectors = (
        -(-height // rows),
        -(-width // _COLUMNS),
        size // 2,
        -(-channels // LANES),
    )
    sums = at(scratch, vectors * len(settings) * LANES)
    tap_sums = at(sums, _COLUMNS * LANES)
    fill(scratch, vectors * len(settings) * LANES, 0)
    for task in range(first, last):
        image, top, left = task // (down * across), task // across % down * rows, task % across * _COLUMNS
        columns = min(_COLUMNS, width - left)
        for step in range(min(rows, height - top) + size - 1):
            row, turn = top - margin + step, (step + 1) % size
            for vector in range(vectors):
                channel = min(vector * LANES, channels - LANES)
                ring = at(tap_sums, (size + vector * (_COLUMNS + size)) * size * LANES)
                line = ((image * height + row) * width + left) * channels + channel
                middle, passed = line - margin * width * channels, at(settings, channel)
                for column in range(-margin, columns + margin):
                    value, place = spread(0), line + column * channels
                    if 0 <= row < height and 0 <= left + column < width:
                        # The processor does not foresee the next row in strides this long.
                        prefetch(at(out, middle + (width + column) * channels))
                        if len(out_grad):
                            prefetch(at(x, middle + (width + column) * channels))
                            prefetch(at(out_grad, place + width * channels))
                            prefetch(at(slopes, place + width * channels))
                            value = load(at(out_grad, place)) * load(at(slopes, place))
                        else:
                            prefetch(at(x, place + width * channels))
                            value = _activated(load(at(x, place)), load(passed))
                    put(ring, (column + margin) * size + step % size, value)
                if step < size - 1:
                    continue
                neighbourhoods = (ring, columns, size * LANES, size * size, LANES)
                multiply(sums, None, neighbourhoods, at(settings, channel), offsets[turn], True)
                centres = at(ring, (margin * size + (step - margin) % size) * LANES)
                if not len(out_grad):
                    _finish(sums, centres, size, columns, channels, at(passed, channels), at(out, middle))
                    for column in range(columns if len(slopes) else 0):
                        store(at(slopes, middle + column * channels), gelu_slope(get(sums, column)))
                    continue
                maps = at(x, middle), at(out_grad, middle), at(out, middle)
                _finish_gradient(sums, columns, channels, passed, *maps)
                multiply(tap_sums, None, (ring, size * size, LANES, columns, size * LANES), sums, None, True)
                own = at(scratch, vector * len(settings) * LANES)
                for tap in range(size * size):
                    put(own, taps[turn, tap], get(own, taps[turn, tap]) + get(tap_sums, tap))
                total = get(own, 1)
                for column in range(columns):
                    total += get(centres, column * size)
                put(own, 1, total)
