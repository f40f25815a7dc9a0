"""The networks and their presets."""

from collections.abc import Mapping
from typing import Any

from atdsr.archs.akdt import AKDT
from atdsr.archs.atd import ATD
from atdsr.archs.atd_unet import ATDUNet
from atdsr.archs.base import Restorer, recording
from atdsr.archs.config import AKDTConfig, ATDConfig, ATDUNetConfig, NetworkConfig
from atdsr.archs.macs import count_macs
from atdsr.archs.presets import CONFIGS, PRESETS, resolve

NETWORKS: dict[str, type[Restorer]] = {"ATD": ATD, "ATDUNet": ATDUNet, "AKDT": AKDT}

__all__ = [
    "AKDT",
    "ATD",
    "CONFIGS",
    "NETWORKS",
    "PRESETS",
    "AKDTConfig",
    "ATDConfig",
    "ATDUNet",
    "ATDUNetConfig",
    "NetworkConfig",
    "Restorer",
    "build",
    "count_macs",
    "recording",
    "resolve",
]


def build(spec: str | Mapping[str, Any], /, **overrides: Any) -> Restorer:
    """A new network from a preset name or a `network_g` block, with overrides."""
    config = resolve(spec, **overrides)
    return NETWORKS[config.type](**config.network_g())
