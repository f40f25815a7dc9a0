"""`ATDLayer.forward`, without the copies, masks and stored scores."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast import ops
from atdsr.fast.groups import Grouping, by_category, by_window, window_biases
from atdsr.fast.tensors import LEAST_SQUARE, added, as_autocast, full_precision, widened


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
    return ops.project(x, module.weight, module.bias)


def _attend(layer: Any, x: Tensor, dictionary: Tensor) -> tuple[Tensor, dict[str, Any]]:
    """The three attentions, and what the rest of the layer needs to know of the dictionary's."""
    y, window = as_autocast(layer.norm1(x)), layer.attn_win
    qkv = _linear(layer.wqkv, y)
    biases = window_biases(window.relative_position_bias_table, window.window, window.shift > 0)
    change = _in_groups(window, qkv, by_window(x, window.window, window.shift > 0), window.scale, biases)
    if (tokens := layer.attn_atd) is None:
        return x + change, {}
    # The product of a query and a key is their cosine.
    queries, keys = _on_sphere(_linear(tokens.wq, y)), _on_sphere(tokens.wk(dictionary))
    keys, values = keys / keys.shape[-1], tokens.wv(dictionary)
    if tokens.edition == "original":
        # Each pixel's weights sum to one, so the tokens can be projected in place of the pixels.
        values = tokens.proj(values)
    wanted = layer.attn_aca is not None, layer.refines and tokens.edition == "cvpr"
    output, category, weights = ops.read_tokens(queries, keys * tokens.sharpness()[:, None], values, *wanted)
    change = added(change, output)
    if (own := layer.attn_aca) is not None:
        assert category is not None
        change = added(
            change, _in_groups(own, qkv, by_category(category, own.category_size), own.scale(), [])
        )
    x = added(change, x) if change.dtype == x.dtype else x + change
    return x, {"queries": queries, "keys": keys, "category": category, "weights": weights}


def _on_sphere(x: Tensor) -> Tensor:
    """Vectors whose squared length is their count of channels. On a GPU this is one kernel each way."""
    with full_precision(x):
        return F.rms_norm(widened(x), x.shape[-1:], eps=LEAST_SQUARE / x.shape[-1])


def _in_groups(
    module: Any, qkv: Tensor, groups: Grouping, scale: Tensor | float, biases: list[Tensor]
) -> Tensor:
    rows = qkv.flatten(0, 2).unflatten(1, (3, module.heads, -1))
    return _linear(module.proj, ops.attend(rows, *groups, scale, biases).reshape(*qkv.shape[:3], -1))


def _refine_by_threshold(layer: Any, dictionary: Tensor, x: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
    sharpness = torch.exp(-widened(layer.log_sigma))
    means, is_reached = ops.pool_similar(queries, keys, sharpness, layer.config.threshold, x)
    return torch.where(is_reached, means.to(dictionary.dtype), dictionary)


def _refine_by_momentum(layer: Any, dictionary: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    means = ops.pool_weighted(weights, layer.norm3.weight, layer.norm3.bias, layer.norm3.eps, x)
    return torch.lerp(means.to(dictionary.dtype), dictionary, layer.sigma.sigmoid())
