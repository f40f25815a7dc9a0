"""The ATD and AKDT image-restoration transformers as a BasicSR plugin."""

from importlib import import_module
from typing import Any

from atdsr.plugin import hook as _hook

# Resolved on first use, so that importing the package does not import torch.
_HOMES = {
    "AKDT": "atdsr.networks",
    "ATD": "atdsr.networks",
    "ATDUNet": "atdsr.networks",
    "AtdsrError": "atdsr.errors",
    "blend": "atdsr.checkpoints.blending",
    "build": "atdsr.networks",
    "load": "atdsr.checkpoints",
    "restore": "atdsr.inference",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'atdsr' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


_hook.install()
