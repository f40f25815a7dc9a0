"""Networks that are not ours, built from BasicSR's registry and held to the contract of ours."""

from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from atdsr import networks
from atdsr.archs import Restorer
from atdsr.errors import AtdsrError


@dataclass(frozen=True)
class Measured:
    """What a trial showed of a network."""

    type: str
    scale: int
    in_channels: int
    size_multiple: int
    margin: int = 0


class Padded(Restorer):
    """Any network, made to take images of any size."""

    def __init__(self, net: nn.Module, settings: dict[str, Any]) -> None:
        super().__init__()
        self.net, self.config = net, measure(net.eval(), settings)

    def restore_padded(self, image: Tensor) -> Tensor:
        return self.net(image.to(self.like_weights.dtype))


def build_any(settings: dict[str, Any]) -> Restorer:
    """The network of any `network_g` block."""
    if settings["type"] in networks.NETWORKS:
        return networks.build(settings)
    built = _build_registered(settings)
    net = built if isinstance(built, Restorer) else Padded(built, settings)
    net.built_from = settings
    return net


def holder_of_weights(net: Restorer) -> nn.Module:
    """The module whose `state_dict` a checkpoint has."""
    return net.net if isinstance(net, Padded) else net


def _build_registered(settings: dict[str, Any]) -> nn.Module:
    name, keys = settings["type"], {key: value for key, value in settings.items() if key != "type"}
    if find_spec("basicsr") is None:
        raise AtdsrError(f"holds the network {name}, which needs BasicSR")
    from basicsr.utils.registry import ARCH_REGISTRY

    known = next((each for each in (name, f"{name}_basicsr") if each in ARCH_REGISTRY), None)
    if known is None:
        raise AtdsrError(f"holds the network {name}, which is not registered. Give its code with --import")
    try:
        return ARCH_REGISTRY.get(known)(**keys)
    except TypeError as error:
        raise AtdsrError(f"its settings do not fit the registered {name}: {error}") from error


def measure(net: nn.Module, settings: dict[str, Any]) -> Measured:
    """Try the sizes that networks ask for, least demanding first."""
    window = settings.get("window_size")
    units = {1, window} if isinstance(window, int) and 0 < window <= 64 else {1}
    multiples = sorted({unit << power for unit in units for power in range(8) if unit << power <= 256})
    for channels, multiple in product((3, 1), multiples):
        # Odd numbers of it, so that no larger multiple would pass.
        height = multiple * (16 // multiple | 1)
        image = next(net.parameters(), torch.zeros(())).new_zeros(1, channels, height, height + 2 * multiple)
        try:
            with torch.no_grad():
                shape = net(image).shape
        except Exception:  # someone else's code refuses a size in any way it likes
            continue
        scale = shape[-2] // height
        if scale and shape == (1, channels, scale * height, scale * image.shape[3]):
            return Measured(settings["type"], scale, channels, multiple)
    raise AtdsrError(f"{settings['type']} does not turn one grey or RGB image into one of the same kind")
