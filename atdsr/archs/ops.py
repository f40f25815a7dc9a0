"""Operations on feature maps, which are batch x height x width x channels throughout the networks."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight
from torch.utils.checkpoint import checkpoint

# On a CPU, work goes in pieces of about this many numbers, which stay in the cache between steps.
CACHE_NUMBERS = 1 << 20


def is_eager_cpu(x: Tensor) -> bool:
    return x.device.type == "cpu" and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def has_kernels(x: Tensor) -> bool:
    """Whether `atdsr.kernels` can take `x`."""
    return is_eager_cpu(x) and x.dtype == torch.float32 and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


def has_inference_kernels(x: Tensor) -> bool:
    """Whether the kernels that have no gradient can take `x`."""
    return has_kernels(x) and not torch.is_grad_enabled()


def full_precision(x: Tensor) -> AbstractContextManager[object]:
    """Suspend autocast, for sums over all pixels and for comparisons that choose."""
    device = x.device.type
    if device != "meta" and torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()


def widened(x: Tensor) -> Tensor:
    """`x` in float32 at the least."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, dilation: int = 1) -> Tensor:
    """A convolution that keeps the size; depthwise if the kernel has one input channel."""
    padding, groups = weight.shape[-1] // 2 * dilation, x.shape[-1] // weight.shape[1]
    is_dense = has_kernels(x) and (*weight.shape[1:], dilation) == (x.shape[-1], 3, 3, 1)
    if is_dense and not torch.is_autocast_enabled("cpu"):
        from atdsr.kernels.dense import convolve_dense, is_worthwhile

        if is_worthwhile(x, weight):
            return convolve_dense(x, weight, bias)
    return F.conv2d(x.permute(0, 3, 1, 2), weight, bias, 1, padding, dilation, groups).permute(0, 2, 3, 1)


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A matrix on every pixel."""
    if is_eager_cpu(x):
        # A CPU runs convolutions in oneDNN, which is up to twice as fast as its matrix products.
        # Dilating a 1x1 kernel changes nothing, but makes PyTorch choose oneDNN on a single thread too.
        return convolve(x, weight[:, :, None, None], bias, dilation=2)
    return F.linear(x, weight, bias)


def project_each(x: Tensor, weights: Tensor, biases: Tensor | None = None) -> Tensor:
    """Each image's own matrix on its pixels. A single matrix serves the whole batch."""
    if weights.shape[0] == 1:
        return project(x, weights[0], None if biases is None else biases[0])
    pixels = x.flatten(1, 2)
    out = pixels @ weights.mT if biases is None else torch.baddbmm(biases[:, None], pixels, weights.mT)
    return out.unflatten(1, x.shape[1:3])


def summed_products(left: Tensor, right: Tensor) -> Tensor:
    """For each image, the sum over its pixels of the outer product of two maps, in float32 at the least."""
    left, right = widened(left), widened(right)
    with full_precision(left):
        if is_eager_cpu(left) and len(left) == 1:
            # This is a 1x1 kernel's gradient; see `project` for why, and for the dilation.
            shape = (left.shape[-1], right.shape[-1], 1, 1)
            planes = right.permute(0, 3, 1, 2), left.permute(0, 3, 1, 2)
            return conv2d_weight(planes[0], shape, planes[1], dilation=2)[None, :, :, 0, 0]
        return left.flatten(1, 2).mT @ right.flatten(1, 2)


def bands(x: Tensor, widest: int) -> Sequence[Tensor]:
    """`x` in bands of rows, for work that swells each pixel to `widest` channels on the way."""
    if not is_eager_cpu(x) or torch.is_grad_enabled():
        return [x]
    return x.split(max(1, CACHE_NUMBERS // (x.shape[0] * x.shape[2] * widest)), dim=1)


def added(own: Tensor, other: Tensor) -> Tensor:
    """The sum, in the memory of `own` where that is free: autograd copies a view that is written to."""
    return own + other if torch.is_grad_enabled() else own.add_(other)


def recomputed(function: Callable[..., Any], *inputs: Any) -> Any:
    """`function(*inputs)`, keeping only the inputs for the backward pass."""
    if torch.is_grad_enabled():
        return checkpoint(function, *inputs, use_reentrant=False, preserve_rng_state=False)
    return function(*inputs)


def joined(parts: Sequence[Tensor], dim: int = 1) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def mirror_pad(image: Tensor, multiple: int, *, repeat_edge: bool) -> Tensor:
    """Extend a batch x channels x height x width image down and right, mirroring as often as needed."""
    # Sizes are symbols in an export, but tensors in a trace, which counters of operations use.
    larger = max if torch.jit.is_tracing() else torch.sym_max
    for axis in (2, 3):
        size = image.shape[axis]
        turn = 2 * size - 1 if repeat_edge else 2 * size - 2
        period = 2 * size if repeat_edge else cast(int, larger(turn, 1))
        position = torch.arange((size + multiple - 1) // multiple * multiple, device=image.device)
        position = position - position // period * period
        image = image.index_select(axis, torch.minimum(position, turn - position))
    return image


class Linear(nn.Linear):
    """A matrix on every pixel, initialised as in Swin."""

    def reset_parameters(self) -> None:
        nn.init.trunc_normal_(self.weight, std=0.02)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return project(input, self.weight, self.bias) if input.ndim == 4 else super().forward(input)


class Conv(nn.Conv2d):
    def __init__(
        self, inputs: int, outputs: int, size: int = 3, *, bias: bool = True, groups: int = 1
    ) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2, groups=groups, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        return convolve(input, self.weight, self.bias)


class PixelShuffle(nn.PixelShuffle):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()


class PixelUnshuffle(nn.PixelUnshuffle):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()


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
    return nn.Sequential(Conv(dim, dim // 2, bias=False), PixelUnshuffle(2))


def doubling(dim: int) -> nn.Module:
    """One level up a U: twice the size, half the channels."""
    return nn.Sequential(Conv(dim, dim * 2, bias=False), PixelShuffle(2))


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
