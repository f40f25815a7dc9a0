"""The named operations, each with its one PyTorch body. A back end may have a kernel for any of them.

Maps are batch x height x width x channels. A `matrix` has its bias as the last column.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from atdsr.fast.backends import is_eager_cpu, is_exporting, operation
from atdsr.fast.tensors import (
    Variance,
    added,
    bands,
    convolve,
    exact_product,
    full_precision,
    joined,
    widened,
)

# CUDA's fused kernels take head sizes that are multiples of 8, and at most this many groups a launch.
_HEAD_MULTIPLE = 8
_MOST_GROUPS = 65_535
_UNPLANNED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_LEAST_RUN = 512
# A score that is left out stays finite, so that a softmax of nothing else does too.
LEFT_OUT = -1e20
# What equals a floor is dropped, but a zero query must still reach a threshold of zero.
JUST_BELOW = 1e-30


@operation
def project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A matrix on every pixel. With three axes, `weight` has one for each image, or one that serves all."""
    if weight.ndim == 2:
        return F.linear(x, weight, bias)
    if weight.shape[0] == 1:
        return F.linear(x, weight.squeeze(0), None if bias is None else bias.squeeze(0))
    pixels = x.flatten(1, 2)
    out = pixels @ weight.mT if bias is None else torch.baddbmm(bias[:, None], pixels, weight.mT)
    return out.unflatten(1, x.shape[1:3])


@operation
def own_products(x: Tensor) -> Tensor:
    """For each image, the sum over its pixels of their outer products with themselves."""
    return x.flatten(1, 2).mT @ x.flatten(1, 2)


@operation
def attend(
    qkv: Tensor, tables: Sequence[Tensor], places: Tensor, scale: Tensor | float, biases: Sequence[Tensor]
) -> Tensor:
    """Attention within the groups of a `Grouping`, from pixels x 3 x heads x size to pixels x heads x size.

    `biases` has a heads x keys x queries tensor for each table, or none.
    """
    order = joined([members.flatten() for members in tables], dim=0)
    grouped = _reordered(qkv, order, places)
    parts = grouped.split([members.numel() for members in tables]) if len(tables) > 1 else [grouped]
    # An image one window high has no whole shifted windows. An exported graph needs every table.
    results = [
        _attend_fused(part.unflatten(0, members.shape), scale, bias)
        for part, members, bias in zip_longest(parts, tables, biases)
        if is_exporting() or members.shape[0] > 0
    ]
    return _reordered(joined(results, dim=0), places, order).unflatten(1, qkv.shape[2:])


