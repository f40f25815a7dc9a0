"""A gated feed-forward network, whose wide middle exists for one panel at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.functions import gelu, gelu_slope
from atdsr.fast.cpu.launch import Kernel, routine
from atdsr.fast.cpu.panels import as_pixels, fill, get, panel_count, put, read_panel, write_panel
from atdsr.fast.cpu.products import add_over_lanes, as_matrix, multiply, room_for_sums, total_of_sums
from atdsr.fast.cpu.vectors import LANES, Pointer, at, spread


def add_gated(x: Tensor, source: Tensor, widen: Tensor, narrow: Tensor) -> Tensor:
    x, source = x.contiguous(), source.contiguous()
    if torch.is_grad_enabled():
        return _Gated.apply(x, source, widen, narrow)
    return _add_into(x, x, source, widen, narrow)


def _add_into(out: Tensor, x: Tensor, source: Tensor, widen: Tensor, narrow: Tensor) -> Tensor:
    room = (widen.shape[1] + len(widen) + len(narrow)) * LANES
    _add_gated(panel_count(x), room, *as_pixels(out, x, source), widen, narrow)
    return out


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, source: Tensor, widen: Tensor, narrow: Tensor) -> Tensor:
        ctx.save_for_backward(source, widen, narrow)
        return _add_into(torch.empty_like(x), x, source, widen, narrow)

    @staticmethod
    @first_order
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor, ...]:
        source, widen, narrow = ctx.saved_tensors
        source_grad = torch.empty_like(source)
        sizes = room_for_sums(*widen.T.shape), room_for_sums(*narrow.shape)
        room = sum(sizes) + (widen.shape[1] + len(widen) + sum(narrow.shape) + LANES) * LANES
        # Transposed, so that every product reads its matrix in order.
        matrices = widen, widen.T.contiguous(), narrow.T.contiguous()
        maps = as_pixels(out_grad, source, source_grad)
        scratch = _add_gated_backward(panel_count(source), room, *maps, *matrices)
        widen_grad = total_of_sums(scratch, *widen.T.shape).T
        return out_grad, source_grad, widen_grad, total_of_sums(scratch[:, sizes[0] :], *narrow.shape)


@routine
def _widen(middle: Pointer, inputs: Pointer, source: np.ndarray, task: int, widen: np.ndarray) -> None:
    read_panel(inputs, source, task)
    put(inputs, source.shape[1], spread(1))  # what the bias multiplies
    multiply(middle, None, as_matrix(widen), inputs)


@Kernel
def _add_gated(
    first: int,
    last: int,
    scratch: Pointer,
    out: np.ndarray,
    x: np.ndarray,
    source: np.ndarray,
    widen: np.ndarray,
    narrow: np.ndarray,
) -> None:
    hidden = len(widen) // 2
    inputs = scratch
    middle = at(inputs, widen.shape[1] * LANES)
    sums = at(middle, 2 * hidden * LANES)
    for task in range(first, last):
        _widen(middle, inputs, source, task, widen)
        for row in range(hidden):
            put(middle, row, gelu(get(middle, row)) * get(middle, hidden + row))
        put(middle, hidden, spread(1))
        read_panel(sums, x, task)
        multiply(sums, sums, as_matrix(narrow), middle)
        write_panel(sums, out, task)


@Kernel
def _add_gated_backward(
    first: int,
    last: int,
    scratch: Pointer,
    out_grad: np.ndarray,
    source: np.ndarray,
    source_grad: np.ndarray,
    widen: np.ndarray,
    widen_transposed: np.ndarray,
    narrow_transposed: np.ndarray,
) -> None:
    """Computes the middle again. The scratch starts with this thread's sums of both matrices' gradients."""
    size, width, hidden = source.shape[1], out_grad.shape[1], len(widen) // 2
    widen_size, narrow_size = room_for_sums(size + 1, 2 * hidden), room_for_sums(width, hidden + 1)
    widen_grad, narrow_grad = scratch, at(scratch, widen_size)
    inputs = at(narrow_grad, narrow_size)
    middle = at(inputs, (size + 1) * LANES)
    upstream = at(middle, 2 * hidden * LANES)
    product = at(upstream, width * LANES)
    turned = at(product, (hidden + 1) * LANES)
    fill(widen_grad, widen_size + narrow_size, 0)
    put(product, hidden, spread(1))
    for task in range(first, last):
        _widen(middle, inputs, source, task, widen)
        count = read_panel(upstream, out_grad, task)
        multiply(product, None, as_matrix(narrow_transposed[:-1]), upstream)
        # The middle becomes its gradient, and the product's gradient becomes the product.
        for row in range(hidden):
            gate, value, grad = get(middle, row), get(middle, hidden + row), get(product, row)
            opened, slope = gelu(gate), gelu_slope(gate)
            put(middle, row, grad * value * slope)
            put(middle, hidden + row, grad * opened)
            put(product, row, opened * value)
        add_over_lanes(narrow_grad, upstream, width, product, hidden + 1, count, turned)
        add_over_lanes(widen_grad, inputs, size + 1, middle, 2 * hidden, count, turned)
        multiply(inputs, None, as_matrix(widen_transposed[:-1]), middle)
        write_panel(inputs, source_grad, task)
