"""The token dictionary: how pixels read it, and how they refine it."""

import math
from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.base import Recordable
from atdsr.archs.config import BlockConfig
from atdsr.archs.ops import (
    Linear,
    bands,
    full_precision,
    has_inference_kernels,
    project_each,
    summed_products,
    widened,
)

INITIAL_LOG_TEMPERATURE = math.log(0.1)
_LOG2_E = math.log2(math.e)
# Finite, since an infinite score would make the temperature's gradient NaN.
_LEFT_OUT = -1e20


class Reading(NamedTuple):
    """What the pixels took from the dictionary, and what the rest of the layer needs to know of it."""

    output: Tensor
    category: Tensor | None
    queries: Tensor
    keys: Tensor
    weights: Tensor | None  # only where edition `cvpr` refines with them


class DictionaryAttention(Recordable):
    """Cross-attention from pixels to tokens, by cosine similarity."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.edition = config.edition
        self.wq = Linear(config.dim, config.similarity_dim, config.qkv_bias)
        self.wk = Linear(config.dim, config.similarity_dim, config.qkv_bias)
        self.wv = Linear(config.dim, config.dim, config.qkv_bias)
        if config.edition == "original":
            self.log_tau = nn.Parameter(torch.full((1,), INITIAL_LOG_TEMPERATURE))
            self.proj = Linear(config.dim, config.dim, config.proj_bias)
        elif config.edition == "cvpr":
            self.scale = nn.Parameter(torch.full((config.tokens,), 0.5))
        else:
            self.scale = nn.Parameter(torch.ones(1))

    def sharpness(self, tokens: int) -> Tensor:
        if self.edition == "original":
            return torch.exp(-widened(self.log_tau))
        return 1 + widened(self.scale).clamp(0, 1 if self.edition == "cvpr" else 3) * math.log(tokens)

    def forward(self, y: Tensor, dictionary: Tensor, *, refining: bool) -> Reading:
        queries, keys, values = self.wq(y), self.wk(dictionary), self.wv(dictionary)
        queries, keys = F.normalize(widened(queries), dim=-1), F.normalize(widened(keys), dim=-1)
        sharp_keys = keys * self.sharpness(keys.shape[1])[:, None]
        if self.edition == "original":
            # Each pixel's weights sum to one, so the tokens can be projected in place of the pixels.
            values = self.proj(values)
        keep = self.edition == "cvpr" and refining
        if has_inference_kernels(queries):
            from atdsr.kernels.tokens import read_tokens

            output, category, weights = read_tokens(queries, sharp_keys, widened(values), keep)
        else:
            logits = _compare(queries, sharp_keys)
            weights, category = logits.softmax(dim=-1), None
            output = project_each(weights.to(values.dtype), values.mT)
            if self.edition != "original" or self.record is not None:
                category = logits.max(dim=-1).indices
        if self.record is not None:
            self.record.update(similarity=_compare(queries, keys), category=category)
        return Reading(output.to(values.dtype), category, queries, keys, weights if keep else None)


def _compare(queries: Tensor, keys: Tensor) -> Tensor:
    with full_precision(queries):
        return project_each(queries, keys)


def refine_by_threshold(
    dictionary: Tensor, x: Tensor, reading: Reading, log_sigma: Tensor, threshold: float
) -> Tensor:
    """Edition `original`: each token becomes a soft mean of the pixels that resemble it enough."""
    sharpness = torch.exp(-widened(log_sigma)).expand(x.shape[0], reading.keys.shape[1])
    # What equals the floor is dropped, but a zero query must still reach a threshold of zero.
    refined, peak = _soft_means(reading.queries, reading.keys, sharpness, threshold - 1e-30, x)
    return torch.where(peak > _LEFT_OUT / 2, refined.to(dictionary.dtype), dictionary)


def refine_by_momentum(
    dictionary: Tensor, x: Tensor, reading: Reading, norm: nn.InstanceNorm1d, sigma: Tensor
) -> Tensor:
    """Edition `cvpr`: each token moves towards a soft mean of the pixels that chose it."""
    assert reading.weights is not None
    mean = reading.weights.mean(dim=(1, 2), keepdim=True)
    squares = ((band - mean).square().sum(dim=(1, 2)) for band in bands(reading.weights, mean.shape[-1]))
    variance = reduce(torch.add, squares) / (x.shape[1] * x.shape[2])
    # A softmax over pixels ignores the norm's shifts. Its bias stays in the graph for distributed training.
    gain = norm.weight * torch.rsqrt(variance + norm.eps) + 0 * norm.bias
    refined, _ = _soft_means(reading.weights, None, gain, None, x)
    keep = torch.sigmoid(sigma)
    return keep * dictionary + (1 - keep) * refined.to(dictionary.dtype)


def _soft_means(
    features: Tensor, keys: Tensor | None, sharpness: Tensor, floor: float | None, x: Tensor
) -> tuple[Tensor, Tensor]:
    """For each token, the mean of `x` under a softmax over all pixels, and the softmax's largest input.

    The scores are the features times the keys or, with no keys, the features. Those above `floor` count,
    multiplied by `sharpness`, which is batch x tokens.
    """
    sharpness = sharpness * _LOG2_E
    if has_inference_kernels(features):
        from atdsr.kernels.tokens import pool_pixels

        return pool_pixels(
            features, keys, sharpness, -math.inf if floor is None else floor, _LEFT_OUT, widened(x)
        )
    scores = features if keys is None else _compare(features, keys)
    sharp = scores * sharpness[:, None, None]
    if floor is not None:
        sharp.masked_fill_(scores <= floor, _LEFT_OUT)
    peak = sharp.detach().amax(dim=(1, 2), keepdim=True)
    weights = sharp.sub_(peak).exp2_()
    return summed_products(weights, x) / weights.sum(dim=(1, 2))[..., None], peak[:, 0].mT
