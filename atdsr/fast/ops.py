"""The named operations, each with its one PyTorch body. A back end may have a kernel for any of them.

Maps are batch x height x width x channels. A `matrix` has its bias as the last column.
"""

import math
from collections.abc import Sequence
from itertools import zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from atdsr.fast.backends import operation
from atdsr.fast.tensors import (
    added,
    bands,
    convolve,
    full_precision,
    joined,
    project,
    project_each,
    summed_products,
)

# CUDA's fused kernels take head sizes that are multiples of 8, and at most this many groups a launch.
_HEAD_MULTIPLE = 8
_MOST_GROUPS = 65_535


@operation
def attend(
    qkv: Tensor, tables: Sequence[Tensor], places: Tensor, scale: Tensor | float, biases: Sequence[Tensor]
) -> Tensor:
    """Attention within the groups of a `Grouping`, from pixels x 3 x heads x size to pixels x heads x size.

    `biases` has a heads x keys x queries tensor for each table, or none.
    """
    # An image one window high has no whole shifted windows. An exported graph needs every table.
    results = [
        _attend_fused(qkv, members, scale, bias)
        for members, bias in zip_longest(tables, biases)
        if torch.compiler.is_exporting() or members.shape[0] > 0
    ]
    return joined(results, dim=0).index_select(0, places).unflatten(1, qkv.shape[2:])


def _attend_fused(rows: Tensor, members: Tensor, scale: Tensor | float, bias: Tensor | None) -> Tensor:
    head_size = rows.shape[-1]
    qkv = rows.index_select(0, members.flatten()).view(*members.shape, *rows.shape[1:])
    if rows.is_cuda and head_size % _HEAD_MULTIPLE:
        qkv = F.pad(qkv, (0, -head_size % _HEAD_MULTIPLE))
    mask = None if bias is None else bias.mT.to(qkv.dtype).contiguous()[None]
    results = []
    for part in qkv.split(_MOST_GROUPS) if rows.is_cuda and len(qkv) > _MOST_GROUPS else [qkv]:
        q, k, v = (tensor.transpose(1, 2) for tensor in part.unbind(2))
        if isinstance(scale, Tensor):
            results.append(F.scaled_dot_product_attention(q * scale.to(q.dtype), k, v, mask, scale=1.0))
        else:
            results.append(F.scaled_dot_product_attention(q, k, v, mask, scale=scale))
    result = joined(results, dim=0)[..., :head_size].transpose(1, 2)
    if torch.compiler.is_exporting():
        # The exporter swaps in an attention with other strides, which a view would not survive.
        result = result.clone(memory_format=torch.contiguous_format)
    return result.flatten(2).flatten(0, 1)


def _compare(queries: Tensor, keys: Tensor) -> Tensor:
    with full_precision(queries):
        return project_each(queries, keys)


@operation
def read_tokens(
    queries: Tensor, keys: Tensor, values: Tensor, with_best: bool, with_weights: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each pixel's softmax-weighted value and, on request, its best token and its weights.

    Keys and values are batch x tokens x channels, with a batch of one serving all images.
    """
    logits = _compare(queries, keys)
    weights = logits.softmax(dim=-1)
    best = logits.detach().max(dim=-1).indices if with_best else None
    return project_each(weights.to(values.dtype), values.mT), best, weights if with_weights else None


@operation
def pool_pixels(
    features: Tensor, keys: Tensor | None, sharpness: Tensor, floor: float, left_out: float, x: Tensor
) -> tuple[Tensor, Tensor]:
    """For each token, the mean of `x` under a softmax in base two over all pixels, and its largest input.

    A score is a pixel's features times the token's key or, with no keys, its feature of that number. It is
    `left_out` unless above `floor`, and otherwise multiplied by `sharpness`, which is batch x tokens.
    """
    scores = features if keys is None else _compare(features, keys)
    if floor > -math.inf:
        scores = F.threshold(scores, floor, left_out)
    sharp = scores * sharpness[:, None, None]
    peak = sharp.detach().amax(dim=(1, 2), keepdim=True)
    weights = sharp.sub_(peak).exp2_()
    return summed_products(weights, x) / weights.sum(dim=(1, 2))[..., None], peak[:, 0].mT


@operation
def add_depthwise(x: Tensor, appended: Tensor | None, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`h + gelu(depthwise(h))`, where `h` is `gelu(x)` with the channels of `appended` after its own."""
    hidden = F.gelu(x) if appended is None else torch.cat([F.gelu(x), appended], dim=-1)
    return added(F.gelu(convolve(hidden, weight, bias)), hidden)


@operation
def convolve_3x3(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return convolve(x, weight, bias)


@operation
def convolve_dilated(x: Tensor, kernels: Sequence[Tensor], dilations: Sequence[tuple[int, ...]]) -> Tensor:
    """Each path takes an equal share of the channels, and sums its kernels' convolutions of them.

    A path's kernels are dilations x outputs x inputs x 3 x 3. The map keeps its shape.
    """
    sums = []
    for part, own, rates in zip(x.chunk(len(kernels), dim=-1), kernels, dilations, strict=True):
        part, (first, *others) = part.contiguous(), own.to(x.dtype).unbind()
        total = convolve(part, first, dilation=rates[0])
        for kernel, rate in zip(others, rates[1:], strict=True):
            total = added(total, convolve(part, kernel, dilation=rate))
        sums.append(total)
    return joined(sums, dim=-1)


def inverse_deviation(x: Tensor, epsilon: float) -> Tensor:
    # `var` is many times slower on a CPU, and subtracting the mean first would copy the whole map.
    count, dtype = x.shape[-1], torch.promote_types(x.dtype, torch.float32)
    with full_precision(x):
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=dtype)
        mean = x.sum(dim=-1, keepdim=True, dtype=dtype) / count
        variance = (length * length / count - mean * mean).clamp(min=0)
        return torch.rsqrt(variance + epsilon).to(x.dtype)


def _split(matrix: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    weight, bias = matrix.to(dtype).split([matrix.shape[1] - 1, 1], dim=1)
    return weight, bias.squeeze(1)


@operation
def project_normalised(x: Tensor, matrix: Tensor, epsilon: float) -> Tensor:
    """A matrix on pixels that are each divided by their deviation. `epsilon` is added to the variance."""
    weight, bias = _split(matrix, x.dtype)
    # The result is narrower than `x`, and so cheaper to scale.
    return torch.addcmul(bias, project(x, weight), inverse_deviation(x, epsilon))


@operation
def add_gated(x: Tensor, source: Tensor, widen: Tensor, narrow: Tensor) -> Tensor:
    """`x + narrow(gelu(gate) * value)`, where gate and value are the halves of `widen(source)`.

    With gradients off, the result overwrites `x`.
    """
    # The two halves are made separately, so that each lies contiguous in memory.
    halves = list(zip(*(part.chunk(2) for part in _split(widen, source.dtype)), strict=True))
    narrowing = _split(narrow, source.dtype)

    def step(band: Tensor) -> Tensor:
        pair = [project(band, *half) for half in halves]
        if not torch.is_grad_enabled():
            return project(_gated(*pair), *narrowing)
        # The GELU is as wide as any map here, and quick to compute again for the gradient.
        return project(checkpoint(_gated, *pair, use_reentrant=False, preserve_rng_state=False), *narrowing)

    if len(parts := bands(source, len(widen))) == 1:
        return added(x, step(source))
    for band, part in zip(bands(x, len(widen)), parts, strict=True):
        band += step(part)
    return x


def _gated(gate: Tensor, value: Tensor) -> Tensor:
    return F.gelu(gate) * value
