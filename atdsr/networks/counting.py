"""A network's cost as papers count it: the products of the plain network, before any folding."""

from copy import deepcopy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from atdsr.archs import Restorer

MACS_SIDE = 256


def count_macs(net: nn.Module, channels: int, height: int, width: int) -> int | None:
    """Multiply-adds for one input, its padding included. None if the pass depends on the pixels' values."""
    ghost = deepcopy(net).to("meta").eval().requires_grad_(False)
    try:
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            ghost(torch.empty(1, channels, height, width, device="meta"))
    except (NotImplementedError, RuntimeError):
        return None
    return counter.get_total_flops() // 2


def cost_of(net: Restorer) -> tuple[int, int | None]:
    """Parameters, and multiply-adds on an input of `MACS_SIDE` squared."""
    macs = count_macs(net, net.config.in_channels, MACS_SIDE, MACS_SIDE)
    return sum(parameter.numel() for parameter in net.parameters()), macs
