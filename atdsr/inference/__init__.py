"""Using a trained network: restoring, explaining, exporting and reporting."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # On first use, so that scoring a folder of images does not import torch.
    if name == "restore":
        return import_module("atdsr.inference.api").restore
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
