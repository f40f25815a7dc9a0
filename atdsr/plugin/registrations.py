"""Everything that the plugin adds to BasicSR. Importing this module adds it."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import basicsr
from basicsr.utils import registry

from atdsr.archs import NETWORKS
from atdsr.data import BicubicDataset, GaussianNoiseDataset, JPEGDataset, PairedDataset
from atdsr.imaging.metrics import psnr, ssim
from atdsr.options.translation import MODEL, Registered

# The model and the patches rely on this release's internals. Other versions get the rest.
SUPPORTED_VERSION = "1.4.2"

REGISTRIES = {
    "arch": registry.ARCH_REGISTRY,
    "dataset": registry.DATASET_REGISTRY,
    "loss": registry.LOSS_REGISTRY,
    "metric": registry.METRIC_REGISTRY,
    "model": registry.MODEL_REGISTRY,
}

_offered: dict[tuple[str, str], Any] = {}


def is_supported() -> bool:
    return getattr(basicsr, "__version__", None) == SUPPORTED_VERSION


def _register() -> None:
    _offer("arch", *NETWORKS.values())
    _offer("dataset", PairedDataset, BicubicDataset, GaussianNoiseDataset, JPEGDataset)
    _offer("metric", psnr, ssim)
    # These names reach our networks in a project that has its own ATD.
    for name, network in NETWORKS.items():
        REGISTRIES["arch"]._obj_map.setdefault(f"{name}_atdsr", network)
    if is_supported():
        from atdsr.training.model import RestorationModel

        _offer("model", RestorationModel)
        _wrap_parse_options()


def registered() -> Registered:
    """What the registries hold now, which includes whatever the user's launcher has imported."""
    others = {
        kind: {name for name, entry in entries if entry is not _offered.get((kind, name))}
        for kind, entries in REGISTRIES.items()
    }
    ours = _offered["model", MODEL]
    submodels = {name for name, entry in REGISTRIES["model"] if ours in getattr(entry, "__mro__", ())}
    return Registered(others, submodels)


def _offer(kind: str, *entries: Any) -> None:
    """Register each entry unless its name is taken, and give the name up to whoever asks for it later."""
    target = REGISTRIES[kind]
    for entry in entries:
        _offered[kind, entry.__name__] = entry
        if entry.__name__ not in target:
            target.register(entry)

    do_register = target._do_register

    # A project with its own ATD would otherwise fail BasicSR's assertion as soon as we are installed.
    def give_way(name: str, entry: Any, *args: Any, **kwargs: Any) -> None:
        suffixed = any((*args, *kwargs.values()))
        if not suffixed and name in target and target.get(name) is _offered.get((kind, name)):
            del target._obj_map[name]
        do_register(name, entry, *args, **kwargs)

    target._do_register = give_way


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
