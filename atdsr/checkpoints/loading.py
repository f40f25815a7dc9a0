"""A ready network from a checkpoint alone."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from atdsr import archs, networks
from atdsr.checkpoints.detection import Detection, Source, detect, spelt_out
from atdsr.checkpoints.probing import probe
from atdsr.checkpoints.registered import build_any, holder_of_weights
from atdsr.checkpoints.storage import Checkpoint, read_checkpoint
from atdsr.checkpoints.transfer import apply_checkpoint
from atdsr.errors import AtdsrError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    net: archs.Restorer
    path: Path
    param_key: str | None
    sources: dict[str, Source]


def open_model(model: str | Path, /, *, param_key: str | None = None, **overrides: Any) -> Model:
    """`load`, with where the weights and each setting came from."""
    checkpoint = read_checkpoint(model, param_key)
    # The initial weights are thrown away, so they must use up none of the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        is_other = checkpoint.is_ours and checkpoint.settings["type"] not in networks.NETWORKS
        net, sources = (_registered if is_other else _detected)(checkpoint, overrides)
    return Model(net.eval(), checkpoint.path, checkpoint.param_key, sources)


def _registered(
    checkpoint: Checkpoint, overrides: dict[str, Any]
) -> tuple[archs.Restorer, dict[str, Source]]:
    settings = checkpoint.settings | overrides
    try:
        net = build_any(settings)
    except AtdsrError as error:
        raise AtdsrError(f"{checkpoint.path}: {error}") from error
    apply_checkpoint(holder_of_weights(net), checkpoint)
    return net, {key: "override" if key in overrides else "metadata" for key in settings}


def _detected(checkpoint: Checkpoint, overrides: dict[str, Any]) -> tuple[archs.Restorer, dict[str, Source]]:
    detection = detect(checkpoint, **overrides)
    net = networks.build(detection.config.network_g())
    apply_checkpoint(net, checkpoint)
    return net, detection.sources if checkpoint.is_ours else _assume(net.eval(), detection, checkpoint.path)


def _assume(net: archs.Restorer, detection: Detection, path: Path) -> dict[str, Source]:
    """Settle what another program's file leaves open, and say so."""
    sources, open_keys = dict(detection.sources), detection.published_keys()
    found, gain = probe(net, set(open_keys)) if isinstance(net, archs.ATD) else ({}, 0.0)
    net.config = networks.resolve(net.config.network_g() | found)
    sources |= dict.fromkeys(found, "trial")
    if open_keys:
        values = ", ".join(f"{key} {json.dumps(spelt_out(net.config)[key])}" for key in open_keys)
        why = f"that {min(found)} restores a test picture {gain:.1f} dB better" if found else "as published"
        logger.warning(
            f"{path}: does not store these, so they are assumed: {values} ({why}). --set overrides."
        )
    return sources


def load(model: str | Path, /, *, param_key: str | None = None, **overrides: Any) -> archs.Restorer:
    """The network of a `.pth` or `.safetensors` file or a bundled name, on the CPU, in float32 and eval mode.

    EMA weights are preferred unless `param_key` names others. `overrides` are `network_g` keys that no
    tensor reveals, such as `category_size` or `mean`.
    """
    return open_model(model, param_key=param_key, **overrides).net
