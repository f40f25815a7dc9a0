"""The token dictionary: how pixels read it, and how they refine it."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.base import Recordable
from atdsr.archs.config import BlockConfig
from atdsr.archs.ops import Linear, bands, full_precision, joined, project_each, summed_products, widened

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
    weights: list[Tensor]  # in bands; only where edition `cvpr` refines with them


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
        outputs, categories, kept = [], [], []
        for band in bands(queries, keys.shape[1]):
            logits = _compare(band, sharp_keys)
            weights = logits.softmax(dim=-1)
            outputs.append(project_each(weights.to(values.dtype), values.mT))
            if self.edition != "original":
                categories.append(logits.max(dim=-1).indices)
            if self.edition == "cvpr" and refining:
                kept.append(weights)
        if self.record is not None:
            category = _compare(queries, sharp_keys).argmax(dim=-1)
            self.record.update(similarity=_compare(queries, keys), category=category)
        return Reading(joined(outputs), joined(categories) if categories else None, queries, keys, kept)


def _compare(queries: Tensor, keys: Tensor) -> Tensor:
    with full_precision(queries):
        return project_each(queries, keys)


def refine_by_threshold(
    dictionary: Tensor, x: Tensor, reading: Reading, log_sigma: Tensor, threshold: float
) -> Tensor:
    """Edition `original`: each token becomes a soft mean of the pixels that resemble it enough."""
    # `F.threshold` drops what equals its limit, but a zero query must still reach a threshold of zero.
    scores = (
        F.threshold(_compare(band, reading.keys), threshold - 1e-30, _LEFT_OUT, inplace=True)
        for band in bands(reading.queries, reading.keys.shape[1])
    )
    refined, peak = _soft_means(scores, torch.exp(-widened(log_sigma)), x)
    return torch.where(peak > _LEFT_OUT / 2, refined.to(dictionary.dtype), dictionary)


def refine_by_momentum(
    dictionary: Tensor, x: Tensor, reading: Reading, norm: nn.InstanceNorm1d, sigma: Tensor
) -> Tensor:
    """Edition `cvpr`: each token moves towards a soft mean of the pixels that chose it."""
    count = x.shape[1] * x.shape[2]
    mean = _total(reading.weights) / count
    variance = _total((band - mean).square() for band in reading.weights) / count
    # A softmax over pixels ignores the norm's shifts. Its bias stays in the graph for distributed training.
    gain = norm.weight * torch.rsqrt(variance + norm.eps) + 0 * norm.bias
    refined, _ = _soft_means((band * gain for band in reading.weights), 1.0, x)
    keep = torch.sigmoid(sigma)
    return keep * dictionary + (1 - keep) * refined.to(dictionary.dtype)


def _total(parts: Iterable[Tensor]) -> Tensor:
    """The sum over each image's pixels."""
    return reduce(torch.add, (part.sum(dim=(1, 2), keepdim=True) for part in parts))


def _soft_means(scores: Iterable[Tensor], sharpness: Tensor | float, x: Tensor) -> tuple[Tensor, Tensor]:
    """For each token, the mean of `x` under a softmax over all pixels, and its highest score.

    The scores come in bands of rows. Each band is summed against its own peak, and rescaled at the end.
    """
    sharpness = sharpness * _LOG2_E
    peaks, sums, totals, row = [], [], [], 0
    for band in scores:
        peak = band.detach().amax(dim=(1, 2), keepdim=True)
        weights = (band - peak).mul_(sharpness).exp2_()
        peaks.append(peak[:, 0].mT)
        sums.append(summed_products(weights, x[:, row : row + band.shape[1]]))
        totals.append(weights.sum(dim=(1, 2))[..., None])
        row += band.shape[1]
    if len(peaks) == 1:
        return sums[0] / totals[0], peaks[0]
    peak = torch.stack(peaks).amax(dim=0)
    shares = ((torch.stack(peaks) - peak) * sharpness).exp2()
    return (torch.stack(sums) * shares).sum(dim=0) / (torch.stack(totals) * shares).sum(dim=0), peak
