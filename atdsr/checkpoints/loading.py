"""A ready network from a checkpoint alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from atdsr import archs
from atdsr.checkpoints.detection import Source, describe, detect, spelt_out
from atdsr.checkpoints.storage import read_checkpoint
from atdsr.checkpoints.transfer import apply_checkpoint

_MACS_SIDE = 256


@dataclass(frozen=True)
class Model:
    net: archs.Restorer
    path: Path
    param_key: str | None
    sources: dict[str, Source]

    def facts(self) -> dict[str, Any]:
        """What `atdsr info` reports."""
        config = self.net.config
        settings = spelt_out(config)
        return {
            "file": str(self.path),
            "weights": self.param_key or "bare",
            "network": describe(config),
            "type": config.type,
            "edition": settings.get("edition"),
            "scale": config.scale,
            "channels": config.in_channels,
            "parameters": sum(parameter.numel() for parameter in self.net.parameters()),
            "macs": archs.count_macs(config, _MACS_SIDE, _MACS_SIDE),
            "macs_input_side": _MACS_SIDE,
            "network_g": {key: value for key, value in settings.items() if key in self.sources},
            "sources": {key: self.sources[key] for key in settings if key in self.sources},
        }


def open_model(model: str | Path, /, *, param_key: str | None = None, **overrides: Any) -> Model:
    """`load`, with where the weights and each setting came from."""
    checkpoint = read_checkpoint(model, param_key)
    detection = detect(checkpoint, **overrides)
    # The initial weights are thrown away, so they must use up none of the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        net = archs.build(detection.config.network_g())
    apply_checkpoint(net, checkpoint)
    return Model(net.eval(), checkpoint.path, checkpoint.param_key, detection.sources)


def load(model: str | Path, /, *, param_key: str | None = None, **overrides: Any) -> archs.Restorer:
    """The network of a `.pth` or `.safetensors` file or a bundled name, on the CPU, in float32 and eval mode.

    EMA weights are preferred unless `param_key` names others. `overrides` are `network_g` keys that no
    tensor reveals, such as `category_size` or `mean`.
    """
    return open_model(model, param_key=param_key, **overrides).net
