"""Noticing, before every pass, that a layer has been changed or is being looked into."""

import sys
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_modules
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from atdsr.archs import akdt_block, atd_layer

_ORDINARY_TENSORS = (nn.Parameter, Tensor, FakeTensor)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# What every module has, and what wrappers leave on one without changing it.
_NO_SETTINGS = {
    *vars(nn.Module()),
    "_snapshot",
    "_trial",
    "_compiled_is_fast",
    "_compiled_call_impl",
    "_former_parameters",
}
_NO_SETTINGS |= {"_is_replica", "qconfig"}
_FUNCTIONALS = [
    (F, name, getattr(F, name))
    for name in ("conv2d", "embedding", "gelu", "instance_norm", "layer_norm", "linear", "normalize")
]

Description = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Snapshot:
    """Holds no module or function, so that it stays true of a copy or a pickle of its layer."""

    name: str
    modules: Description
    classes: tuple[type, ...]

    @classmethod
    def of(cls, layer: nn.Module, name: str) -> Self:
        return cls(name, _describe(layer), _classes_in(layer))

    def change_in(self, layer: nn.Module) -> str | None:
        if _describe(layer) != self.modules:
            return "a module or setting in it is replaced, wrapped or hooked"
        if any(getattr(owner, name) is not first for owner, name, first in _functions_of(self.classes)):
            return "its code is patched"
        return None


def _describe(module: nn.Module, *, inside: bool = False) -> Description:
    values = vars(module)
    # DataParallel's replicas keep their weights elsewhere.
    weights = values.get("_former_parameters", values["_parameters"])
    description: Description = [
        (
            type(module),
            # Hooks on the layer itself see its input and output, which the fast path leaves alone.
            inside and any(values[hooks] for hooks in _HOOKS),
            {name: type(w) in _ORDINARY_TENSORS and w.shape for name, w in weights.items() if w is not None},
            {name: _comparable(values[name]) for name in values.keys() - _NO_SETTINGS - weights.keys()},
        )
    ]
    for child in values["_modules"].values():
        description += [(None,)] if child is None else _describe(child, inside=True)
    return description


def _comparable(value: Any) -> Any:
    return Tensor if isinstance(value, Tensor) else value


def _classes_in(layer: nn.Module) -> tuple[type, ...]:
    classes = (cls for module in layer.modules() for cls in type(module).__mro__)
    return tuple(dict.fromkeys(cls for cls in classes if issubclass(cls, nn.Module) and cls is not nn.Module))


@cache
def _functions(cls: type) -> list[tuple[Any, str, Any]]:
    """Those that a class's `forward` may run through, with where they were bound when first seen."""
    is_ours = cls.__module__.startswith("atdsr.archs")
    names: list[tuple[Any, str]] = [(cls, "forward")]
    for owner in (cls, sys.modules[cls.__module__]) if is_ours else (cls,):
        names += [(owner, name) for name, value in vars(owner).items() if isinstance(value, FunctionType)]
    return [(owner, name, getattr(owner, name)) for owner, name in names if not name.startswith("__")]


@cache
def _functions_of(classes: tuple[type, ...]) -> set[tuple[Any, str, Any]]:
    return {*_FUNCTIONALS, *(entry for cls in classes for entry in _functions(cls))}


# Now, before anyone has patched them.
for _namespace in (akdt_block, atd_layer, nn):
    for _value in vars(_namespace).values():
        if isinstance(_value, type) and issubclass(_value, nn.Module):
            _functions(_value)  # type: ignore[arg-type]


def is_watched() -> bool:
    """Whether something follows the pass from outside: a counter, a trace, `torch.func` or a global hook."""
    return (
        torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or any(getattr(torch_modules, f"_global{hooks}") for hooks in _HOOKS)
        or any("FlopCounter" in type(mode).__name__ for mode in _get_current_dispatch_mode_stack())
    )
