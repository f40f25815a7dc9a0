"""A depthwise convolution and the GELUs around it, without gradients, in one pass over the map."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast.cpu.functions import gelu
from atdsr.fast.cpu.launch import Kernel
from atdsr.fast.cpu.panels import get, put
from atdsr.fast.cpu.products import multiply
from atdsr.fast.cpu.vectors import LANES, Pointer, at, load, prefetch, spread, store, where_less

# A task is a block of at most this size. Its neighbours compute the GELU of its margin again.
_MOST_ROWS, _COLUMNS = 32, 66


def add_depthwise(x: Tensor, activated: int, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`h + gelu(depthwise(h))`, where `h` is `x` with a GELU on its first `activated` channels."""
    (batch, height, width, channels), size = x.shape, weight.shape[-1]
    passed = torch.arange(channels, device=x.device) >= activated
    settings = torch.stack([passed.to(x.dtype), x.new_zeros(channels) if bias is None else bias])
    settings = torch.cat([settings, weight.flatten(1).T])
    if channels < LANES:
        x, settings = F.pad(x, (0, LANES - channels)), F.pad(settings, (0, LANES - channels))
    # Where each tap's weights are, for each turn of the ring.
    turn, column, slot = np.ogrid[:size, :size, :size]
    taps = ((2 + (slot - turn) % size * size + column) * x.shape[3]).reshape(size, -1)
    out, vectors = x.new_empty(x.shape), -(-channels // LANES)
    strips = batch * -(-width // _COLUMNS)
    rows = min(_MOST_ROWS, -(-strips * height // torch.get_num_threads()))
    room = (_COLUMNS + vectors * (_COLUMNS + size) * size) * LANES
    _add_depthwise(strips * -(-height // rows), room, x.contiguous(), settings, taps, rows, out)
    return out[..., :channels]


@Kernel
def _add_depthwise(
    first: int,
    last: int,
    scratch: Pointer,
    x: np.ndarray,
    settings: np.ndarray,
    taps: np.ndarray,
    rows: int,
    out: np.ndarray,
) -> None:
    """Channels lie along the lanes. A ring holds the last few rows column by column, so that a pixel's
    whole neighbourhood is one run of vectors.
    """
    (_, height, width, channels), size = x.shape, len(taps)
    down, across, margin, sums = -(-height // rows), -(-width // _COLUMNS), size // 2, scratch
    for task in range(first, last):
        image, top, left = task // (down * across), task // across % down * rows, task % across * _COLUMNS
        columns = min(_COLUMNS, width - left)
        for step in range(min(rows, height - top) + size - 1):
            row = top - margin + step
            for vector in range(-(-channels // LANES)):
                channel = min(vector * LANES, channels - LANES)  # the last vector overlaps the one before
                ring = at(sums, (_COLUMNS + vector * (_COLUMNS + size) * size) * LANES)
                line = ((image * height + row) * width + left) * channels + channel
                passed, bias = load(at(settings, channel)), load(at(settings, channels + channel))
                for column in range(-margin, columns + margin):
                    value = spread(0)
                    if 0 <= row < height and 0 <= left + column < width:
                        value = load(at(x, line + column * channels))
                        # The processor does not foresee the next row in strides this long.
                        prefetch(at(x, line + (width + column) * channels))
                        prefetch(at(out, line + (width + column - margin * width) * channels))
                        value = where_less(0, passed, value, gelu(value))
                    put(ring, (column + margin) * size + step % size, value)
                if step < size - 1:
                    continue
                neighbourhoods = (ring, columns, size * LANES, size * size, LANES)
                multiply(sums, None, neighbourhoods, at(settings, channel), taps[(step + 1) % size], True)
                centres = at(ring, (margin * size + (step - margin) % size) * LANES)
                for column in range(columns):
                    result = get(centres, column * size) + gelu(get(sums, column) + bias)
                    store(at(out, line + (column - margin * width) * channels), result)
