"""A matrix on pixels that are each divided by their standard deviation, in one pass over the map."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.launch import Kernel, inlined
from atdsr.fast.cpu.panels import as_pixels, fill, get, panel_count, put, read_panel, scale, write_panel
from atdsr.fast.cpu.products import add_over_lanes, as_matrix, multiply, room_for_sums, total_of_sums
from atdsr.fast.cpu.vectors import LANES, Pointer, Vector, at, root, spread


class NormalisedProjection(torch.autograd.Function):
    """The matrix has its bias as the last column. `epsilon` is added to the variance."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, epsilon: float) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.epsilon, out = epsilon, x.new_empty(*x.shape[:3], len(matrix))
        _project(panel_count(x), sum(matrix.shape) * LANES, *as_pixels(x, out), matrix, epsilon)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, matrix = ctx.saved_tensors
        x_grad, room = (
            x.new_empty(x.shape),
            room_for_sums(*matrix.shape) + (2 * sum(matrix.shape) + LANES) * LANES,
        )
        maps = as_pixels(x, out_grad, x_grad)
        scratch = _project_backward(panel_count(x), room, *maps, matrix.T.contiguous(), ctx.epsilon)
        return x_grad, total_of_sums(scratch, *matrix.shape), None


@inlined
def _normalise(panel: Pointer, size: int, epsilon: float) -> tuple[Vector, Vector]:
    """Adds a row of ones for the bias. Returns the factor, and the mean that remains."""
    mean, variance = spread(0), spread(0)
    for row in range(size):
        mean += get(panel, row)
    mean = mean / size
    for row in range(size):
        variance += (get(panel, row) - mean) * (get(panel, row) - mean)
    factor = 1 / root(variance / size + epsilon)
    scale(panel, size, factor)
    put(panel, size, spread(1))
    return factor, mean * factor


@Kernel
def _project(
    first: int,
    last: int,
    scratch: Pointer,
    x: np.ndarray,
    out: np.ndarray,
    matrix: np.ndarray,
    epsilon: float,
) -> None:
    size, inputs = x.shape[1], scratch
    sums = at(inputs, (size + 1) * LANES)
    for task in range(first, last):
        read_panel(inputs, x, task)
        _normalise(inputs, size, epsilon)
        multiply(sums, None, as_matrix(matrix), inputs)
        write_panel(sums, out, task)


@Kernel
def _project_backward(
    first: int,
    last: int,
    scratch: Pointer,
    x: np.ndarray,
    out_grad: np.ndarray,
    x_grad: np.ndarray,
    transposed: np.ndarray,
    epsilon: float,
) -> None:
    """The scratch starts with this thread's sum of the matrix's gradient."""
    size, width, matrix_grad = x.shape[1], transposed.shape[1], scratch
    inputs = at(matrix_grad, room_for_sums(width, size + 1))
    upstream = at(inputs, (size + 1) * LANES)
    grads = at(upstream, width * LANES)
    turned = at(grads, size * LANES)
    fill(matrix_grad, room_for_sums(width, size + 1), 0)
    for task in range(first, last):
        read_panel(inputs, x, task)
        factor, mean = _normalise(inputs, size, epsilon)
        count = read_panel(upstream, out_grad, task)
        add_over_lanes(matrix_grad, upstream, width, inputs, size + 1, count, turned)
        multiply(grads, None, as_matrix(transposed[:-1]), upstream)
        along = spread(0)
        for row in range(size):
            along += get(grads, row) * get(inputs, row)
        along = along / size
        for row in range(size):
            put(grads, row, (get(grads, row) - (get(inputs, row) - mean) * along) * factor)
        write_panel(grads, x_grad, task)
