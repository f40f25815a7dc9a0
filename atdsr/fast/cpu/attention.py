"""Attention within groups of pixels. The scores of one panel of queries never leave the cache.

PyTorch's fused CPU kernel is slow for heads this narrow, and is not used at all once the bias needs a
gradient. Scores are in base two, whose power is the cheapest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast.backends import first_order
from atdsr.fast.cpu.functions import LOG2_E
from atdsr.fast.cpu.launch import Kernel, routine
from atdsr.fast.cpu.panels import add, copy, exponentiate, fill, gather, get, peak_of, put, scale, scatter
from atdsr.fast.cpu.products import add_over_lanes, multiply, room_for_sums
from atdsr.fast.cpu.vectors import LANES, Pointer, at, prefetch, spread
from atdsr.fast.keeping import of_weights

_LINE = 16  # floats in a cache line


class GroupAttention(torch.autograd.Function):
    """`qkv` is pixels x 3 x heads x size. Each table of groups x length pixel numbers has a heads x keys x
    queries bias, or none has. `places` says where in the tables, laid end to end, each pixel's result is.
    """

    @staticmethod
    def forward(
        ctx: Any,
        qkv: Tensor,
        tables: Sequence[Tensor],
        places: Tensor,
        sharpness: Tensor | float,
        *biases: Tensor,
    ) -> Tensor:
        qkv, (pixels, _, heads, size) = qkv.contiguous(), qkv.shape
        targets, ctx.fillers = _targets(tables, places)
        result = qkv.new_empty(pixels + len(ctx.fillers), heads, size)
        ctx.sharpness, kept = float(sharpness), list[Tensor]()
        for number, (members, target) in enumerate(zip(tables, targets, strict=True)):
            groups, length = members.shape
            bias = _in_panels(biases[number]) if biases else qkv.new_empty(0, 0, 0, 0)
            softmax = qkv.new_empty(groups * heads, -(-length // LANES), 2, LANES)
            table, room = (members, target, bias, softmax), (length + 2 * size) * LANES + 2 * length * size
            _attend(groups * heads, room, qkv, result, *table, ctx.sharpness)
            kept += table
        ctx.save_for_backward(qkv, *kept)
        return result[:pixels]

    @staticmethod
    @first_order
    def backward(ctx: Any, result_grad: Tensor) -> tuple[Tensor | None, ...]:
        (qkv, *kept), fillers = ctx.saved_tensors, ctx.fillers
        pixels, _, heads, size = qkv.shape
        if len(fillers):
            result_grad = F.pad(result_grad, (0, 0, 0, 0, 0, len(fillers)))
        result_grad, grad = result_grad.contiguous(), qkv.new_empty(pixels + len(fillers), 3, heads, size)
        bias_grads = []
        for start in range(0, len(kept), 4):
            members, _, bias, _ = table = kept[start : start + 4]
            groups, length = members.shape
            panels, rows = (2 * length + 2 * size + LANES) * LANES, 2 * length * size
            room = bias.numel() + panels + 2 * room_for_sums(length, size) + rows
            scratch = _attend_backward(groups * heads, room, qkv, result_grad, grad, *table, ctx.sharpness)
            if bias.numel():
                bias_grad = scratch[:, : bias.numel()].sum(dim=0).view_as(bias)
                bias_grads.append(bias_grad.transpose(1, 2).flatten(2)[..., :length])
        grad = grad[:pixels].index_add_(0, fillers, grad[pixels:].clone())
        sharpness_grad = (grad[:, 0] * qkv[:, 0]).sum() / ctx.sharpness if ctx.needs_input_grad[3] else None
        return grad, None, None, sharpness_grad, *bias_grads


def _targets(tables: Sequence[Tensor], places: Tensor) -> tuple[Sequence[Tensor], Tensor]:
    """The row for each member's result, and the pixels that only fill up a group: theirs go past the end."""
    sizes = [table.numel() for table in tables]
    if sum(sizes) == len(places):
        return tables, places[:0]
    order = torch.cat([table.flatten() for table in tables])
    positions = torch.arange(len(order), device=order.device)
    spare = positions[places[order] != positions]
    targets = order.index_copy(0, spare, positions[len(places) :]).split(sizes)
    return [target.view_as(table) for target, table in zip(targets, tables, strict=True)], order[spare]


@of_weights
def _in_panels(bias: Tensor) -> Tensor:
    """heads x panels x keys x lanes"""
    if spare := -bias.shape[2] % LANES:
        bias = F.pad(bias, (0, spare))
    panels = bias.unflatten(2, (-1, LANES)).transpose(1, 2)
    return torch.mul(panels, LOG2_E, out=bias.new_empty(panels.shape))


@routine
def _copy_keys_and_values(
    keys: Pointer, values: Pointer, qkv: np.ndarray, head: int, pixels: np.ndarray
) -> None:
    _, _, heads, size = qkv.shape
    for part, rows in ((1, keys), (2, values)):
        for row in range(len(pixels)):
            copy(at(rows, row * size), at(qkv, ((pixels[row] * 3 + part) * heads + head) * size), size)


@routine
def _fetch_ahead(source: Pointer, stride: int, pixels: np.ndarray, size: int) -> None:
    """A group's pixels lie scattered, so the processor cannot guess which come next."""
    for row in range(len(pixels)):
        for channel in range(0, size, _LINE):
            prefetch(at(source, pixels[row] * stride + channel))