def _reordered(rows: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    """`rows[sources]`. If that takes each row once, `targets` is where each goes."""
    if torch.compiler.is_compiling() or not rows.requires_grad or len(sources) != len(targets):
        return rows.index_select(0, sources)
    # This way round the gradient is a lookup too, where the other fills a map with zeros and adds to it.
    return rows.new_empty(rows.shape).index_copy_(0, targets, rows)


def _aligned(x: Tensor) -> Tensor:
    spare = -x.shape[-1] % _HEAD_MULTIPLE
    return F.pad(x, (0, spare)) if x.is_cuda and spare else x


def _first(x: Tensor, channels: int) -> Tensor:
    return x if x.shape[-1] == channels else x[..., :channels]


def _attend_fused(qkv: Tensor, scale: Tensor | float, bias: Tensor | None) -> Tensor:
    head_size, qkv = qkv.shape[-1], _aligned(qkv)
    mask = None if bias is None else bias.mT.to(qkv.dtype).contiguous()[None]
    results = []
    for part in qkv.split(_MOST_GROUPS) if qkv.is_cuda and len(qkv) > _MOST_GROUPS else [qkv]:
        q, k, v = (tensor.transpose(1, 2) for tensor in part.unbind(2))
        if isinstance(scale, Tensor):
            results.append(_fused_attention(q * scale, k, v, mask, 1.0))
        else:
            results.append(_fused_attention(q, k, v, mask, scale))
    return _first(joined(results, dim=0), head_size).flatten(2).flatten(0, 1)


def _fused_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """From groups x heads x length x size, to groups x length x heads x size."""
    # cuDNN's attention makes a plan for each new shape, and pictures come in all shapes.
    with sdpa_kernel(_UNPLANNED) if q.is_cuda and not torch.is_grad_enabled() else nullcontext():
        result = F.scaled_dot_product_attention(q, k, v, mask, scale=scale).transpose(1, 2)
    if is_exporting():
        # The exporter swaps in an attention with other strides, which a view would not survive.
        return result.clone(memory_format=torch.contiguous_format)
    return result


@operation
def read_tokens(
    queries: Tensor, keys: Tensor, values: Tensor, with_best: bool, with_weights: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each pixel's softmax-weighted value and, on request, its best token and its weights.

    Keys and values are batch x tokens x channels, with a batch of one serving all images.
    """
    is_fused = queries.is_cuda and not with_weights and not torch.compiler.is_compiling()
    if is_fused:
        output = read_fused(queries, keys, values)
        if not with_best:
            return output, None, None
    logits = _compare(queries, keys)
    best = logits.detach().max(dim=-1).indices if with_best else None
    if is_fused:
        return output, best, None
    weights = logits.softmax(dim=-1)
    return project(weights.to(values.dtype), values.mT, None), best, weights if with_weights else None


def _compare(queries: Tensor, keys: Tensor) -> Tensor:
    if queries.is_cuda:
        return exact_product(queries.flatten(1, 2), keys.mT).unflatten(1, queries.shape[1:3])
    with full_precision(queries):
        return project(queries, keys, None)


@operation
def read_fused(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The values that `read_tokens` gives, with no weights stored."""
    # The backward pass shares out heads and tokens but not pixels, so runs of pixels pose as heads.
    batch, count = len(queries), queries.shape[1] * queries.shape[2]
    runs = math.gcd(count, 1 << (count // (2 * _LEAST_RUN)).bit_length()) if torch.is_grad_enabled() else 1
    q, k, v = (_aligned(own.to(values.dtype)) for own in (queries, keys, values))
    k, v = (own[:, None].expand(batch, runs, -1, -1) for own in (k, v))
    # The kernels interleave their heads' results, so a run takes every so many pixels.
    result = _fused_attention(q.reshape(batch, count // runs, runs, -1).transpose(1, 2), k, v, None, 1.0)
    return _first(result, values.shape[-1]).reshape(*queries.shape[:3], -1)


@operation
def pool_similar(
    queries: Tensor, keys: Tensor, sharpness: Tensor, threshold: float, x: Tensor
) -> tuple[Tensor, Tensor]:
    """For each token, the mean of `x` under a softmax over the pixels that reach it, and whether any does.

    A pixel reaches a token if its query times the key is at least `threshold`.
    """
    scores = exact_product(keys * sharpness, queries.flatten(1, 2).mT)
    # Autograd need not know: a shift changes no softmax, and what has no weight gets no gradient.
    unseen = scores.detach().sub_(threshold * sharpness.detach()) if threshold else scores.detach()
    is_reached = torch.threshold_(unseen, -JUST_BELOW, LEFT_OUT).amax(dim=-1, keepdim=True) > LEFT_OUT / 2
    return _soft_means(scores, x), is_reached


@operation
def pool_weighted(weights: Tensor, gain: Tensor, bias: Tensor, epsilon: float, x: Tensor) -> Tensor:
    """For each token, the mean of `x` under a softmax over pixels of the instance norm of its weights."""
    with full_precision(weights):
        scores = F.group_norm(
            weights.flatten(1, 2).mT.contiguous(), len(gain), widened(gain), widened(bias), epsilon
        )
    return _soft_means(scores, x)


def _soft_means(scores: Tensor, x: Tensor) -> Tensor:
    with full_precision(x):
        return scores.softmax(dim=-1) @ widened(x).flatten(1, 2)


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
    with full_precision(x):
        if x.dtype != torch.float16 and not is_eager_cpu(x):
            return torch.rsqrt(Variance.apply(x)[0] + epsilon)
        # `var` overflows float16, and is many times slower than this on a CPU.
        centred = widened(x - x.mean(dim=-1, keepdim=True))
        variance = torch.linalg.vector_norm(centred, dim=-1, keepdim=True).square() / x.shape[-1]
        return torch.rsqrt(variance + epsilon).to(x.dtype)


def weight_and_bias(matrix: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    weight, bias = matrix.to(dtype).split([matrix.shape[1] - 1, 1], dim=1)
    return weight, bias.squeeze(1).contiguous()  # or it is added in a pass of its own


@operation
def project_normalised(x: Tensor, matrix: Tensor, epsilon: float) -> Tensor:
    """A matrix on pixels that are each divided by their deviation. `epsilon` is added to the variance."""
    weight, bias = weight_and_bias(matrix, x.dtype)
    # The result is narrower than `x`, and so cheaper to scale.
    return torch.addcmul(bias, project(x, weight, None), inverse_deviation(x, epsilon))


@operation
def add_gated(x: Tensor, source: Tensor, widen: Tensor, narrow: Tensor) -> Tensor:
    """`x + narrow(gelu(gate) * value)`, where gate and value are the halves of `widen(source)`.

    With gradients off, the result overwrites `x`.
    """
    # The two halves are made separately, so that each lies contiguous in memory.
    halves = list(zip(*(part.chunk(2) for part in weight_and_bias(widen, source.dtype)), strict=True))
    narrowing = weight_and_bias(narrow, source.dtype)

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
