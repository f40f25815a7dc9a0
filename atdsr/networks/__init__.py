"""The networks as users get them: built from checked keys, and fast."""

from collections.abc import Mapping
from typing import Any

from atdsr import archs
from atdsr.fast import accelerate
from atdsr.networks.keys import CONFIGS, resolve

__all__ = ["AKDT", "ATD", "CONFIGS", "NETWORKS", "ATDUNet", "build", "build_plain", "resolve"]

_PLAIN: dict[str, Any] = {"ATD": archs.ATD, "ATDUNet": archs.ATDUNet, "AKDT": archs.AKDT}


class ATD(archs.ATD):
    """Adaptive Token Dictionary network. Takes the keys of `ATDConfig`, and `preset`."""

    def __init__(self, **keys: Any) -> None:
        super().__init__(resolve(keys, type="ATD"))
        accelerate(self)


class ATDUNet(archs.ATDUNet):
    """ATD's blocks in a U of four levels. Takes the keys of `ATDUNetConfig`, and `preset`."""

    def __init__(self, **keys: Any) -> None:
        super().__init__(resolve(keys, type="ATDUNet"))
        accelerate(self)


class AKDT(archs.AKDT):
    """Adaptive Kernel Dilation Transformer. Takes the keys of `AKDTConfig`, and `preset`."""

    def __init__(self, **keys: Any) -> None:
        super().__init__(resolve(keys, type="AKDT"))
        accelerate(self)


NETWORKS: dict[str, type[archs.Restorer]] = {"ATD": ATD, "ATDUNet": ATDUNet, "AKDT": AKDT}


def build(spec: str | Mapping[str, Any], /, **overrides: Any) -> archs.Restorer:
    """A new network from a preset name or a `network_g` block, with overrides."""
    config = resolve(spec, **overrides)
    return NETWORKS[config.type](**config.network_g())


def build_plain(spec: str | Mapping[str, Any], /, **overrides: Any) -> archs.Restorer:
    """The same, as `atdsr.archs` has it."""
    config = resolve(spec, **overrides)
    return _PLAIN[config.type](config)
