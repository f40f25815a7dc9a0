"""AKDT's block, on batch x channels x height x width maps. Equation numbers are the paper's."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from atdsr.archs.base import Layer
from atdsr.archs.config import AKDTConfig
from atdsr.archs.parts import to_pixels, to_planes


class ChannelNorm(nn.Module):
    """A layer norm. Unless `centred`, it divides by the deviation about the mean, and leaves the mean in."""

    def __init__(self, dim: int, centred: bool) -> None:
        super().__init__()
        self.centred, self.eps = centred, 1e-5
        self.body = nn.ParameterDict({"weight": torch.ones(dim)})
        if centred:
            self.body["bias"] = torch.zeros(dim)

    def forward(self, x: Tensor) -> Tensor:
        x = to_pixels(x)
        gain = self.body["weight"] * torch.rsqrt(x.var(dim=-1, keepdim=True, correction=0) + self.eps)
        if self.centred:
            return to_planes((x - x.mean(dim=-1, keepdim=True)) * gain + self.body["bias"])
        return to_planes(x * gain)


class LearnableDilation(nn.Module):
    """LDR, Eq. 1. The released network sums the dilated convolutions where the paper concatenates them."""

    def __init__(self, inputs: int, inner: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.dilations = dilations
        self.input_conv = nn.Conv2d(inputs, inner, 1, bias=False)
        self.conv_layers = nn.ModuleList(
            nn.Conv2d(inner, inner, 3, padding=rate, dilation=rate, bias=False) for rate in dilations
        )
        self.combine_weights = nn.Parameter(torch.randn(len(dilations)))
        self.output_conv = nn.Conv2d(inner, inner, 1, bias=False)

    def shares(self) -> Tensor:
        return self.combine_weights.softmax(dim=0)

    def forward(self, x: Tensor) -> Tensor:
        x = self.input_conv(x)
        first, *others = (
            share * conv(x) for share, conv in zip(self.shares(), self.conv_layers, strict=True)
        )
        return self.output_conv(sum(others, first))


class NoiseEstimator(nn.Module):
    """NE: a local and a global LDR, side by side."""

    def __init__(self, config: AKDTConfig, dim: int, inputs: int, outputs: int) -> None:
        super().__init__()
        inner = int(dim * config.inner_ratio)
        local, wide = config.local_dilations, config.global_dilations
        self.noise_est_local = LearnableDilation(inputs, inner, local) if local else None
        self.noise_est_global = LearnableDilation(inputs, inner, wide) if wide else None
        self.out_conv = nn.Conv2d(inner * len(self.paths()), outputs, 1)

    def paths(self) -> list[LearnableDilation]:
        return [path for path in (self.noise_est_local, self.noise_est_global) if path is not None]

    def forward(self, x: Tensor) -> Tensor:
        return self.out_conv(torch.cat([path(x) for path in self.paths()], dim=1))


class ChannelAttention(nn.Module):
    """Noise-guided attention (NG-MSA), across channels."""

    def __init__(self, config: AKDTConfig, dim: int, heads: int) -> None:
        super().__init__()
        self.heads, self.guided = heads, config.attention == "noise_guided"
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        if self.guided:
            self.ldr_qkv = NoiseEstimator(config, dim, dim, 3 * dim)
        else:
            self.qkv = nn.Conv2d(dim, 3 * dim, 1, bias=config.bias)
        self.project_out = nn.Conv2d(dim, dim, 1, bias=config.bias)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.ldr_qkv(x) if self.guided else self.qkv(x)
        q, k, v = rearrange(qkv, "b (three h c) y x -> three b h c (y x)", three=3, h=self.heads)
        scores = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT * self.temperature
        return self.project_out((scores.softmax(dim=-1) @ v).reshape(x.shape))  # Eq. 6


class FeedForward(nn.Module):
    """The noise-guided feed-forward network (NG-FFN)."""

    def __init__(self, config: AKDTConfig, dim: int) -> None:
        super().__init__()
        self.gate = config.gate
        hidden = int(dim * config.ffn_expansion_factor)
        self.project_in = nn.Conv2d(dim, 2 * hidden, 1, bias=config.bias)
        guided = config.ffn == "noise_guided"
        self.ldr = NoiseEstimator(config, dim, 2 * hidden, 2 * hidden) if guided else None
        self.act = nn.GELU()
        self.project_out = nn.Conv2d(hidden if config.gate else 2 * hidden, dim, 1, bias=config.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.project_in(x)
        if self.ldr is not None:
            x = self.ldr(x)
        if not self.gate:
            return self.project_out(self.act(x))
        gate, value = x.chunk(2, dim=1)
        return self.project_out(self.act(gate) * value)  # Eq. 7, whose last term the release leaves out


class AKDTBlock(Layer):
    def __init__(self, config: AKDTConfig, dim: int, heads: int) -> None:
        super().__init__()
        self.config, centred = config, config.LayerNorm_type == "WithBias"
        self.norm1 = ChannelNorm(dim, centred)
        self.attn = ChannelAttention(config, dim, heads)
        self.norm2 = ChannelNorm(dim, centred)
        self.ffn = FeedForward(config, dim)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.norm1(x))
        return x + self.ffn(self.norm2(x))
