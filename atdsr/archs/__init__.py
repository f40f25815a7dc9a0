"""The networks as the papers write them. `atdsr.fast` speeds them up from outside, and is held to them."""

from atdsr.archs.akdt import AKDT
from atdsr.archs.atd import ATD
from atdsr.archs.atd_unet import ATDUNet
from atdsr.archs.base import Restorer
from atdsr.archs.config import AKDTConfig, ATDConfig, ATDUNetConfig, NetworkConfig
from atdsr.archs.presets import PRESETS

__all__ = [
    "AKDT",
    "ATD",
    "PRESETS",
    "AKDTConfig",
    "ATDConfig",
    "ATDUNet",
    "ATDUNetConfig",
    "NetworkConfig",
    "Restorer",
]
