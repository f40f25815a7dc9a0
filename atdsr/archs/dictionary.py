"""The token dictionary: how pixels read it, and how they refine it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.base import Recordable
from atdsr.archs.config import BlockConfig
from atdsr.archs.ops import Linear, full_precision, project_each, widened

INITIAL_LOG_TEMPERATURE = math.log(0.1)
_LOG2_E = math.log2(math.e)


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

    def forward(self, y: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """What the pixels read, the map that refinement needs, and each pixel's category if it has one."""
        queries, keys, values = self.wq(y), self.wk(dictionary), self.wv(dictionary)
        with full_precision(y):
            queries, keys = F.normalize(widened(queries), dim=-1), F.normalize(widened(keys), dim=-1)
            logits = project_each(queries, keys * self.sharpness(keys.shape[1])[:, None])
            weights = logits.softmax(dim=-1)
            if self.record is not None:
                self.record.update(similarity=project_each(queries, keys), category=logits.argmax(dim=-1))
            if self.edition == "original":
                evidence, category = project_each(queries, keys), None
            else:
                evidence, category = weights, logits.max(dim=-1).indices
        if self.edition == "original":
            # Each pixel's weights sum to one, so the tokens can be projected in place of the pixels.
            values = self.proj(values)
        return project_each(weights.to(values.dtype), values.mT), evidence, category


def refine_by_threshold(
    dictionary: Tensor, x: Tensor, similarity: Tensor, log_sigma: Tensor, threshold: float
) -> Tensor:
    """Edition `original`: each token becomes a soft mean of the pixels that resemble it enough."""
    similarity = similarity.flatten(1, 2)
    peak = similarity.detach().amax(dim=1, keepdim=True)
    weights = torch.exp2((similarity - peak) * (torch.exp(-widened(log_sigma)) * _LOG2_E))
    refined = _weighted_means(weights * (similarity >= threshold), x)
    return torch.where(peak.mT >= threshold, refined.to(dictionary.dtype), dictionary)


def refine_by_momentum(
    dictionary: Tensor, x: Tensor, weights: Tensor, norm: nn.InstanceNorm1d, sigma: Tensor
) -> Tensor:
    """Edition `cvpr`: each token moves towards a soft mean of the pixels that chose it."""
    centred = weights.flatten(1, 2)
    centred = centred - centred.mean(dim=1, keepdim=True)
    gain = norm.weight * _LOG2_E * torch.rsqrt((centred * centred).mean(dim=1, keepdim=True) + norm.eps)
    logits = centred * gain
    refined = _weighted_means(torch.exp2(logits - logits.detach().amax(dim=1, keepdim=True)), x)
    # The norm's bias cancels in a softmax over pixels; it stays in the graph for distributed training.
    keep = torch.sigmoid(sigma) + 0 * norm.bias[:, None]
    return keep * dictionary + (1 - keep) * refined.to(dictionary.dtype)


def _weighted_means(weights: Tensor, x: Tensor) -> Tensor:
    """For each token, the mean of the pixels under weights that peak at one, or are all zero."""
    with full_precision(x):
        return weights.mT @ widened(x).flatten(1, 2) / weights.sum(dim=1)[..., None].clamp(min=0.5)
