"""Everything that the plugin adds to BasicSR. Importing this module adds it."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import basicsr

from atdsr.data import BicubicDataset, DegradedDataset, GaussianNoiseDataset, JPEGDataset, PairedDataset
from atdsr.imaging.metrics import psnr, ssim
from atdsr.imaging.perceptual import dists, lpips
from atdsr.networks import NETWORKS
from atdsr.plugin.registries import REGISTRIES, offer

# The model and the patches rely on this release's internals. Other versions get the rest.
SUPPORTED_VERSION = "1.4.2"


def is_supported() -> bool:
    return getattr(basicsr, "__version__", None) == SUPPORTED_VERSION


def _register() -> None:
    offer("arch", *NETWORKS.values())
    offer("dataset", PairedDataset, BicubicDataset, GaussianNoiseDataset, JPEGDataset, DegradedDataset)
    offer("metric", psnr, ssim, lpips, dists)
    # These names reach our networks in a project that has its own ATD.
    for name, network in NETWORKS.items():
        REGISTRIES["arch"]._obj_map.setdefault(f"{name}_atdsr", network)
    if is_supported():
        from atdsr.training.losses import LOSSES
        from atdsr.training.model import RestorationModel

        offer("loss", *LOSSES)
        offer("model", RestorationModel)
        _wrap_parse_options()


def _wrap_parse_options() -> None:
    """`python -m basicsr.train` runs that file anew, so this is the one seam that every launcher crosses."""
    stock: Callable[..., Any] = sys.modules["basicsr.utils.options"].parse_options

    @wraps(stock)
    def parse_options(root_path: str, is_train: bool = True) -> Any:
        from atdsr.plugin.entry import parse_if_ours

        return parse_if_ours(root_path, is_train, sys._getframe(1).f_globals) or stock(root_path, is_train)

    for name in ("basicsr", "basicsr.train", "basicsr.test", "basicsr.utils.options"):
        if getattr(sys.modules.get(name), "parse_options", None) is stock:
            vars(sys.modules[name])["parse_options"] = parse_options


# Here, and not from the hook, which finds this module half imported if it is what imported BasicSR.
_register()
