"""A matrix on pixels that are each divided by their standard deviation, in one pass over the map."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.kernels.launch import Kernel, inlined
from atdsr.kernels.panels import fill, gather, get, put, scale, scatter
from atdsr.kernels.products import add_over_lanes, multiply, room_for_sums, total_of_sums
from atdsr.kernels.vectors import LANES, Pointer, Vector, at, root, spread


class NormalisedProjection(torch.autograd.Function):
    """The matrix has its bias as the last column. `epsilon` is added to the variance."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, epsilon: float) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.epsilon, pixels, out = (
            epsilon,
            x.flatten(0, 2).contiguous(),
            x.new_empty(*x.shape[:3], len(matrix)),
        )
        _project(-(-len(pixels) // LANES), sum(matrix.shape) * LANES, pixels, matrix, epsilon, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, matrix = ctx.saved_tensors
        pixels, x_grad = x.flatten(0, 2).contiguous(), x.new_empty(x.shape)
        room = room_for_sums(*matrix.shape) + (2 * sum(matrix.shape) + LANES) * LANES
        arguments = pixels, matrix.T.contiguous(), ctx.epsilon, out_grad.contiguous(), x_grad
        scratch = _project_backward(-(-len(pixels) // LANES), room, *arguments)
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
    scratch: np.ndarray,
    x: np.ndarray,
    matrix: np.ndarray,
    epsilon: float,
    out: np.ndarray,
) -> None:
    (pixels, size), width, inputs = x.shape, len(matrix), at(scratch, 0)
    sums = at(inputs, (size + 1) * LANES)
    for task in range(first, last):
        count = min(LANES, pixels - task * LANES)
        gather(inputs, at(x, task * LANES * size), size, size, count)
        _normalise(inputs, size, epsilon)
        multiply(sums, None, (at(matrix, 0), width, size + 1, size + 1, 1), inputs)
        scatter(sums, at(out, task * LANES * width), width, width, count)


@Kernel
def _project_backward(
    first: int,
    last: int,
    scratch: np.ndarray,
    x: np.ndarray,
    transposed: np.ndarray,
    epsilon: float,
    out_grad: np.ndarray,
    x_grad: np.ndarray,
) -> None:
    """The scratch starts with this thread's sum of the matrix's gradient."""
    (pixels, size), width, matrix_grad = x.shape, transposed.shape[1], at(scratch, 0)
    inputs = at(matrix_grad, room_for_sums(width, size + 1))
    upstream = at(inputs, (size + 1) * LANES)
    grads = at(upstream, width * LANES)
    turned = at(grads, size * LANES)
    fill(matrix_grad, room_for_sums(width, size + 1), 0)
    for task in range(first, last):
        count = min(LANES, pixels - task * LANES)
        gather(inputs, at(x, task * LANES * size), size, size, count)
        factor, mean = _normalise(inputs, size, epsilon)
        gather(upstream, at(out_grad, task * LANES * width), width, width, count)
        add_over_lanes(matrix_grad, upstream, width, inputs, size + 1, count, turned)
        multiply(grads, None, (at(transposed, 0), size, width, width, 1), upstream)
        along = spread(0)
        for row in range(size):
            along += get(grads, row) * get(inputs, row)
        along = along / size
        for row in range(size):
            put(grads, row, (get(grads, row) - (get(inputs, row) - mean) * along) * factor)
        scatter(grads, at(x_grad, task * LANES * size), size, size, count)
