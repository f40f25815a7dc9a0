"""The one place that decides whether a kernel stands in for an operation's PyTorch body."""

import logging
import os
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_flatten, tree_unflatten

Body = TypeVar("Body", bound=Callable[..., Any])

# Under BasicSR's logger, so that it reaches a run's log file.
logger = logging.getLogger("basicsr.atdsr")
TRITON_SWITCH = "ATDSR_TRITON"

_said: set[str] = set()
_broken: dict[str, str] = {}
# The kernels that compiled layers call, by kind of device.
_traceable: dict[str, dict[str, Callable[..., Any]]] = {}


class KernelError(Exception):
    """A kernel could not be compiled or started."""


def say_once(message: str, key: str | None = None) -> None:
    if (key or message) not in _said and not logger.disabled:
        _said.add(key or message)
        logger.warning(message)


def is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling()


def is_exporting() -> bool:
    """PyTorch 2.11 says so under `torch.compile` too."""
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()


def name_for(device: torch.device) -> str | None:
    """The back end that is asked for on this kind of device."""
    if device.type == "cpu" and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
        return "cpu"
    return "triton" if device.type == "cuda" and os.environ.get(TRITON_SWITCH) == "1" else None


@cache
def _kernels(backend: str) -> dict[str, Callable[..., Any]]:
    """By operation. Each takes the body's arguments, and returns None for those it leaves to the body."""
    try:
        return dict(import_module(f"atdsr.fast.{backend}.operations").KERNELS)
    except Exception as error:  # missing, or a release has moved what we use
        _give_up(backend, error)
        return {}


def fault_of(backend: str) -> str | None:
    """Why that back end does not work, if it does not."""
    _kernels(backend)
    return _broken.get(backend)


def _give_up(backend: str, error: BaseException) -> None:
    _broken[backend] = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    say_once(f"The {backend} kernels cannot be used, so the networks run more slowly. {_broken[backend]}")


def prepare_for_compiling(device: torch.device) -> None:
    """The compiler cannot follow the choice of a back end. It does better than to call the CPU's."""
    is_wanted = name_for(device) == "triton" and not fault_of("triton")
    _traceable[device.type] = _kernels("triton") if is_wanted else {}


def _by_kernel(name: str, arguments: tuple[Any, ...]) -> Any:
    # A dispatch mode would not see into a kernel, and its tensors may have no memory.
    if is_in_torch_dispatch_mode() or arguments[0].dtype == torch.float64:
        return None
    backend = name_for(arguments[0].device)
    kernel = backend and backend not in _broken and _kernels(backend).get(name)
    if not (backend and kernel):
        return None
    try:
        return kernel(*arguments)
    except KernelError as error:
        _give_up(backend, error.__cause__ or error)
        return None


def operation(body: Body) -> Body:
    """Decorates an operation's PyTorch body, whose first argument is a map."""
    name = body.__name__
    is_fused = name in ("attend", "read_fused")  # PyTorch's fused attention has no second derivative either

    @wraps(body)
    def run(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            kernel = _traceable.get(arguments[0].device.type, {}).get(name)
            result = kernel(*arguments) if kernel and not is_exporting() else None
            return body(*arguments) if result is None else result
        result = _by_kernel(name, arguments)
        if result is None:
            result = body(*arguments)
            if not is_fused:
                return result
        if not (isinstance(result, Tensor) and result.requires_grad):
            return result
        leaves, layout = tree_flatten(arguments)
        return _SecondDerivative.apply(result, body, layout, *leaves)

    return cast(Body, run)


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a kernel's backward pass. Second derivatives go around it, and give it nothing to do."""

    @wraps(backward)
    def unless_bypassed(ctx: Any, *grads: Any) -> Any:
        return (None,) * len(ctx.needs_input_grad) if torch.is_grad_enabled() else backward(ctx, *grads)

    return unless_bypassed


class _SecondDerivative(torch.autograd.Function):
    """Hands a gradient on to the kernel, or, where it is to be differentiated again, through the body."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, body: Any, layout: Any, *leaves: Any) -> Tensor:
        ctx.body, ctx.layout = body, layout
        ctx.others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        ctx.save_for_backward(*(leaf if isinstance(leaf, Tensor) else None for leaf in leaves))
        return result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad[3:]
        if not torch.is_grad_enabled():
            return grad, None, None, *(None for _ in needs)
        # Views, or one argument that was computed from another would pass its gradient on twice.
        saved = zip(ctx.saved_tensors, ctx.others, strict=True)
        leaves = [other if tensor is None else tensor.view_as(tensor) for tensor, other in saved]
        with sdpa_kernel(SDPBackend.MATH):
            result = ctx.body(*tree_unflatten(leaves, ctx.layout))
        wanted = [leaf for leaf, is_needed in zip(leaves, needs, strict=True) if is_needed]
        grads = iter(torch.autograd.grad(result, wanted, grad, create_graph=True, allow_unused=True))
        return None, None, None, *(next(grads) if is_needed else None for is_needed in needs)
