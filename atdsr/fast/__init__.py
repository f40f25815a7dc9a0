"""The networks of `atdsr.archs`, made fast from outside."""

from atdsr.fast.accelerating import SWITCH, accelerate, plain_layers

__all__ = ["SWITCH", "accelerate", "plain_layers"]
