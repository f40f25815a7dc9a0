"""ATD's layer, and the block of layers that hand one dictionary along. ATD and ATD-U share them.

Maps are batch x height x width x channels, and a dictionary is batch x tokens x channels, where a batch of
one serves all images. Equation numbers are those of the paper of edition `original`.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from atdsr.archs.base import Layer, run
from atdsr.archs.config import BlockConfig
from atdsr.archs.parts import Named, linear, to_pixels, to_planes

_INITIAL_LOG_TEMPERATURE = math.log(0.1)


def attention(qkv: Tensor, heads: int, scale: Tensor | float, bias: Tensor | None = None) -> Tensor:
    """Eq. 2 within each group of a batch x groups x pixels x channels tensor."""
    q, k, v = qkv.unflatten(3, (3, heads, -1)).permute(3, 0, 1, 4, 2, 5)
    scores = (q * scale) @ k.mT
    weights = (scores if bias is None else scores + bias).softmax(dim=-1)
    return (weights.to(v.dtype) @ v).transpose(2, 3).flatten(3)


def relative_position_index(window: int, device: torch.device | None = None) -> Tensor:
    """The bias table's row for each query and key of a window."""
    side = torch.arange(window, device=device)
    offsets = side[:, None] - side + window - 1
    index = offsets[:, :, None, None] * (2 * window - 1) + offsets
    return rearrange(index, "qr kr qc kc -> (qr qc) (kr kc)").contiguous()


