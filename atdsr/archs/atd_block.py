"""ATD's layer, and the block of layers that hand one dictionary along. ATD and ATD-U share them."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.attention import CategoryAttention, WindowAttention
from atdsr.archs.base import Layer
from atdsr.archs.config import BlockConfig
from atdsr.archs.depthwise import DepthwiseConv
from atdsr.archs.dictionary import (
    INITIAL_LOG_TEMPERATURE,
    DictionaryAttention,
    Reading,
    refine_by_momentum,
    refine_by_threshold,
)
from atdsr.archs.groups import Grouping, by_window
from atdsr.archs.ops import Linear, Named, added, has_inference_kernels, joined


class ConvFFN(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        width = config.hidden_dim + config.category_dim
        depthwise = DepthwiseConv(width, config.kernel_size, bias=config.ffn_bias)
        self.fc1 = Linear(config.dim, config.hidden_dim, config.ffn_bias)
        self.dwconv = Named(depthwise_conv=nn.Sequential(depthwise, nn.GELU()))
        self.fc2 = Linear(width, config.dim, config.ffn_bias)

    def forward(self, x: Tensor, category_features: Tensor | None) -> Tensor:
        hidden, appended = self.fc1(x), [] if category_features is None else [category_features]
        # The kernel would pass by hooks, and pruning works through one.
        if has_inference_kernels(hidden) and not any(map(_is_hooked, self.dwconv.modules())):
            from atdsr.kernels.depthwise import add_depthwise

            conv = cast(DepthwiseConv, self.dwconv.get_submodule("depthwise_conv.0"))
            both = joined([hidden, *appended], -1)
            return self.fc2(add_depthwise(both, hidden.shape[-1], conv.weight, conv.bias))
        hidden = joined([F.gelu(hidden), *appended], -1)
        return self.fc2(added(self.dwconv(hidden), hidden))


def _is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks)


class ATDLayer(Layer):
    def __init__(self, config: BlockConfig, number: int) -> None:
        super().__init__()
        self.config = config
        self.norm1 = nn.LayerNorm(config.dim)
        self.wqkv = Linear(config.dim, 3 * config.dim, config.qkv_bias)
        self.attn_win = WindowAttention(config, shifted=number % 2 == 1)
        self.attn_atd = None if config.dictionary == "none" else DictionaryAttention(config)
        self.attn_aca = CategoryAttention(config) if config.category_size else None
        self.fc_td = (
            Linear(config.dim, config.category_dim, config.proj_bias) if config.category_dim else None
        )
        self.norm2 = nn.LayerNorm(config.dim)
        self.convffn = ConvFFN(config)
        self.td = _new_dictionary(config) if config.dictionary == "per_layer" else None
        adapts = config.dictionary == "adaptive" and config.edition != "tpami"
        self.refines = adapts and number < config.depth - 1
        if self.refines and config.edition == "original":
            self.log_sigma = nn.Parameter(torch.full((1,), INITIAL_LOG_TEMPERATURE))
        elif self.refines:
            self.norm3 = nn.InstanceNorm1d(config.tokens, affine=True)
            self.sigma = nn.Parameter(torch.zeros(config.tokens, 1))

    def forward(
        self, x: Tensor, dictionary: Tensor | None, windows: Grouping
    ) -> tuple[Tensor, Tensor | None]:
        if self.td is not None:
            dictionary = self.td[None]
        x, reading = self._attend(x, dictionary, windows)
        category_features = None
        if self.fc_td is not None:
            assert dictionary is not None and reading is not None and reading.category is not None
            category_features = F.embedding(reading.category, self.fc_td(dictionary[0]))
        x = added(x, self.convffn(self.norm2(x), category_features))
        if not self.refines:
            return x, dictionary
        assert dictionary is not None and reading is not None
        if self.config.edition == "original":
            return x, refine_by_threshold(dictionary, x, reading, self.log_sigma, self.config.threshold)
        return x, refine_by_momentum(dictionary, x, reading, self.norm3, self.sigma)

    def _attend(
        self, x: Tensor, dictionary: Tensor | None, windows: Grouping
    ) -> tuple[Tensor, Reading | None]:
        y = self.norm1(x)
        qkv = self.wqkv(y)
        x = x + self.attn_win(qkv, windows)
        if self.attn_atd is None:
            return x, None
        reading = self.attn_atd(y, dictionary, refining=self.refines)
        x = added(x, reading.output)
        if self.attn_aca is not None:
            x = added(x, self.attn_aca(qkv, reading.category))
        return x, reading


class ATDBlock(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.ModuleList(ATDLayer(config, number) for number in range(config.depth))
        self.td = _new_dictionary(config) if config.dictionary == "adaptive" else None

    def forward(self, x: Tensor) -> Tensor:
        config = self.config
        windows = [by_window(x, config.window, shifted) for shifted in (False, True)[: config.depth]]
        dictionary = None if self.td is None else self.td[None]
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, ATDLayer)
            x, dictionary = layer.run(config.use_checkpoint, x, dictionary, windows[number % 2])
        return x


def _new_dictionary(config: BlockConfig) -> nn.Parameter:
    return nn.Parameter(torch.randn(config.tokens, config.dim))
