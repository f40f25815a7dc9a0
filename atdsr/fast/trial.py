"""Whether a fast pass still computes what the plain source does, tried on a tiny layer of the same kind."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from atdsr.archs.akdt_block import AKDTBlock
from atdsr.archs.atd_layer import ATDLayer
from atdsr.archs.parts import Conv3x3

_SHAPES: dict[type, list[tuple[int, ...]]] = {
    ATDLayer: [(2, 8, 12, 8), (1, 5, 8)],
    AKDTBlock: [(2, 8, 10, 12)],
    Conv3x3: [(2, 2, 4, 4)],
}


@dataclass(frozen=True)
class Trial:
    kind: type[nn.Module]
    arguments: tuple[Any, ...]
    fast_forward: Callable[..., Any]

    @classmethod
    def of(cls, layer: nn.Module, fast_forward: Callable[..., Any]) -> "Trial":
        return cls(type(layer), _tiny_arguments(layer), fast_forward)

    def passes(self, *, with_gradients: bool) -> bool:
        return _passes(self, with_gradients)


def _tiny_arguments(layer: nn.Module) -> tuple[Any, ...]:
    """The sizes shrink, and every other setting stays, a researcher's own too."""
    if isinstance(layer, ATDLayer):
        config = layer.config
        sizes = {"dim": 8, "heads": 2, "window": 4, "tokens": 5, "similarity_dim": 3, "hidden_dim": 12}
        sizes |= {"category_size": min(config.category_size, 24), "category_dim": min(config.category_dim, 2)}
        return replace(config, **sizes), layer.number  # type: ignore[arg-type]
    if isinstance(layer, AKDTBlock):
        return replace(layer.config, ffn_expansion_factor=1.5, inner_ratio=0.5), 8, 2
    return 2, 3


@cache
def _passes(trial: Trial, with_gradients: bool) -> bool:
    # A thread of its own has none of the caller's modes: no autocast, inference mode or checkpointing.
    with ThreadPoolExecutor(1) as thread, torch.random.fork_rng(devices=[]):
        return thread.submit(_compare, trial, with_gradients).result()


def _compare(trial: Trial, with_gradients: bool) -> bool:
    torch.default_generator.manual_seed(0)
    torch.set_grad_enabled(with_gradients)
    try:
        layer = trial.kind(*trial.arguments).double()
        for weight in layer.parameters():  # a new branch may well start as zero
            weight.data += 0.2 * torch.randn_like(weight)
        inputs = [
            torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in _SHAPES[trial.kind]
        ]
        pairs = zip(
            *(_results(layer, own, inputs) for own in (trial.kind.forward, trial.fast_forward)), strict=True
        )
        return all(plain.shape == fast.shape and plain.allclose(fast, 1e-7, 1e-8) for plain, fast in pairs)
    except Exception:  # changed source can fail in any way at this size, or under the fast pass
        return False


def _results(layer: nn.Module, forward: Callable[..., Any], inputs: list[Tensor]) -> Iterator[Tensor]:
    """Outputs in evaluation and in training, which shows dropout, and gradients, which show a `detach`."""
    for is_training in (False, True):
        result = forward(layer.train(is_training), *inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        yield from outputs
    if torch.is_grad_enabled():
        loss = torch.stack([output.sin().sum() for output in outputs]).sum()
        yield from torch.autograd.grad(loss, [*inputs, *layer.parameters()], materialize_grads=True)
