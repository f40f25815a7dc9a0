"""Attention between all of an image's pixels and a few tokens, in both directions, without gradients."""

import math
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast.cpu.functions import LOG2_E, exp2, larger
from atdsr.fast.cpu.launch import Kernel
from atdsr.fast.cpu.panels import copy, exponentiate, fill, gather, get, peak_of, put, scale, scatter
from atdsr.fast.cpu.products import multiply
from atdsr.fast.cpu.vectors import LANES, Pointer, at, spread, where_less
from atdsr.fast.ops import JUST_BELOW, LEFT_OUT
from atdsr.fast.tensors import bands, widened

# Pixels that the tokens weigh at a time: their scores and values then fit the nearest cache.
_BLOCK = 128


def read_tokens(queries: Tensor, keys: Tensor, values: Tensor, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
    size, tokens, width = queries.shape[:3], keys.shape[1], values.shape[2]
    output, best = queries.new_empty(*size, width), torch.empty(size, dtype=torch.int64, device="cpu")
    weights = queries.new_empty(*size, tokens if keep else 0)
    inputs = [tensor.contiguous() for tensor in (queries.flatten(1, 2), keys * LOG2_E, values)]
    tasks = size[0] * -(-size[1] * size[2] // LANES)
    _read(tasks, (queries.shape[3] + tokens + width) * LANES, *inputs, output, best.flatten(), weights)
    return output, best, weights


@Kernel
def _read(
    first: int,
    last: int,
    scratch: Pointer,
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    output: np.ndarray,
    best: np.ndarray,
    weights: np.ndarray,
) -> None:
    (_, pixels, size), (_, tokens, width) = queries.shape, values.shape
    panels = -(-pixels // LANES)
    scores = scratch
    own = at(scores, tokens * LANES)
    sums = at(own, size * LANES)
    for task in range(first, last):
        image, start = task // panels, task % panels * LANES
        pixel, count = image * pixels + start, min(LANES, pixels - start)
        gather(own, at(queries, pixel * size), size, size, count)
        multiply(scores, None, (at(keys, image % len(keys) * tokens * size), tokens, size, size, 1), own)
        peak, choice = peak_of(scores, tokens), spread(0)
        for token in range(tokens - 1, -1, -1):  # backwards, so that the first of equals wins
            choice = where_less(get(scores, token), peak, choice, token)
        put(own, 0, choice)
        for lane in range(count):
            best[pixel + lane] = own[lane]
        share = 1 / exponentiate(scores, tokens, peak)
        multiply(
            sums, None, (at(values, image % len(values) * tokens * width), width, 1, tokens, width), scores
        )
        scale(sums, width, share)
        scatter(sums, at(output, pixel * width), width, width, count)
        if weights.size:
            scale(scores, tokens, share)
            scatter(scores, at(weights, pixel * tokens), tokens, tokens, count)


def pool_similar(
    queries: Tensor, keys: Tensor, sharpness: Tensor, threshold: float, x: Tensor
) -> tuple[Tensor, Tensor]:
    factors = sharpness.expand(len(x), keys.shape[1])
    means, peaks = _pool_pixels(queries, keys, factors, threshold - JUST_BELOW, widened(x))
    return means, peaks > LEFT_OUT / 2


def pool_weighted(weights: Tensor, gain: Tensor, _: Tensor, epsilon: float, x: Tensor) -> Tensor:
    """A softmax over pixels ignores the norm's shifts."""
    mean = weights.mean(dim=(1, 2), keepdim=True)
    squares = ((band - mean).square().sum(dim=(1, 2)) for band in bands(weights, len(gain)))
    variance = reduce(torch.add, squares) / (x.shape[1] * x.shape[2])
    return _pool_pixels(weights, None, gain * torch.rsqrt(variance + epsilon), -math.inf, widened(x))[0]


def _pool_pixels(
    features: Tensor, keys: Tensor | None, sharpness: Tensor, floor: float, x: Tensor
) -> tuple[Tensor, Tensor]:
    """For each token, the mean of `x` under a softmax over all pixels, and that softmax's largest input.

    A score is a pixel's features times the token's key or, with no keys, its feature of that number. It is
    left out unless above `floor`, and otherwise multiplied by `sharpness`, which is batch x tokens.
    """
    (batch, tokens), width = sharpness.shape, x.shape[3]
    spare = -tokens % LANES
    factors = F.pad(sharpness * LOG2_E, (0, spare)).unflatten(1, (-1, LANES))
    if keys is None:
        key_panels = x.new_empty(batch, 0, 0, LANES)
    else:
        key_panels = F.pad(keys, (0, 0, 0, spare)).unflatten(1, (-1, LANES)).mT.expand(batch, -1, -1, -1)
    blocks, state_size = -(-x.shape[1] * x.shape[2] // _BLOCK), (tokens + spare) * (width + 2)
    means, peaks = x.new_empty(batch, tokens, width), x.new_empty(batch, tokens, 1)
    for image in range(batch):
        inputs = features[image].flatten(0, 1), key_panels[image], factors[image], x[image].flatten(0, 1)
        scratch = _pool(blocks, state_size + _BLOCK * LANES, *map(Tensor.contiguous, inputs), floor)
        # Each thread summed against its own peak.
        states = scratch[:, :state_size].unflatten(1, (-1, width + 2, LANES)).mT.flatten(1, 2)[:, :tokens]
        torch.amax(states[..., -1:], dim=0, out=peaks[image])
        sums = (states[..., :-1] * (states[..., -1:] - peaks[image]).exp2()).sum(dim=0)
        torch.div(sums[:, :-1], sums[:, -1:], out=means[image])
    return means, peaks


@Kernel
def _pool(
    first: int,
    last: int,
    scratch: Pointer,
    features: np.ndarray,
    keys: np.ndarray,
    factors: np.ndarray,
    x: np.ndarray,
    floor: float,
) -> None:
    """Tokens lie along the lanes. The scratch starts with each panel's sums, denominator and peak."""
    (pixels, size), width, panels = features.shape, x.shape[1], len(factors)
    scores = at(scratch, panels * (width + 2) * LANES)
    for panel in range(panels):
        sums = at(scratch, panel * (width + 2) * LANES)
        fill(sums, (width + 1) * LANES, 0)
        put(sums, width + 1, spread(LEFT_OUT))
    for block in range(first, last):
        own, count = at(features, block * _BLOCK * size), min(_BLOCK, pixels - block * _BLOCK)
        for panel in range(panels):
            if keys.size:
                multiply(scores, None, (own, count, size, size, 1), at(keys, panel * size * LANES))
            else:
                lanes = min(LANES, size - panel * LANES)
                if lanes < LANES:
                    fill(scores, count * LANES, 0)
                for row in range(count):
                    copy(at(scores, row * LANES), at(own, row * size + panel * LANES), lanes)
            factor, sums = get(at(factors, 0), panel), at(scratch, panel * (width + 2) * LANES)
            for row in range(count):
                score = get(scores, row)
                put(scores, row, where_less(floor, score, score * factor, LEFT_OUT))
            peak = larger(peak_of(scores, count), get(sums, width + 1))
            scale(sums, width + 1, exp2(get(sums, width + 1) - peak))
            put(sums, width + 1, peak)
            put(sums, width, get(sums, width) + exponentiate(scores, count, peak))
            multiply(sums, sums, (at(x, block * _BLOCK * width), width, 1, count, width), scores)
