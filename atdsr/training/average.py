"""The exponential moving average of a network's weights."""

import torch
from torch import nn


class MovingAverage:
    def __init__(self, net: nn.Module, twin: nn.Module, decay: float) -> None:
        """`twin` is a second network of the same kind. It starts as an exact copy and holds the average."""
        twin.load_state_dict(net.state_dict())
        self._net, self._twin, self._decay = net, twin.eval().requires_grad_(False), decay
        self._weights: list[torch.Tensor] = list(net.parameters())
        self._averages: list[torch.Tensor] = list(twin.parameters())

    @torch.no_grad()
    def update(self) -> None:
        torch._foreach_lerp_(self._averages, self._weights, 1 - self._decay)

    @torch.no_grad()
    def network(self) -> nn.Module:
        """The averaged network. Buffers are copied: BatchNorm's statistics are averages already."""
        copies = dict(self._twin.named_buffers())
        for name in self._twin.state_dict().keys() & copies.keys():
            copies[name].copy_(self._net.get_buffer(name))
        return self._twin
