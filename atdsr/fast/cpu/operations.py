"""Which of `atdsr.fast.ops` have a CPU kernel, and for which arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from atdsr.fast.cpu import attention, dense, depthwise, dilated, gated, linear, normalised, tokens
from atdsr.fast.tensors import widened

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def _project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    if not _HAS_AVX512 or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return None
    if weight.ndim == 2:
        if not torch.is_grad_enabled():
            return linear.convolved(x, weight, bias)
        weight, bias = weight[None], None if bias is None else bias[None]
    return linear.Projection.apply(x, weight, bias)


def _own_products(x: Tensor) -> Tensor | None:
    return linear.summed_products(x, x, len(x)) if _HAS_AVX512 else None


def _attend(
    qkv: Tensor, tables: Sequence[Tensor], places: Tensor, scale: Tensor | float, biases: Sequence[Tensor]
) -> Tensor | None:
    return attention.GroupAttention.apply(widened(qkv), tables, places, scale, *map(widened, biases)).to(
        qkv.dtype
    )


def _read_tokens(queries: Tensor, keys: Tensor, values: Tensor, with_best: bool, with_weights: bool) -> Any:
    output, best, weights = tokens.read_tokens(queries, keys, widened(values), with_weights)
    return output.to(values.dtype), best if with_best else None, weights if with_weights else None


def _without_gradients(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: None if torch.is_grad_enabled() else kernel(*arguments)


def _add_depthwise(x: Tensor, appended: Tensor | None, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    both = widened(x if appended is None else torch.cat([x, appended], dim=-1))
    bias = None if bias is None else widened(bias)
    return depthwise.add_depthwise(both, x.shape[-1], widened(weight), bias).to(x.dtype)


def _convolve_3x3(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    suits = (
        x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu") and dense.is_worthwhile(x, weight)
    )
    return dense.convolve_dense(x, weight, bias) if suits else None


def _in_float32(kernel: Callable[..., Tensor]) -> Callable[..., Tensor | None]:
    def run(*arguments: Any) -> Tensor | None:
        tensors = (argument for argument in arguments if isinstance(argument, Tensor))
        return kernel(*arguments) if all(tensor.dtype == torch.float32 for tensor in tensors) else None

    return run


KERNELS = {
    "project": _project,
    "own_products": _without_gradients(_own_products),
    "attend": _attend,
    "read_tokens": _without_gradients(_read_tokens),
    "pool_similar": _without_gradients(tokens.pool_similar),
    "pool_weighted": _without_gradients(tokens.pool_weighted),
    "add_depthwise": _add_depthwise,
    "convolve_3x3": _convolve_3x3,
    "convolve_dilated": _in_float32(dilated.convolve_dilated),
    "project_normalised": _in_float32(normalised.NormalisedProjection.apply),
    "add_gated": _in_float32(gated.add_gated),
}
