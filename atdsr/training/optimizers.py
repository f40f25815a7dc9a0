"""Building the optimisers, and saving their moments under the parameters' names."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from atdsr.errors import AtdsrError
from atdsr.options.training import AdamOptions, MuonOptions
from atdsr.training.muon import Muon


def build_optimizers(net: nn.Module, options: AdamOptions | MuonOptions) -> list[Optimizer]:
    parameters: list[Tensor] = [parameter for parameter in net.parameters() if parameter.requires_grad]
    if isinstance(options, AdamOptions):
        arguments = options.model_dump(exclude={"type"}, exclude_none=True)
        return [getattr(torch.optim, options.type)(parameters, **arguments, fused=True)]
    first_kernel = next((module.weight for module in net.modules() if isinstance(module, nn.Conv2d)), None)
    matrices = [weight for weight in parameters if weight.ndim >= 2 and weight is not first_kernel]
    others = [weight for weight in parameters if weight.ndim < 2 or weight is first_kernel]
    muon_lr, adam_lr = options.lr
    return [
        Muon(matrices, muon_lr, options.momentum, options.weight_decay),
        torch.optim.AdamW(others, adam_lr, options.betas, weight_decay=options.weight_decay, fused=True),
    ]


def weights_of(optimizers: Iterable[Optimizer]) -> list[Tensor]:
    return [weight for each in optimizers for group in each.param_groups for weight in group["params"]]


def moments(names: Mapping[Tensor, str], optimizer: Optimizer) -> dict[str, Any]:
    """The state without the settings, which always come from the option file.

    PyTorch numbers the parameters instead, which would tie saved runs to the order of the layers' code.
    """
    state = {
        names[each]: dict(optimizer.state[each])
        for each in weights_of([optimizer])
        if each in optimizer.state
    }
    return {"type": type(optimizer).__name__, "amsgrad": _is_amsgrad(optimizer), "state": state}


def load_moments(
    names: Mapping[Tensor, str], optimizers: list[Optimizer], saved: list[dict[str, Any]]
) -> None:
    kinds = [(type(optimizer).__name__, _is_amsgrad(optimizer)) for optimizer in optimizers]
    if kinds != [(entry["type"], entry["amsgrad"]) for entry in saved]:
        raise AtdsrError(
            "train.optim_g or optim_d: a run cannot resume with another kind of optimiser. "
            "Start a new run from its weights, with path.pretrain_network_g"
        )
    for optimizer, entry in zip(optimizers, saved, strict=True):
        state = {
            index: {
                key: _laid_out_like(weight, value) for key, value in entry["state"][names[weight]].items()
            }
            for index, weight in enumerate(weights_of([optimizer]))
            if names[weight] in entry["state"]
        }
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def _is_amsgrad(optimizer: Optimizer) -> bool:
    return optimizer.defaults.get("amsgrad", False)


def _laid_out_like(weight: Tensor, value: Any) -> Any:
    # Fused kernels walk a weight and its moments in memory order.
    is_moment = isinstance(value, Tensor) and value.shape == weight.shape
    return torch.empty_like(weight).copy_(value) if is_moment else value
