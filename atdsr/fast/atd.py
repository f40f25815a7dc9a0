"""`ATDLayer.forward`, without the copies, masks and stored scores."""

import math
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast import ops
from atdsr.fast.groups import Grouping, by_category, by_window, window_biases
from atdsr.fast.tensors import added, bands, project, widened

_LOG2_E = math.log2(math.e)
# Finite, since an infinite score would make the temperature's gradient NaN.
_LEFT_OUT = -1e20


def forward(layer: Any, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor]:
    if layer.td is not None:
        dictionary = layer.td[None]
    x, reading = _attend(layer, x.contiguous(), dictionary)
    ffn, category_features = layer.convffn, None
    if layer.fc_td is not None:
        category_features = F.embedding(reading["category"], layer.fc_td(dictionary.squeeze(0)))
    conv = ffn.dwconv["depthwise_conv"][0]
    hidden = ops.add_depthwise(_linear(ffn.fc1, layer.norm2(x)), category_features, conv.weight, conv.bias)
    x = added(x, _linear(ffn.fc2, hidden))
    if not layer.refines:
        return x, dictionary
    if layer.config.edition == "original":
        return x, _refine_by_threshold(layer, dictionary, x, reading["queries"], reading["keys"])
    return x, _refine_by_momentum(layer, dictionary, x, reading["weights"])


def _linear(module: Any, x: Tensor) -> Tensor:
    return project(x, module.weight, module.bias)


def _attend(layer: Any, x: Tensor, dictionary: Tensor) -> tuple[Tensor, dict[str, Any]]:
    """The three attentions, and what the rest of the layer needs to know of the dictionary's."""
    y, window = layer.norm1(x), layer.attn_win
    qkv = _linear(layer.wqkv, y)
    biases = window_biases(window.relative_position_bias_table, window.window, window.shift > 0)
    x = x + _in_groups(window, qkv, by_window(x, window.window, window.shift > 0), window.scale, biases)
    if (tokens := layer.attn_atd) is None:
        return x, {}
    queries = F.normalize(widened(_linear(tokens.wq, y)), dim=-1)
    keys, values = F.normalize(widened(tokens.wk(dictionary)), dim=-1), tokens.wv(dictionary)
    if tokens.edition == "original":
        # Each pixel's weights sum to one, so the tokens can be projected in place of the pixels.
        values = tokens.proj(values)
    wanted = layer.attn_aca is not None, layer.refines and tokens.edition == "cvpr"
    output, category, weights = ops.read_tokens(queries, keys * tokens.sharpness()[:, None], values, *wanted)
    x = added(x, output)
    if (own := layer.attn_aca) is not None:
        assert category is not None
        x = added(x, _in_groups(own, qkv, by_category(category, own.category_size), own.scale(), []))
    return x, {"queries": queries, "keys": keys, "category": category, "weights": weights}


def _in_groups(
    module: Any, qkv: Tensor, groups: Grouping, scale: Tensor | float, biases: list[Tensor]
) -> Tensor:
    rows = qkv.flatten(0, 2).unflatten(1, (3, module.heads, -1))
    return _linear(module.proj, ops.attend(rows, *groups, scale, biases).reshape(*qkv.shape[:3], -1))


def _refine_by_threshold(layer: Any, dictionary: Tensor, x: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
    sharpness = (_LOG2_E / widened(layer.log_sigma).exp()).expand(x.shape[0], keys.shape[1])
    # What equals the floor is dropped, but a zero query must still reach a threshold of zero.
    means, peak = ops.pool_pixels(queries, keys, sharpness, layer.config.threshold - 1e-30, _LEFT_OUT, x)
    return torch.where(peak > _LEFT_OUT / 2, means.to(dictionary.dtype), dictionary)


def _refine_by_momentum(layer: Any, dictionary: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    mean, norm = weights.mean(dim=(1, 2), keepdim=True), layer.norm3
    squares = ((band - mean).square().sum(dim=(1, 2)) for band in bands(weights, mean.shape[-1]))
    variance = reduce(torch.add, squares) / (x.shape[1] * x.shape[2])
    # A softmax over pixels ignores the norm's shifts. Its bias stays in the graph for distributed training.
    gain = torch.add(norm.weight * torch.rsqrt(variance + norm.eps), norm.bias, alpha=0)
    means, _ = ops.pool_pixels(weights, None, gain * _LOG2_E, -math.inf, _LEFT_OUT, x)
    return torch.lerp(means.to(dictionary.dtype), dictionary, layer.sigma.sigmoid())
