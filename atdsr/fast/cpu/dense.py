"""A 3x3 convolution in a quarter of the products, by Winograd's method along both axes.

A tile is 4x4 outputs, and a panel holds one of its 36 positions for as many tiles as there are lanes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.launch import Kernel, routine
from atdsr.fast.cpu.panels import as_pixels, fill, gather, get, put, scatter
from atdsr.fast.cpu.products import add_over_lanes, as_matrix, multiply, room_for_sums, total_of_sums
from atdsr.fast.cpu.vectors import LANES, Pointer, at
from atdsr.fast.cpu.winograd import (
    OUTPUTS,
    PRODUCTS,
    TAPS_TRANSFORM,
    applied,
    groups_along,
    six,
    transform_back,
    transform_grads,
    transform_inputs,
)

_POSITIONS = PRODUCTS**2
_KERNEL_TRANSFORM = np.kron(TAPS_TRANSFORM, TAPS_TRANSFORM).astype(np.float32)
# With fewer channels, the transforms cost more than they save.
_LEAST_CHANNELS = 32


def is_worthwhile(x: Tensor, weight: Tensor) -> bool:
    """Each thread needs two panels, to pay for transforming the weights."""
    panels = x.shape[:3].numel() // (OUTPUTS**2 * LANES)
    return min(weight.shape[:2]) >= _LEAST_CHANNELS and panels >= 2 * torch.get_num_threads()


def convolve_dense(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _Convolution.apply(x, weight, bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolved(x, _tiles(*x.shape[:3]), weight, bias)

    @staticmethod
    @first_order
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), out_grad, needs = ctx.saved_tensors, out_grad.contiguous(), ctx.needs_input_grad
        tiles = _tiles(*x.shape[:3])
        return (
            _convolved(out_grad, tiles, weight.transpose(0, 1).flip(2, 3), None) if needs[0] else None,
            _weight_grad(x, tiles, out_grad) if needs[1] else None,
            out_grad.sum(dim=(0, 1, 2)) if needs[2] else None,
        )


def _convolved(x: Tensor, tiles: np.ndarray, weight: Tensor, bias: Tensor | None) -> Tensor:
    (outputs, inputs), (pixels,) = weight.shape[:2], as_pixels(x)
    matrices = applied(_KERNEL_TRANSFORM, weight.reshape(-1, 9).T).view(-1, outputs, inputs)
    bias = x.new_zeros(outputs) if bias is None else bias.reshape(outputs).contiguous()
    out, room = x.new_empty(len(pixels) + 1, outputs), _room_for(max(inputs, outputs))
    _convolve(len(tiles), (_POSITIONS + 1) * room * LANES, pixels, tiles, matrices, bias, out)
    return out.resize_(*x.shape[:3], outputs)


def _weight_grad(x: Tensor, tiles: np.ndarray, out_grad: Tensor) -> Tensor:
    inputs, outputs = x.shape[3], out_grad.shape[3]
    size, panels = room_for_sums(outputs, inputs), _POSITIONS * (_room_for(inputs) + _room_for(outputs))
    scratch = _correlate(
        len(tiles), _POSITIONS * size + (panels + LANES) * LANES, *as_pixels(x, out_grad), tiles
    )
    sums = applied(_KERNEL_TRANSFORM.T, scratch[:, : _POSITIONS * size].unflatten(1, (-1, size)))
    return total_of_sums(sums, outputs, inputs).permute(1, 2, 0).unflatten(2, (3, 3))


def _tiles(batch: int, height: int, width: int) -> np.ndarray:
    """The pixels to read and those to write, as panels x 2 x 6 x 6 x lanes.

    The two differ outside the map, where the last pixel is read, and a spare one after it is written.
    """
    spare = batch * height * width
    rows, columns = groups_along(height, 1, spare), groups_along(width, 1, spare)
    # The last panel's unused lanes get images past the batch, and so lie outside too.
    numbers = np.arange(-(-batch * len(rows) * len(columns) // LANES) * LANES).reshape(-1, LANES)
    line, column = np.divmod(numbers, len(columns))
    image, row = np.divmod(line, len(rows))
    starts = (image[:, None] * height + rows[row].swapaxes(1, 2)) * width
    pixels = starts[:, :, None] + columns[column].swapaxes(1, 2)[:, None]
    return np.minimum(pixels[:, None], np.reshape([spare - 1, spare], (2, 1, 1, 1)), order="C")


@routine
def _room_for(channels: int) -> int:
    """Vectors from one position to the next. Were it even, all of a channel's might share a cache set."""
    return channels | 1


