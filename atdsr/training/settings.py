"""The options that saved files carry, and how a resumed run's differ from them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from atdsr.archs import Restorer
from atdsr.errors import AtdsrError
from atdsr.networks import NETWORKS


def network_settings(net: nn.Module, opt: Mapping[str, Any]) -> dict[str, Any]:
    """What builds `net` again. A subclass of ours may have keys that its configuration does not know."""
    if not isinstance(net, Restorer):
        return opt["network_g"]
    if type(net) in NETWORKS.values():
        return net.config.network_g()
    if opt["network_g"]["type"] in NETWORKS:
        raise AtdsrError(
            f"network_g.type: give your subclass a name of its own, "
            f"or its files would pass for {net.config.type}'s"
        )
    return opt["network_g"]


def run_settings(opt: Mapping[str, Any]) -> dict[str, Any]:
    """What decides the weights that a run ends with, as plain values."""
    keys = ("manual_seed", "num_gpu", "batch_devices", "train_images", "network_g", "network_d", "train")
    settings = {key: opt.get(key) for key in keys}
    settings["datasets"] = {"train": opt.get("datasets", {}).get("train")}
    return json.loads(json.dumps(settings, default=str))


def changes(before: Any, after: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key whose value differs, with both values. A key that only one side knows is no change."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in filter(before.__contains__, after):
            yield from changes(before[name], after[name], f"{key}.{name}" if key else name)
    elif before != after:
        yield key, before, after
