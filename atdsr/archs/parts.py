"""Small modules that the networks share."""

import torch
from torch import Tensor, nn


def to_pixels(planes: Tensor) -> Tensor:
    """From batch x channels x height x width to batch x height x width x channels."""
    return planes.permute(0, 2, 3, 1)


def to_planes(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2)


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """Initialised as in Swin."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.trunc_normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)


class Named(nn.ModuleDict):
    """Modules in sequence, under the names that published checkpoints give them."""

    def __init__(self, **modules: nn.Module) -> None:
        super().__init__(modules)

    def forward(self, x: Tensor) -> Tensor:
        for module in self.values():
            x = module(x)
        return x


def halving(dim: int) -> nn.Module:
    """One level down a U: half the size, twice the channels."""
    return nn.Sequential(Conv3x3(dim, dim // 2, bias=False), nn.PixelUnshuffle(2))


def doubling(dim: int) -> nn.Module:
    """One level up a U: twice the size, half the channels."""
    return nn.Sequential(Conv3x3(dim, dim * 2, bias=False), nn.PixelShuffle(2))


def silence(conv: nn.Module) -> None:
    """Make a convolution start as zero."""
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)


@torch.no_grad()
def favour_detail(conv: nn.Conv2d, keep: int, input_range: float = 1) -> None:
    """Make all but the first `keep` kernels start as strong high-pass filters.

    Otherwise a picture's colour drowns its fine detail in the features, and small networks learn slowly.
    """
    kernels = conv.weight[keep:]
    kernels.sub_(kernels.mean(dim=(2, 3), keepdim=True)).mul_(16 / input_range)
    if conv.bias is not None:
        conv.bias[keep:] *= 4
