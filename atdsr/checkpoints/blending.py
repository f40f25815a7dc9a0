"""Interpolating between two sets of weights of one network."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from atdsr.archs import Restorer
from atdsr.checkpoints.detection import TRAINING_KEYS, spelt_out
from atdsr.checkpoints.loading import load
from atdsr.errors import AtdsrError


def blend(first: Restorer | str | Path, second: Restorer | str | Path, share: float = 0.5) -> Restorer:
    """A new network, `share` of the way from `first` to `second`. One must descend from the other."""
    if not 0 <= share <= 1:
        raise AtdsrError(f"share must be from 0 to 1, not {share}")
    nets = [deepcopy(net) if isinstance(net, Restorer) else load(net) for net in (first, second)]
    settings: list[dict[str, Any]] = [net.built_from or spelt_out(net.config) for net in nets]
    for key in sorted(
        (settings[0].keys() | settings[1].keys()) - TRAINING_KEYS, key=lambda key: key != "type"
    ):
        if settings[0].get(key) != settings[1].get(key):
            names = [type(net).__name__ if isinstance(net, Restorer) else net for net in (first, second)]
            raise AtdsrError(
                f"{names[0]} and {names[1]} are not one network: "
                f"{key} is {settings[0].get(key)} and {settings[1].get(key)}"
            )
    others = nets[1].state_dict()
    for name, tensor in nets[0].state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(others[name].to(tensor), share)
    return nets[0]
