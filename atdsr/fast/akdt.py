"""`AKDTBlock.forward`, with its chains of linear maps folded into single matrices.

The folding is done in every pass, so gradients reach the unfolded weights. A matrix here has its bias as
the last column.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.archs.parts import to_pixels, to_planes
from atdsr.fast import ops
from atdsr.fast.backends import is_eager_cpu
from atdsr.fast.keeping import of_weights
from atdsr.fast.tensors import LEAST_SQUARE, added, exact_product, full_precision, joined, widened


def forward(block: Any, x: Tensor) -> Tensor:
    if not is_eager_cpu(x):
        return _forward(block, x)
    with full_precision(x):  # a CPU's float32 kernels are quicker than its 16-bit library
        return _forward(block, widened(x)).to(block.attn.temperature.dtype)


def _forward(block: Any, x: Tensor) -> Tensor:
    x = to_pixels(x).contiguous()
    x = added(_attention(block.attn, block.norm1, x), x)
    return to_planes(_add_feed_forward(block.ffn, block.norm2, x))


def _weight(conv: Any) -> Tensor:
    return widened(conv.weight).flatten(1)


def _matrix(weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.pad(weight, (0, 1)) if bias is None else torch.cat([weight, bias[:, None]], dim=1)


def _after_norm(norm: Any, weight: Tensor, bias: Tensor | None) -> Tensor:
    """All of the norm but the division by each pixel's deviation, folded into the map that follows it."""
    scaled = weight * norm.body["weight"]
    if not norm.centred:
        return _matrix(scaled, bias)
    shift = (weight * norm.body["bias"]).sum(dim=1)
    return _matrix(scaled - scaled.mean(dim=1, keepdim=True), shift if bias is None else shift + bias)


def _source(estimator: Any, norm: Any, first: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """Narrow features, and the matrix that widens them to `estimator(first(norm(x)))`. Either may be None."""
    if estimator is None:
        return x * ops.inverse_deviation(x, norm.eps), _after_norm(norm, _weight(first), first.bias)
    narrowing, kernels, dilations, widen = _folded(estimator, norm, first)
    return ops.convolve_dilated(ops.project_normalised(x, narrowing, norm.eps), kernels, dilations), widen


@of_weights
def _folded(estimator: Any, norm: Any, first: Any) -> tuple[Tensor, list[Tensor], list[Any], Tensor]:
    paths = estimator.paths()
    with full_precision(estimator.out_conv.weight):
        entry, bias = joined([_weight(path.input_conv) for path in paths], dim=0), None
        if first is not None:
            entry, bias = entry @ _weight(first), None if first.bias is None else entry @ widened(first.bias)
        parts = zip(_weight(estimator.out_conv).chunk(len(paths), dim=1), paths, strict=True)
        exits = [part @ _weight(path.output_conv) for part, path in parts]
        widen = torch.cat([*exits, estimator.out_conv.bias[:, None]], dim=1)
    kernels = [
        path.shares().view(-1, 1, 1, 1, 1) * widened(torch.stack([conv.weight for conv in path.conv_layers]))
        for path in paths
    ]
    return _after_norm(norm, entry, bias), kernels, [path.dilations for path in paths], widen


def _attention(attn: Any, norm: Any, x: Tensor) -> Tensor:
    """Queries, keys and values are affine in a few channels, so none of them is ever computed.

    The second moments of those channels give every score, and attention followed by the output
    projection is then one small matrix for each image.
    """
    source, maps = _source(attn.ldr_qkv, norm, None, x) if attn.guided else _source(None, norm, attn.qkv, x)
    with full_precision(x):
        qk, v = maps.split([2 * x.shape[-1], x.shape[-1]])
        moments = exact_product(qk, _SecondMoments.apply(source))
        scales = (moments * qk).sum(dim=-1, keepdim=True).clamp(min=LEAST_SQUARE).rsqrt()
        q_moments = (moments * scales).unflatten(1, (2, attn.heads, -1))[:, 0]
        k = (qk * scales).unflatten(1, (2, attn.heads, -1))[:, 1]
        weights = (exact_product(q_moments, k.mT) * attn.temperature).softmax(dim=-1)
        mixed = _weight(attn.project_out) @ (weights @ v.unflatten(0, (attn.heads, -1))).flatten(1, 2)
    weight, bias = mixed.to(source.dtype).split([source.shape[-1], 1], dim=2)
    own = attn.project_out.bias
    return ops.project(
        source, weight, bias.squeeze(2) if own is None else bias.squeeze(2) + own.to(bias.dtype)
    )


class _SecondMoments(torch.autograd.Function):
    """For each image, the mean over pixels of the outer product of [source, 1] with itself.

    Autograd would make a map for each of the source's three uses, and add them up.
    """

    @staticmethod
    def forward(ctx: Any, source: Tensor) -> Tensor:
        ctx.save_for_backward(source)
        source, count = widened(source), source.shape[1] * source.shape[2]
        means = source.flatten(1, 2).mean(dim=1, keepdim=True)
        products = ops.own_products(source) / count
        return torch.cat([torch.cat([products, means.mT], dim=2), F.pad(means, (0, 1), value=1.0)], dim=1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (source,) = ctx.saved_tensors
        matrices = (grad + grad.mT)[:, :-1] / (source.shape[1] * source.shape[2])
        with full_precision(source):
            return ops.project(widened(source), matrices[..., :-1], matrices[..., -1]).to(source.dtype)


def _add_feed_forward(ffn: Any, norm: Any, x: Tensor) -> Tensor:
    """Adds to `x`, which it may overwrite."""
    (source, widen), out = _source(ffn.ldr, norm, ffn.project_in, x), ffn.project_out
    narrow = _matrix(_weight(out), out.bias)
    if ffn.gate:
        return ops.add_gated(x, source, widen, narrow)
    hidden = F.gelu(ops.project(source, *ops.weight_and_bias(widen, source.dtype)))
    return added(x, ops.project(hidden, *ops.weight_and_bias(narrow, source.dtype)))
