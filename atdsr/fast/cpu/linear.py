"""A matrix on every pixel, and sums over pixels of outer products.

Channels lie along the lanes. PyTorch's matrix products reach about half of this speed on a processor that has
AVX-512 and is not Intel's.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.launch import Kernel
from atdsr.fast.cpu.panels import copy, fill, get
from atdsr.fast.cpu.products import multiply
from atdsr.fast.cpu.vectors import LANES, Pointer, at, load, prefetch, store
from atdsr.fast.tensors import convolve

# Pixels at a time: a whole number of the product's tiles, which stay in the nearest cache.
_BLOCK = 48
_LINE = 16  # floats in a cache line


class Projection(torch.autograd.Function):
    """Weights are images x outputs x inputs, and biases images x outputs. One of them serves all images."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, biases: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weights)
        return _projected(x, weights, biases)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weights), needs, grad = ctx.saved_tensors, ctx.needs_input_grad, grad.contiguous()
        return (
            _projected(grad, weights.mT, None) if needs[0] else None,
            summed_products(grad, x, len(weights)) if needs[1] else None,
            grad.view(len(weights), -1, grad.shape[-1]).sum(dim=1) if needs[2] else None,
        )


def convolved(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """One matrix as a convolution, which runs in oneDNN: unlike MKL, it always uses AVX-512."""
    kernel = weight.reshape(*weight.shape[-2:], 1, 1)
    # Dilating a 1x1 kernel changes nothing, but makes PyTorch choose oneDNN on a single thread too.
    return convolve(x, kernel, None if bias is None else bias.flatten(), dilation=2)


def _projected(x: Tensor, weights: Tensor, biases: Tensor | None) -> Tensor:
    images, outputs, inputs = weights.shape
    if images == 1:
        return convolved(x, weights, biases)
    matrices = F.pad(weights, (0, 1, 0, -outputs % LANES))
    if biases is not None:
        matrices[:, :outputs, -1] = biases
    panels = matrices.unflatten(1, (-1, LANES)).mT.contiguous()
    pixels, out = x.contiguous().view(images, -1, inputs), x.new_empty(*x.shape[:-1], outputs)
    tasks = images * -(-pixels.shape[1] // _BLOCK)
    _project(tasks, _BLOCK * LANES, pixels, panels, out.view(images, -1, outputs))
    return out


def summed_products(left: Tensor, right: Tensor, images: int) -> Tensor:
    """A matrix for each image, or one for them all."""
    rows, columns = left.shape[-1], right.shape[-1]
    if -rows % LANES * columns < -columns % LANES * rows:  # fewer lanes are idle the other way round
        return summed_products(right, left, images).mT
    parts = -(-torch.get_num_threads() // images)
    sums = left.new_zeros(images, parts, -(-columns // LANES), rows, LANES)
    maps = (own.contiguous().view(images, -1, own.shape[-1]) for own in (left, right))
    _sum_products(images * parts, _BLOCK * LANES, *maps, sums)
    return sums.sum(dim=1).transpose(1, 2).flatten(2)[..., :columns]


@Kernel
def _project(
    first: int, last: int, scratch: Pointer, x: np.ndarray, panels: np.ndarray, out: np.ndarray
) -> None:
    """A panel has a vector for each input, and then the bias."""
    (_, pixels, inputs), outputs, across = x.shape, out.shape[2], panels.shape[1]
    blocks = -(-pixels // _BLOCK)
    for task in range(first, last):
        image, start = task // blocks, task % blocks * _BLOCK
        pixel, count = image * pixels + start, min(_BLOCK, pixels - start)
        for number in range(across):
            panel = at(panels, (image * across + number) * (inputs + 1) * LANES)
            for place in range(number * _LINE, _BLOCK * inputs, across * _LINE):
                prefetch(at(x, (pixel + _BLOCK) * inputs + place))
            for place in range(number * _LINE, _BLOCK * outputs, across * _LINE):
                prefetch(at(out, (pixel + _BLOCK) * outputs + place))
            multiply(scratch, None, (at(x, pixel * inputs), count, inputs, inputs, 1), panel)
            lanes, bias = min(LANES, outputs - number * LANES), get(panel, inputs)
            for row in range(count):
                target, own = at(out, (pixel + row) * outputs + number * LANES), at(scratch, row * LANES)
                store(target if lanes == LANES else own, load(own) + bias)
                if lanes < LANES:
                    copy(target, own, lanes)


@Kernel
def _sum_products(
    first: int, last: int, scratch: Pointer, left: np.ndarray, right: np.ndarray, sums: np.ndarray
) -> None:
    """A task is one part of one image, and has sums of its own."""
    (_, pixels, columns), (_, parts, across, rows, _) = right.shape, sums.shape
    fill(scratch, _BLOCK * LANES, 0)
    for task in range(first, last):
        end = pixels * (task + 1) // parts
        for pixel in range(pixels * task // parts, end, _BLOCK):
            count = min(_BLOCK, end - pixel)
            for number in range(across):
                lanes, own = (
                    min(LANES, columns - number * LANES),
                    at(sums, (task * across + number) * rows * LANES),
                )
                for place in range(number * _LINE, _BLOCK * rows, across * _LINE):
                    prefetch(at(left, (pixel + _BLOCK) * rows + place))
                for place in range(number * _LINE, _BLOCK * columns, across * _LINE):
                    prefetch(at(right, (pixel + _BLOCK) * columns + place))
                for row in range(count):
                    copy(at(scratch, row * LANES), at(right, (pixel + row) * columns + number * LANES), lanes)
                multiply(own, own, (at(left, pixel * rows), rows, 1, count, rows), scratch)
