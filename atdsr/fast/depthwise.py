"""The FFN's depthwise convolution, with a quick gradient on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from atdsr.fast.backends import is_eager_cpu
from atdsr.fast.tensors import convolve

# oneDNN has a fast weight gradient only for depthwise kernels up to this wide.
_STRIP = 3


def convolve_depthwise(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if is_eager_cpu(x) and torch.is_grad_enabled() and weight.shape[-1] > _STRIP:
        return _InStrips.apply(x, weight.to(x.dtype), bias)
    return convolve(x, weight, bias)


class _InStrips(torch.autograd.Function):
    """Computes the kernel's gradient a strip of columns at a time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return convolve(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        channels, _, size, _ = weight.shape
        out_grad = out_grad.contiguous()
        weight_grad, padded = torch.empty_like(weight), F.pad(x, (0, 0, size // 2, size // 2))
        for start in range(0, size, _STRIP):
            start = min(start, size - _STRIP)
            shifted = padded.narrow(2, start, x.shape[2] + _STRIP - 1).contiguous()
            weight_grad[..., start : start + _STRIP] = conv2d_weight(
                shifted.permute(0, 3, 1, 2),
                (channels, 1, size, _STRIP),
                out_grad.permute(0, 3, 1, 2),
                padding=(size // 2, 0),
                groups=channels,
            )
        bias_grad = out_grad.sum(dim=(0, 1, 2)) if ctx.needs_input_grad[2] else None
        return convolve(out_grad, weight.flip(2, 3)), weight_grad, bias_grad