class WindowAttention(nn.Module):
    """Swin's."""

    def __init__(self, config: BlockConfig, shifted: bool) -> None:
        super().__init__()
        self.heads, self.window, self.shift = config.heads, config.window, shifted * config.window // 2
        self.scale = (config.dim // config.heads) ** -0.5
        table = torch.empty((2 * config.window - 1) ** 2, config.heads)
        self.relative_position_bias_table = nn.Parameter(nn.init.trunc_normal_(table, std=0.02))
        self.proj = linear(config.dim, config.dim, config.proj_bias)

    def forward(self, qkv: Tensor) -> Tensor:
        window, shift = self.window, self.shift
        index = relative_position_index(window, qkv.device)
        bias = F.embedding(index, self.relative_position_bias_table).permute(2, 0, 1).contiguous()
        if shift:
            qkv, bias = qkv.roll((-shift, -shift), (1, 2)), bias + self.seam_mask(qkv)
        out = attention(self.windows(qkv), self.heads, self.scale, bias)
        out = out.unflatten(2, (window, window)).unflatten(1, (qkv.shape[1] // window, -1))
        out = out.transpose(2, 3).reshape(*qkv.shape[:3], -1)
        return self.proj(out.roll((shift, shift), (1, 2)) if shift else out)

    def windows(self, x: Tensor) -> Tensor:
        """batch x windows x pixels x channels"""
        x = x.unflatten(2, (-1, self.window)).unflatten(1, (-1, self.window))
        return x.transpose(2, 3).flatten(3, 4).flatten(1, 2)

    def seam_mask(self, x: Tensor) -> Tensor:
        """-100 between pixels that the roll brings together from opposite sides of the image."""
        rows, columns = (torch.arange(size, device=x.device) >= size - self.shift for size in x.shape[1:3])
        side = self.windows((2 * rows[:, None] + columns)[None, :, :, None])[0]
        return (side != side.mT)[:, None].to(x.dtype) * -100


class Reading(NamedTuple):
    """What the pixels took from the dictionary. The last two are batch x height x width x tokens."""

    output: Tensor
    similarity: Tensor
    weights: Tensor


class DictionaryAttention(nn.Module):
    """Token dictionary cross-attention (TDCA)."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.edition, self.tokens = config.edition, config.tokens
        self.wq = linear(config.dim, config.similarity_dim, config.qkv_bias)
        self.wk = linear(config.dim, config.similarity_dim, config.qkv_bias)
        self.wv = linear(config.dim, config.dim, config.qkv_bias)
        if config.edition == "original":
            self.log_tau = nn.Parameter(torch.full((1,), _INITIAL_LOG_TEMPERATURE))
            self.proj = linear(config.dim, config.dim, config.proj_bias)
        elif config.edition == "cvpr":
            self.scale = nn.Parameter(torch.full((config.tokens,), 0.5))
        else:
            self.scale = nn.Parameter(torch.ones(1))

    def sharpness(self) -> Tensor:
        """One over Eq. 4's tau."""
        if self.edition == "original":
            return torch.exp(-self.log_tau)
        return 1 + self.scale.clamp(0, 1 if self.edition == "cvpr" else 3) * math.log(self.tokens)

    def forward(self, x: Tensor, dictionary: Tensor) -> Reading:
        queries, keys, values = self.wq(x.flatten(1, 2)), self.wk(dictionary), self.wv(dictionary)  # Eq. 3
        similarity = F.normalize(queries, dim=-1) @ F.normalize(keys, dim=-1).mT
        weights = (similarity * self.sharpness()).softmax(dim=-1)
        output = weights @ values  # Eq. 4
        if self.edition == "original":
            output = self.proj(output)
        return Reading(*(tensor.unflatten(1, x.shape[1:3]) for tensor in (output, similarity, weights)))


class CategoryAttention(nn.Module):
    """Attention among the pixels that chose the same token (`cvpr`, `tpami`)."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.heads, self.category_size = config.heads, config.category_size
        self.head_size = config.dim // config.heads
        learned = config.edition == "cvpr"
        self.logit_scale = nn.Parameter(torch.full((1, 1), math.log(10))) if learned else None
        self.proj = linear(config.dim, config.dim, config.qkv_bias)

    def scale(self) -> Tensor | float:
        if self.logit_scale is None:
            return self.head_size**-0.5
        return self.logit_scale.reshape(()).clamp(max=math.log(100)).exp()

    def forward(self, qkv: Tensor, category: Tensor) -> Tensor:
        count = qkv.shape[1] * qkv.shape[2]
        size = min(count, self.category_size)
        position = torch.arange((count + size - 1) // size * size, device=qkv.device)
        # Keys that never tie make the sort stable. The last group is filled with its own mirror image.
        order = (category.flatten(1) * count + position[:count]).argsort(dim=1)
        members = order[:, torch.minimum(position, 2 * count - 1 - position)]
        groups = _rows(qkv.flatten(1, 2), members).unflatten(1, (-1, size))
        out = attention(groups, self.heads, self.scale()).flatten(1, 2)
        return self.proj(_rows(out, order.argsort(dim=1))).unflatten(1, qkv.shape[1:3])


def _rows(x: Tensor, numbers: Tensor) -> Tensor:
    return x.gather(1, numbers[..., None].expand(-1, -1, x.shape[2]))


class ConvFFN(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        width, size = config.hidden_dim + config.category_dim, config.kernel_size
        depthwise = nn.Conv2d(width, width, size, padding=size // 2, groups=width, bias=config.ffn_bias)
        self.fc1 = linear(config.dim, config.hidden_dim, config.ffn_bias)
        self.act = nn.GELU()
        self.dwconv = Named(depthwise_conv=nn.Sequential(depthwise, nn.GELU()))
        self.fc2 = linear(width, config.dim, config.ffn_bias)

    def forward(self, x: Tensor, category_features: Tensor | None = None) -> Tensor:
        hidden = self.act(self.fc1(x))
        if category_features is not None:
            hidden = torch.cat([hidden, category_features], dim=-1)
        return self.fc2(hidden + to_pixels(self.dwconv(to_planes(hidden))))


class ATDLayer(Layer):
    """Layer `number` of a block, counted from 0."""

    def __init__(self, config: BlockConfig, number: int) -> None:
        super().__init__()
        self.config, self.number = config, number
        self.norm1 = nn.LayerNorm(config.dim)
        self.wqkv = linear(config.dim, 3 * config.dim, config.qkv_bias)
        self.attn_win = WindowAttention(config, shifted=number % 2 == 1)
        self.attn_atd = None if config.dictionary == "none" else DictionaryAttention(config)
        self.attn_aca = CategoryAttention(config) if config.category_size else None
        self.fc_td = (
            linear(config.dim, config.category_dim, config.proj_bias) if config.category_dim else None
        )
        self.norm2 = nn.LayerNorm(config.dim)
        self.convffn = ConvFFN(config)
        self.td = _new_dictionary(config) if config.dictionary == "per_layer" else None
        adapts = config.dictionary == "adaptive" and config.edition != "tpami"
        self.refines = adapts and number < config.depth - 1
        if self.refines and config.edition == "original":
            self.log_sigma = nn.Parameter(torch.full((1,), _INITIAL_LOG_TEMPERATURE))
        elif self.refines:
            self.norm3 = nn.InstanceNorm1d(config.tokens, affine=True)
            self.sigma = nn.Parameter(torch.zeros(config.tokens, 1))

    def forward(self, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor]:
        if self.td is not None:
            dictionary = self.td[None].clone()
        y = self.norm1(x)
        qkv = self.wqkv(y)
        x = x + self.attn_win(qkv)
        category_features = None
        if self.attn_atd is not None:
            reading = self.attn_atd(y, dictionary)
            x = x + reading.output
        if self.attn_aca is not None:
            category = reading.weights.argmax(dim=-1)
            x = x + self.attn_aca(qkv, category)
        if self.fc_td is not None:
            category_features = F.embedding(category, self.fc_td(dictionary[0]))
        x = x + self.convffn(self.norm2(x), category_features)
        return x, self.refine(dictionary, x, reading) if self.refines else dictionary

    def refine(self, dictionary: Tensor, x: Tensor, reading: Reading) -> Tensor:
        """The next layer's dictionary: each token becomes a soft mean of the pixels that resemble it."""
        pixels = x.flatten(1, 2)
        if self.config.edition == "cvpr":
            means = self.norm3(reading.weights.flatten(1, 2).mT).softmax(dim=-1) @ pixels
            keep = self.sigma.sigmoid()
            return keep * dictionary + (1 - keep) * means
        similarity = reading.similarity.flatten(1, 2).mT
        reached = similarity >= self.config.threshold  # Eq. 6
        logits = similarity / self.log_sigma.exp()
        means = logits.masked_fill(~reached, torch.finfo(logits.dtype).min).softmax(dim=-1) @ pixels  # Eq. 5
        return torch.where(reached.any(dim=-1, keepdim=True), means, dictionary)


class ATDBlock(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.ModuleList(ATDLayer(config, number) for number in range(config.depth))
        self.td = _new_dictionary(config) if config.dictionary == "adaptive" else None

    def forward(self, x: Tensor) -> Tensor:
        # A copy, since without gradients PyTorch's operation counter fails on a view of a weight.
        dictionary = x.new_zeros(1, 0, x.shape[-1]) if self.td is None else self.td[None].clone()
        for layer in self.layers:
            x, dictionary = run(layer, x, dictionary, recompute=self.config.use_checkpoint)
        return x


def _new_dictionary(config: BlockConfig) -> nn.Parameter:
    return nn.Parameter(torch.randn(config.tokens, config.dim))
