"""The networks of `atdsr.archs`, made fast from outside."""

from atdsr.fast.accelerating import SWITCH, accelerate, is_switched_off, plain_layers

__all__ = ["SWITCH", "accelerate", "is_switched_off", "plain_layers"]
