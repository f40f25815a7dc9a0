"""Winograd's F(4, 3): four outputs of a three-tap filter for six products instead of twelve.

The six inputs and the three taps are each transformed, multiplied in pairs, and transformed back.
"""

import math

import numpy as np
import torch
from torch import Tensor

from atdsr.fast.cpu.launch import inlined, routine
from atdsr.fast.cpu.panels import get, put
from atdsr.fast.cpu.vectors import LANES, Pointer, Vector, at

OUTPUTS, PRODUCTS = 4, 6
# The points of interpolation are 0, ±A, ±B and infinity. These round less than the usual 1 and 2.
_A, _B = 0.625, 1.5
_POINTS = (0, _A, -_A, _B, -_B)
_AA, _BB = _A * _A, _B * _B

TAPS_TRANSFORM = np.array(
    [np.power(own, range(3)) / math.prod(own - other for other in _POINTS if other != own) for own in _POINTS]
    + [[0, 0, 1]]
)


def applied(transform: np.ndarray, columns: Tensor) -> Tensor:
    """`transform @ columns`, in float32 even under autocast."""
    with torch.autocast("cpu", enabled=False):
        return (torch.from_numpy(transform) @ columns).contiguous()


def groups_along(size: int, dilation: int, outside: int) -> np.ndarray:
    """Each group's six positions, or `outside`. The middle four are its outputs, and cover the axis once."""
    firsts = np.flatnonzero(np.arange(size) % (OUTPUTS * dilation) < dilation)
    positions = firsts[:, None] + dilation * np.arange(-1, PRODUCTS - 1)
    return np.where((positions >= 0) & (positions < size), positions, outside)


@inlined
def six(memory: Pointer, step: int) -> tuple[Vector, ...]:
    return (
        get(memory, 0),
        get(memory, step),
        get(memory, 2 * step),
        get(memory, 3 * step),
        get(memory, 4 * step),
        get(memory, 5 * step),
    )


@inlined
def transform_inputs(out: Pointer, step: int, inputs: tuple[Vector, ...]) -> None:
    """The results lie `step` vectors apart, here and below."""
    x0, x1, x2, x3, x4, x5 = inputs
    even_a, odd_a, even_b, odd_b = x4 - _BB * x2, x3 - _BB * x1, x4 - _AA * x2, x3 - _AA * x1
    put(out, 0, x4 - (_AA + _BB) * x2 + _AA * _BB * x0)
    put(out, step, even_a + _A * odd_a)
    put(out, 2 * step, even_a - _A * odd_a)
    put(out, 3 * step, even_b + _B * odd_b)
    put(out, 4 * step, even_b - _B * odd_b)
    put(out, 5 * step, x5 - (_AA + _BB) * x3 + _AA * _BB * x1)


@routine
def transform_back(panel: Pointer, step: int, channels: int) -> None:
    """For each channel, the outputs replace the middle four of six products."""
    for channel in range(channels):
        products = at(panel, channel * LANES)
        p0, p1, p2, p3, p4, p5 = six(products, step)
        even_a, odd_a, even_b, odd_b = p1 + p2, p1 - p2, p3 + p4, p3 - p4
        put(products, step, p0 + even_a + even_b)
        put(products, 2 * step, _A * odd_a + _B * odd_b)
        put(products, 3 * step, _AA * even_a + _BB * even_b)
        put(products, 4 * step, p5 + _AA * _A * odd_a + _BB * _B * odd_b)


@inlined
def transform_grads(out: Pointer, step: int, grads: tuple[Vector, ...]) -> None:
    """The products' gradients from the outputs', which are the middle four of `grads`."""
    _, g0, g1, g2, g3, _ = grads
    even_a, odd_a, even_b, odd_b = g0 + _AA * g2, g1 + _AA * g3, g0 + _BB * g2, g1 + _BB * g3
    put(out, 0, g0)
    put(out, step, even_a + _A * odd_a)
    put(out, 2 * step, even_a - _A * odd_a)
    put(out, 3 * step, even_b + _B * odd_b)
    put(out, 4 * step, even_b - _B * odd_b)
    put(out, 5 * step, g3)
