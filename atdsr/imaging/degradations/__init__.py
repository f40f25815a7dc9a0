"""Random damage for training: steps that an option file lists, and named lists of them."""

from atdsr.imaging.degradations import blur, camera, editing, noise, real_esrgan  # noqa: F401 (they register)
from atdsr.imaging.degradations.steps import (
    STEPS,
    Degradation,
    Range,
    Steps,
    degrade,
    draw,
    named_lists,
    register_degradation,
)

__all__ = ["STEPS", "Degradation", "Range", "Steps", "degrade", "draw", "named_lists", "register_degradation"]
