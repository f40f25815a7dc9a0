"""Plain PyTorch on batch x height x width x channels maps, in the forms that each device runs fastest."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from atdsr.archs.parts import to_pixels, to_planes
from atdsr.fast.backends import is_eager_cpu

# On a CPU, work goes in pieces of about this many numbers, which stay in the cache between steps.
CACHE_NUMBERS = 1 << 20
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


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
    return to_pixels(F.conv2d(to_planes(x), weight, bias, 1, padding, dilation, groups))


def _prefers_convolutions(x: Tensor) -> bool:
    """Convolutions run in oneDNN, which uses AVX-512 where MKL's matrix products may not.

    That is up to twice as fast. Without AVX-512 they are equal, but for oneDNN's slower weight gradients.
    """
    return is_eager_cpu(x) and _HAS_AVX512


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A matrix on every pixel."""
    if _prefers_convolutions(x):
        # Dilating a 1x1 kernel changes nothing, but makes PyTorch choose oneDNN on a single thread too.
        return convolve(x, weight[:, :, None, None], bias, dilation=2)
    return F.linear(x, weight, bias)


def project_each(x: Tensor, weights: Tensor, biases: Tensor | None = None) -> Tensor:
    """Each image's own matrix on its pixels. A single matrix serves the whole batch."""
    if weights.shape[0] == 1:
        return project(x, weights.squeeze(0), None if biases is None else biases.squeeze(0))
    pixels = x.flatten(1, 2)
    out = pixels @ weights.mT if biases is None else torch.baddbmm(biases[:, None], pixels, weights.mT)
    return out.unflatten(1, x.shape[1:3])


def summed_products(left: Tensor, right: Tensor) -> Tensor:
    """For each image, the sum over its pixels of the outer product of two maps, in float32 at the least."""
    left, right = widened(left), widened(right)
    with full_precision(left):
        if _prefers_convolutions(left) and len(left) == 1:
            # This is a 1x1 kernel's gradient; see `project` for why, and for the dilation.
            shape = (left.shape[-1], right.shape[-1], 1, 1)
            return conv2d_weight(to_planes(right), shape, to_planes(left), dilation=2)[None, :, :, 0, 0]
        return left.flatten(1, 2).mT @ right.flatten(1, 2)


def bands(x: Tensor, widest: int) -> Sequence[Tensor]:
    """`x` in bands of rows, for work that swells each pixel to `widest` channels on the way."""
    if not is_eager_cpu(x) or torch.is_grad_enabled():
        return [x]
    return x.split(max(1, CACHE_NUMBERS // (x.shape[0] * x.shape[2] * widest)), dim=1)


def added(own: Tensor, other: Tensor) -> Tensor:
    """The sum, in the memory of `own` where that is free: autograd copies a view that is written to."""
    return own + other if torch.is_grad_enabled() else own.add_(other)


def joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)
