"""Which of `atdsr.fast.ops` have a Triton kernel, and for which arguments."""

from collections.abc import Sequence

import torch
from torch import Tensor

from atdsr.fast.triton.attention import LARGEST_HEAD, GroupAttention


def _attend(
    qkv: Tensor, tables: Sequence[Tensor], places: Tensor, scale: Tensor | float, biases: Sequence[Tensor]
) -> Tensor | None:
    if qkv.shape[-1] > LARGEST_HEAD:
        return None
    if not isinstance(scale, Tensor):
        scale = torch.full((), scale, dtype=torch.float32, device=qkv.device)
    return GroupAttention.apply(qkv, tables, places, scale.float(), *(bias.float() for bias in biases))


KERNELS = {"attend": _attend}