@routine
def _read_tiles(panels: Pointer, room: int, pixels: np.ndarray, tiles: np.ndarray, grads: bool) -> None:
    """Gather and transform the inputs of a panel of tiles, or the gradients of their outputs."""
    channels, edge = pixels.shape[1], 1 if grads else 0
    for column in range(edge, PRODUCTS - edge):
        for row in range(edge, PRODUCTS - edge):
            panel = at(panels, (row * PRODUCTS + column) * room * LANES)
            gather(panel, at(pixels, 0), channels, channels, LANES, tiles[0, row, column])
            for lane in range(LANES):
                if tiles[1, row, column, lane] == len(pixels):
                    for channel in range(channels):
                        panel[channel * LANES + lane] = 0
        _transform(at(panels, column * room * LANES), PRODUCTS * room, channels, grads)
    for row in range(PRODUCTS):
        _transform(at(panels, row * PRODUCTS * room * LANES), room, channels, grads)


@routine
def _transform(panel: Pointer, step: int, channels: int, grads: bool) -> None:
    for channel in range(channels):
        line = at(panel, channel * LANES)
        if grads:
            transform_grads(line, step, six(line, step))
        else:
            transform_inputs(line, step, six(line, step))


@Kernel
def _convolve(
    first: int,
    last: int,
    scratch: Pointer,
    pixels: np.ndarray,
    tiles: np.ndarray,
    matrices: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each position's products take the place of the inputs of the one before it."""
    _, outputs, inputs = matrices.shape
    room = _room_for(max(inputs, outputs))
    across, down = room * LANES, PRODUCTS * room * LANES
    products, sources = scratch, at(scratch, across)
    for task in range(first, last):
        _read_tiles(sources, room, pixels, tiles[task], False)
        for row in range(PRODUCTS):
            for position in range(row * PRODUCTS, (row + 1) * PRODUCTS):
                matrix = as_matrix(matrices[position])
                multiply(at(products, position * across), None, matrix, at(sources, position * across))
            transform_back(at(products, row * down), room, outputs)
        for column in range(1, OUTPUTS + 1):
            transform_back(at(products, column * across), PRODUCTS * room, outputs)
            for row in range(1, OUTPUTS + 1):
                panel = at(products, row * down + column * across)
                for channel in range(outputs):
                    put(panel, channel, get(panel, channel) + bias[channel])
                scatter(panel, at(out, 0), outputs, outputs, LANES, tiles[task, 1, row, column])


@Kernel
def _correlate(
    first: int, last: int, scratch: Pointer, pixels: np.ndarray, upstream: np.ndarray, tiles: np.ndarray
) -> None:
    """The scratch starts with this thread's sums of each position's matrix's gradient."""
    inputs, outputs = pixels.shape[1], upstream.shape[1]
    size, source_room, grad_room = room_for_sums(outputs, inputs), _room_for(inputs), _room_for(outputs)
    sums, sources = scratch, at(scratch, _POSITIONS * size)
    grads = at(sources, _POSITIONS * source_room * LANES)
    turned = at(grads, _POSITIONS * grad_room * LANES)
    fill(sums, _POSITIONS * size, 0)
    for task in range(first, last):
        _read_tiles(sources, source_room, pixels, tiles[task], False)
        _read_tiles(grads, grad_room, upstream, tiles[task], True)
        for own in range(_POSITIONS):
            grad, source = at(grads, own * grad_room * LANES), at(sources, own * source_room * LANES)
            add_over_lanes(at(sums, own * size), grad, outputs, source, inputs, LANES, turned)
