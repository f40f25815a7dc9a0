"""Putting fast passes on a plain network, for as long as each layer is what its source built."""

import os
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from atdsr.archs.akdt_block import AKDTBlock
from atdsr.archs.atd_layer import ATDLayer
from atdsr.archs.base import Layer
from atdsr.archs.parts import Conv3x3, to_pixels, to_planes
from atdsr.fast import akdt, atd, ops
from atdsr.fast.backends import prepare_for_compiling, say_once
from atdsr.fast.changes import Snapshot, is_watched
from atdsr.fast.keeping import of_weights
from atdsr.fast.trial import Trial

SWITCH = "ATDSR_PLAIN"


class _Fast(nn.Module):
    """Comes before a plain class, whose `forward` it keeps for whenever `fast_forward` might differ."""

    fast_forward: ClassVar[Callable[..., Any]]
    _snapshot: Snapshot
    _trial: Trial
    _compiled_is_fast = False

    @of_weights
    def change(self) -> str | None:
        """Why the fast pass would not be this layer's, if it would not."""
        change = self._snapshot.change_in(self)
        if not change and not self._trial.passes(with_gradients=torch.is_grad_enabled()):
            change = "its source has been changed"
        return change

    def runs_fast(self) -> bool:
        if is_watched():
            return False
        if (change := self.change()) and isinstance(self, Layer):
            message = f"{self._snapshot.name} runs as it is written, without the fast path: {change}."
            say_once(f"{message} The same goes for any other changed layer.", key="plain")
        return not change

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        # The compiler cannot follow the check, so it is made out here.
        if self._compiled_call_impl is not None:
            self._compiled_is_fast = self.runs_fast()
            prepare_for_compiling(next(self.parameters()).device)
        return super().__call__(*inputs, **keywords)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        is_fast = self._compiled_is_fast if torch.compiler.is_dynamo_compiling() else self.runs_fast()
        return self.fast_forward(*inputs, **keywords) if is_fast else super().forward(*inputs, **keywords)


class FastATDLayer(_Fast, ATDLayer):
    fast_forward = atd.forward


class FastAKDTBlock(_Fast, AKDTBlock):
    fast_forward = akdt.forward


class FastConv3x3(_Fast, Conv3x3):
    def fast_forward(self, input: Tensor) -> Tensor:
        return to_planes(ops.convolve_3x3(to_pixels(input).contiguous(), self.weight, self.bias))


_FAST: dict[type[nn.Module], type[_Fast]] = {
    ATDLayer: FastATDLayer,
    AKDTBlock: FastAKDTBlock,
    Conv3x3: FastConv3x3,
}


def is_switched_off() -> bool:
    return os.environ.get(SWITCH, "0") not in ("", "0")


def accelerate(net: nn.Module) -> None:
    """For a network fresh from its constructor. Its weights, their names and its results stay as they are."""
    if is_switched_off():
        return
    for name, module in net.named_modules():
        if fast := _FAST.get(type(module)):
            trial = Trial.of(module, fast.fast_forward)
            module.__class__ = fast
            vars(module).update(_snapshot=Snapshot.of(module, name), _trial=trial)


def plain_layers(net: nn.Module) -> list[str]:
    """The names of the layers that do not take the fast path."""
    layers = ((name, module) for name, module in net.named_modules() if isinstance(module, Layer))
    return [name for name, layer in layers if not isinstance(layer, _Fast) or layer.change()]
