"""Training and test sets: where images are kept, how they pair up, and the samples drawn from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from atdsr.data.datasets import (
        BicubicDataset,
        DegradedDataset,
        GaussianNoiseDataset,
        JPEGDataset,
        PairedDataset,
        RestorationDataset,
    )

__all__ = [
    "BicubicDataset",
    "DegradedDataset",
    "GaussianNoiseDataset",
    "JPEGDataset",
    "PairedDataset",
    "RestorationDataset",
]


def __getattr__(name: str) -> Any:
    # On first use, so that checking options, preparing and scoring do not import torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("atdsr.data.datasets"), name)
