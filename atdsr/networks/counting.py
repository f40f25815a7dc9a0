"""A network's cost as papers count it: the products of the plain network, before any folding."""

from copy import deepcopy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def count_macs(net: nn.Module, channels: int, height: int, width: int) -> int | None:
    """Multiply-adds for one input, its padding included. None if the pass depends on the pixels' values."""
    ghost = deepcopy(net).to("meta").eval().requires_grad_(False)
    try:
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            ghost(torch.empty(1, channels, height, width, device="meta"))
    except (NotImplementedError, RuntimeError):
        return None
    return counter.get_total_flops() // 2
