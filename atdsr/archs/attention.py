"""Self-attention within groups of pixels, as window and category attention both need it."""

import math
from collections.abc import Sequence
from itertools import zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.config import BlockConfig
from atdsr.archs.groups import Grouping, by_category, relative_offsets, window_shapes
from atdsr.archs.ops import Linear, has_kernels, is_eager_cpu, joined, widened

# CUDA's fused kernels take head sizes that are multiples of 8, and at most this many groups a launch.
_HEAD_MULTIPLE = 8
_MOST_GROUPS = 65_535


def attend(
    qkv: Tensor, grouping: Grouping, heads: int, scale: Tensor | float, biases: Sequence[Tensor] = ()
) -> Tensor:
    """Attention within each group. `biases` has a heads x keys x queries tensor for each table, or none."""
    rows = qkv.flatten(0, 2).unflatten(1, (3, heads, -1))
    # On a CPU, 16-bit maps take the float32 kernel too.
    wide = widened(rows) if is_eager_cpu(rows) else rows
    if has_kernels(wide):
        from atdsr.kernels.attention import GroupAttention

        result = GroupAttention.apply(wide, *grouping, scale, *map(widened, biases)).to(qkv.dtype)
    else:
        # An image one window high has no whole shifted windows. An exported graph needs every table.
        results = [
            _attend_fused(rows, members, scale, bias)
            for members, bias in zip_longest(grouping.members, biases)
            if torch.compiler.is_exporting() or members.shape[0] > 0
        ]
        result = joined(results, dim=0).index_select(0, grouping.places)
    return result.reshape(*qkv.shape[:3], -1)


def _attend_fused(rows: Tensor, members: Tensor, scale: Tensor | float, bias: Tensor | None) -> Tensor:
    head_size = rows.shape[-1]
    qkv = rows.index_select(0, members.flatten()).view(*members.shape, *rows.shape[1:])
    if rows.is_cuda and head_size % _HEAD_MULTIPLE:
        qkv = F.pad(qkv, (0, -head_size % _HEAD_MULTIPLE))
    mask = None if bias is None else bias.mT.to(qkv.dtype).contiguous()[None]
    results = []
    for part in qkv.split(_MOST_GROUPS) if rows.is_cuda else [qkv]:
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


class WindowAttention(nn.Module):
    def __init__(self, config: BlockConfig, shifted: bool) -> None:
        super().__init__()
        self.heads, self.window, self.shifted = config.heads, config.window, shifted
        self.scale = (config.dim // config.heads) ** -0.5
        table = torch.empty((2 * config.window - 1) ** 2, config.heads)
        self.relative_position_bias_table = nn.Parameter(nn.init.trunc_normal_(table, std=0.02))
        self.proj = Linear(config.dim, config.dim, config.proj_bias)

    def biases(self) -> list[Tensor]:
        window, table = self.window, self.relative_position_bias_table
        offsets = relative_offsets(window, table.device).T.flatten()
        # One axis at a time: unlike a two-dimensional lookup, its gradient is quick and repeatable.
        table = table.T.unflatten(1, (2 * window - 1, 2 * window - 1))
        bias = table.index_select(2, offsets).index_select(1, offsets)
        bias = bias.view(self.heads, window, window, window, window).transpose(2, 3)
        return [
            bias[:, :rows, :columns, :rows, :columns].reshape(self.heads, rows * columns, rows * columns)
            for rows, columns in window_shapes(window, self.shifted)
        ]

    def forward(self, qkv: Tensor, windows: Grouping) -> Tensor:
        return self.proj(attend(qkv, windows, self.heads, self.scale, self.biases()))


class CategoryAttention(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.heads, self.category_size = config.heads, config.category_size
        self.scale = (config.dim // config.heads) ** -0.5
        learned = config.edition == "cvpr"
        self.logit_scale = nn.Parameter(torch.full((1, 1), math.log(10))) if learned else None
        self.proj = Linear(config.dim, config.dim, config.qkv_bias)

    def forward(self, qkv: Tensor, category: Tensor) -> Tensor:
        scale = (
            self.scale if self.logit_scale is None else self.logit_scale[0, 0].clamp(max=math.log(100)).exp()
        )
        return self.proj(attend(qkv, by_category(category, self.category_size), self.heads, scale))
