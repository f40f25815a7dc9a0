"""Plain PyTorch on batch x height x width x channels maps, in the forms that each device runs fastest."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.archs.parts import to_pixels, to_planes
from atdsr.fast.backends import is_eager_cpu

# On a CPU, work goes in pieces of about this many numbers, which stay in the cache between steps.
CACHE_NUMBERS = 1 << 20
# The square of the floor that normalising a vector puts under its length.
LEAST_SQUARE = 1e-24


def _is_autocast(x: Tensor) -> bool:
    return x.device.type != "meta" and torch.is_autocast_enabled(x.device.type)


def full_precision(x: Tensor) -> AbstractContextManager[object]:
    """Suspend autocast, for sums over all pixels and for comparisons that choose."""
    return torch.autocast(x.device.type, enabled=False) if _is_autocast(x) else nullcontext()


def as_autocast(x: Tensor) -> Tensor:
    """Cast once what autocast would cast for each of several products."""
    is_cast = _is_autocast(x) and x.dtype != torch.float64
    return x.to(torch.get_autocast_dtype(x.device.type)) if is_cast else x


def widened(x: Tensor) -> Tensor:
    """`x` in float32 at the least."""
    return x if x.dtype == torch.float64 else x.float()


def exact_product(left: Tensor, right: Tensor) -> Tensor:
    """A product of batches of matrices that is never rounded to TF32: for choices, and sums that cancel."""
    if left.is_cuda and torch.compiler.is_compiling():  # which would not see the switch, and fuses this
        return (left[..., None] * right[..., None, :, :]).sum(dim=-2)
    with full_precision(left), tf32(allowed=False) if left.is_cuda else nullcontext():
        return left @ right


@contextmanager
def tf32(*, allowed: bool) -> Iterator[None]:
    """Whether a GPU may round the float32 inputs of products and convolutions to TF32's ten bits."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # Reading the older switches fails once a program has used the newer. Writing them sets both.
    before = [own.fp32_precision == "tf32" for own in (matmul, cudnn.conv)]  # type: ignore[attr-defined]
    matmul.allow_tf32 = cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before


class Variance(torch.autograd.Function):
    """Each pixel's variance and mean. Its gradient takes one pass over the map, not autograd's three."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        variance, mean = torch.var_mean(x, dim=-1, keepdim=True, correction=0)
        ctx.save_for_backward(x, mean)
        return variance, mean

    @staticmethod
    def backward(ctx: Any, variance_grad: Tensor, mean_grad: Tensor) -> Tensor:
        x, mean = ctx.saved_tensors
        slope = variance_grad * (2 / x.shape[-1])
        return torch.addcmul(torch.addcmul(mean_grad / x.shape[-1], mean, slope, value=-1), x, slope)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, dilation: int = 1) -> Tensor:
    """A convolution that keeps the size; depthwise if the kernel has one input channel."""
    padding, groups = weight.shape[-1] // 2 * dilation, x.shape[-1] // weight.shape[1]
    return to_pixels(F.conv2d(to_planes(x), weight, bias, 1, padding, dilation, groups))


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