@routine
def _score(
    scores: Pointer,
    queries: Pointer,
    keys: Pointer,
    qkv: np.ndarray,
    head: int,
    pixels: np.ndarray,
    panel: int,
    bias: np.ndarray,
    sharpness: float,
) -> None:
    """Fills `queries` with that panel of a group's, and `scores`. Both passes must get the same ones."""
    (_, _, heads, size), length = qkv.shape, len(pixels)
    own, matrix = pixels[panel * LANES : (panel + 1) * LANES], (keys, length, size, size, 1)
    gather(queries, at(qkv, head * size), 3 * heads * size, size, len(own), own)
    scale(queries, size, spread(sharpness * LOG2_E))
    if bias.size:
        multiply(scores, at(bias, (head * bias.shape[1] + panel) * length * LANES), matrix, queries)
    else:
        multiply(scores, None, matrix, queries)


@Kernel
def _attend(
    first: int,
    last: int,
    scratch: Pointer,
    qkv: np.ndarray,
    result: np.ndarray,
    members: np.ndarray,
    targets: np.ndarray,
    bias: np.ndarray,
    softmax: np.ndarray,
    sharpness: float,
) -> None:
    """A task is one head of one group. `softmax` gets each query's peak, and one over its denominator."""
    (_, _, heads, size), length, panels = qkv.shape, members.shape[1], softmax.shape[1]
    width = heads * size
    scores = scratch
    queries = at(scores, length * LANES)
    sums = at(queries, size * LANES)
    keys = at(sums, size * LANES)
    values = at(keys, length * size)
    for task in range(first, last):
        group, head = task // heads, task % heads
        _copy_keys_and_values(keys, values, qkv, head, members[group])
        for panel in range(panels):
            lanes, count = slice(panel * LANES, (panel + 1) * LANES), min(LANES, length - panel * LANES)
            _score(scores, queries, keys, qkv, head, members[group], panel, bias, sharpness)
            ahead = min(group + 1, len(members) - 1)
            _fetch_ahead(at(qkv, 3 * head * size), 3 * width, members[ahead, lanes], 3 * size)
            peak = peak_of(scores, length)
            share = 1 / exponentiate(scores, length, peak)
            _fetch_ahead(at(result, head * size), width, targets[ahead, lanes], size)
            multiply(sums, None, (values, size, 1, length, size), scores)
            scale(sums, size, share)
            scatter(sums, at(result, head * size), width, size, count, targets[group, lanes])
            kept = at(softmax, (task * panels + panel) * 2 * LANES)
            put(kept, 0, peak)
            put(kept, 1, share)


@routine
def _write_rows(
    sums: Pointer, target: Pointer, stride: int, pixels: np.ndarray, size: int, factor: float
) -> None:
    for start in range(0, size, LANES):
        for row in range(len(pixels)):
            pixel, part = (
                at(target, pixels[row] * stride + start),
                at(sums, start * len(pixels) + row * LANES),
            )
            for channel in range(min(LANES, size - start)):
                pixel[channel] = part[channel] * np.float32(factor)


@Kernel
def _attend_backward(
    first: int,
    last: int,
    scratch: Pointer,
    qkv: np.ndarray,
    result_grad: np.ndarray,
    grad: np.ndarray,
    members: np.ndarray,
    targets: np.ndarray,
    bias: np.ndarray,
    softmax: np.ndarray,
    sharpness: float,
) -> None:
    """Computes the scores again. The scratch starts with this thread's sum of the bias's gradient."""
    (_, _, heads, size), length, panels = qkv.shape, members.shape[1], softmax.shape[1]
    width, sums_size = heads * size, room_for_sums(length, size)
    weights = at(scratch, bias.size)
    score_grads = at(weights, length * LANES)
    queries = at(score_grads, length * LANES)
    upstream = at(queries, size * LANES)
    turned = at(upstream, size * LANES)
    key_grads = at(turned, LANES * LANES)
    value_grads = at(key_grads, sums_size)
    keys = at(value_grads, sums_size)
    values = at(keys, length * size)
    fill(scratch, bias.size, 0)
    for task in range(first, last):
        group, head = task // heads, task % heads
        q_grad = at(grad, head * size)
        _copy_keys_and_values(keys, values, qkv, head, members[group])
        fill(key_grads, 2 * sums_size, 0)
        for panel in range(panels):
            lanes, count = slice(panel * LANES, (panel + 1) * LANES), min(LANES, length - panel * LANES)
            own, kept = targets[group, lanes], at(softmax, (task * panels + panel) * 2 * LANES)
            _score(weights, queries, keys, qkv, head, members[group], panel, bias, sharpness)
            exponentiate(weights, length, get(kept, 0))
            # The weights stay numerators; the gradient, which is smaller, is divided in their place.
            gather(upstream, at(result_grad, head * size), width, size, count, own)
            scale(upstream, size, get(kept, 1))
            multiply(score_grads, None, (values, length, size, size, 1), upstream)
            mean = spread(0)
            for key in range(length):
                mean += get(weights, key) * get(score_grads, key)
            mean *= get(kept, 1)
            for key in range(length):
                put(score_grads, key, (get(score_grads, key) - mean) * get(weights, key))
            if bias.size:
                add(at(scratch, (head * panels + panel) * length * LANES), length, score_grads)
            add_over_lanes(value_grads, weights, length, upstream, size, count, turned)
            add_over_lanes(key_grads, score_grads, length, queries, size, count, turned)
            multiply(queries, None, (keys, size, 1, length, size), score_grads)
            scale(queries, size, spread(sharpness))
            scatter(queries, q_grad, 3 * width, size, count, own)
        _write_rows(key_grads, at(q_grad, width), 3 * width, targets[group], size, 1 / LOG2_E)
        _write_rows(value_grads, at(q_grad, 2 * width), 3 * width, targets[group], size, 1.0)
