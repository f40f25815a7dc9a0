"""AKDT's block: noise-guided attention across channels, then a noise-guided feed-forward network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.base import Layer
from atdsr.archs.config import AKDTConfig
from atdsr.archs.noise_estimator import Affine, ChannelNorm, NoiseEstimator
from atdsr.archs.ops import (
    Conv,
    added,
    bands,
    full_precision,
    has_kernels,
    project,
    project_each,
    recomputed,
    summed_products,
    widened,
)

# The square of the floor that normalising a vector puts under its length.
_LEAST_SQUARE = 1e-24


class ChannelAttention(nn.Module):
    """Queries, keys and values are affine in a few channels, so none of them is ever computed.

    The second moments of those channels give every score, and attention followed by the output
    projection is then one small matrix for each image.
    """

    def __init__(self, config: AKDTConfig, dim: int, heads: int) -> None:
        super().__init__()
        self.heads, self.guided = heads, config.attention == "noise_guided"
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        if self.guided:
            self.ldr_qkv = NoiseEstimator(config, dim, dim, 3 * dim)
        else:
            self.qkv = Conv(dim, 3 * dim, 1, bias=config.bias)
        self.project_out = Conv(dim, dim, 1, bias=config.bias)

    def forward(self, x: Tensor, norm: ChannelNorm) -> Tensor:
        if self.guided:
            source, to_qkv = self.ldr_qkv(x, norm)
        else:
            source, to_qkv = x * norm(x), norm.fold_into(Affine.of(self.qkv))
        with full_precision(x):
            maps = to_qkv.matrix()
            q, k, v = maps.unflatten(0, (3, self.heads, -1))
            moments = maps[: 2 * x.shape[-1]] @ _second_moments(source)
            q_moments, k_moments = moments.unflatten(1, (2, self.heads, -1)).unbind(1)
            q_scale = (q_moments * q).sum(dim=-1, keepdim=True).clamp(min=_LEAST_SQUARE).rsqrt()
            k_scale = (k_moments * k).sum(dim=-1, keepdim=True).clamp(min=_LEAST_SQUARE).rsqrt()
            cosines = (q_moments * q_scale) @ (k * k_scale).mT
            out = Affine.of(self.project_out)
            mixed = out.weight @ ((cosines * self.temperature).softmax(dim=-1) @ v).flatten(1, 2)
        return project_each(
            source, mixed[..., :-1].to(source.dtype), (mixed[..., -1] + out.bias).to(source.dtype)
        )


def _second_moments(source: Tensor) -> Tensor:
    """For each image, the mean over pixels of the outer product of [source, 1] with itself."""
    source, count = widened(source), source.shape[1] * source.shape[2]
    means = source.flatten(1, 2).sum(dim=1, keepdim=True) / count
    products = summed_products(source, source) / count
    return torch.cat([torch.cat([products, means.mT], dim=2), F.pad(means, (0, 1), value=1.0)], dim=1)


class FeedForward(nn.Module):
    def __init__(self, config: AKDTConfig, dim: int) -> None:
        super().__init__()
        self.gate = config.gate
        hidden = int(dim * config.ffn_expansion_factor)
        self.project_in = Conv(dim, 2 * hidden, 1, bias=config.bias)
        guided = config.ffn == "noise_guided"
        self.ldr = NoiseEstimator(config, dim, 2 * hidden, 2 * hidden) if guided else None
        self.project_out = Conv(hidden if config.gate else 2 * hidden, dim, 1, bias=config.bias)

    def forward(self, x: Tensor, norm: ChannelNorm) -> Tensor:
        """Adds to `x`, which it may overwrite."""
        if self.ldr is None:
            source, widen = x * norm(x), norm.fold_into(Affine.of(self.project_in))
        else:
            source, widen = self.ldr(x, norm, Affine.of(self.project_in))
        if self.gate and has_kernels(source):
            from atdsr.kernels.gated import add_gated

            return add_gated(x, source, widen.matrix(), Affine.of(self.project_out).matrix())
        # The two halves are made separately, so that each lies contiguous in memory.
        weights, biases = (part.to(source.dtype).chunk(2 if self.gate else 1) for part in widen)

        def step(band: Tensor) -> Tensor:
            halves = [project(band, weight, bias) for weight, bias in zip(weights, biases, strict=True)]
            # The GELU is as wide as any map here, and quick to compute again for the gradient.
            hidden = recomputed(_gated, *halves) if self.gate else F.gelu(halves[0])
            return project(hidden, self.project_out.weight.flatten(1), self.project_out.bias)

        widest = widen.weight.shape[0]
        if len(parts := bands(source, widest)) == 1:
            return added(x, step(source))
        for band, part in zip(bands(x, widest), parts, strict=True):
            band += step(part)
        return x


def _gated(gate: Tensor, value: Tensor) -> Tensor:
    return F.gelu(gate) * value


class AKDTBlock(Layer):
    def __init__(self, config: AKDTConfig, dim: int, heads: int) -> None:
        super().__init__()
        centred = config.LayerNorm_type == "WithBias"
        self.norm1 = ChannelNorm(dim, centred)
        self.attn = ChannelAttention(config, dim, heads)
        self.norm2 = ChannelNorm(dim, centred)
        self.ffn = FeedForward(config, dim)

    def forward(self, x: Tensor) -> Tensor:
        return self.ffn(added(self.attn(x, self.norm1), x), self.norm2)
