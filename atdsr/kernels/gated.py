"""A gated feed-forward network without gradients. Its wide middle exists for one panel at a time."""

import numpy as np
import torch
from torch import Tensor

from atdsr.kernels.functions import gelu
from atdsr.kernels.launch import Kernel
from atdsr.kernels.panels import gather, get, put, scatter
from atdsr.kernels.products import multiply
from atdsr.kernels.vectors import LANES, at, spread


def add_gated(
    x: Tensor, source: Tensor, widen: tuple[Tensor, Tensor], narrow: tuple[Tensor, Tensor]
) -> Tensor:
    """`x += narrow(gelu(gate) * value)`, where gate and value are the halves of `widen(source)`.

    Both maps are a weight and a bias.
    """
    x, matrices = (
        x.contiguous(),
        [torch.cat([weight, bias[:, None]], dim=1) for weight, bias in (widen, narrow)],
    )
    room = (source.shape[3] + 1 + len(matrices[0]) + x.shape[3]) * LANES
    pixels = x.flatten(0, 2)
    _add_gated(-(-len(pixels) // LANES), room, pixels, source.contiguous(), *matrices)
    return x


@Kernel
def _add_gated(
    first: int,
    last: int,
    scratch: np.ndarray,
    x: np.ndarray,
    source: np.ndarray,
    widen: np.ndarray,
    narrow: np.ndarray,
) -> None:
    (pixels, width), size, hidden = x.shape, source.shape[3], len(widen) // 2
    inputs = at(scratch, 0)
    middle = at(inputs, (size + 1) * LANES)
    sums = at(middle, 2 * hidden * LANES)
    put(inputs, size, spread(1))  # what the bias multiplies
    for task in range(first, last):
        own, count = at(x, task * LANES * width), min(LANES, pixels - task * LANES)
        gather(inputs, at(source, task * LANES * size), size, size, count)
        multiply(middle, None, (at(widen, 0), 2 * hidden, size + 1, size + 1, 1), inputs)
        for row in range(hidden):
            put(middle, row, gelu(get(middle, row)) * get(middle, hidden + row))
        put(middle, hidden, spread(1))
        gather(sums, own, width, width, count)
        multiply(sums, sums, (at(narrow, 0), width, hidden + 1, hidden + 1, 1), middle)
        scatter(sums, own, width, width, count)
