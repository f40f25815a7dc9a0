"""From a checkpoint to the configuration of its network, with the source of every setting."""

from dataclasses import dataclass
from typing import Any, Literal

from atdsr import archs, networks
from atdsr.checkpoints.shapes import UNKNOWN, Ratio, Reading, read_shapes
from atdsr.checkpoints.storage import Checkpoint
from atdsr.errors import AtdsrError

Source = Literal["tensors", "override", "metadata", "published value", "trial"]

TRAINING_KEYS = {"init", "use_checkpoint"}  # they change nothing in a trained network


@dataclass(frozen=True)
class Detection:
    config: archs.NetworkConfig
    sources: dict[str, Source]

    def published_keys(self) -> list[str]:
        return [key for key, source in self.sources.items() if source == "published value"]


def detect(checkpoint: Checkpoint, /, **overrides: Any) -> Detection:
    """What no tensor reveals comes from `overrides`, else the file's metadata, else the published value."""
    try:
        return _detect(_read(checkpoint), checkpoint, overrides)
    except AtdsrError as error:
        raise AtdsrError(f"{checkpoint.path}: {error}") from error


def _read(checkpoint: Checkpoint) -> Reading:
    try:
        reading = read_shapes(checkpoint.weights)
    except KeyError as error:
        raise AtdsrError(f"is incomplete: it has no tensor {error}") from error
    except (IndexError, ValueError, ZeroDivisionError) as error:
        raise AtdsrError("has tensors of shapes that its kind of network cannot have") from error
    if reading is None:
        names = ", ".join(list(checkpoint.weights)[:3])
        raise AtdsrError(f"is not a checkpoint of {', '.join(networks.NETWORKS)}; its tensors begin {names}")
    return reading


def _detect(reading: Reading, checkpoint: Checkpoint, overrides: dict[str, Any]) -> Detection:
    stored = checkpoint.settings
    keys: dict[str, Any] = {}
    sources: dict[str, Source] = dict.fromkeys(reading.revealed, "tensors")
    for key, seen in reading.revealed.items():
        if isinstance(seen, Ratio):
            seen = next(filter(seen.fits, [overrides.get(key), stored.get(key)]), seen.simplest())
        wanted = overrides.get(key, seen)
        if seen != (list(wanted) if isinstance(wanted, tuple) else wanted):
            raise AtdsrError(f"{key} cannot be {wanted!r}: the tensors show that it is {seen!r}")
        keys[key] = seen
    for key, published in reading.hidden.items():
        if stored.get(key) is not None:
            keys[key], sources[key] = stored[key], "metadata"
        elif published is UNKNOWN and key not in overrides:
            raise AtdsrError(f"{key} is not the published one, and the file does not say it; override it")
        else:
            keys[key], sources[key] = published, "published value"
    for key in stored if checkpoint.is_ours else ():
        if key not in keys:
            keys[key], sources[key] = stored[key], "metadata"
    for key in overrides.keys() - reading.revealed.keys():
        keys[key], sources[key] = overrides[key], "override"
    return Detection(networks.resolve(keys), sources)


def spelt_out(config: archs.NetworkConfig) -> dict[str, Any]:
    """`network_g` with the mean that is in effect, which may be left out or given as one number."""
    settings = config.network_g()
    if isinstance(config, archs.ATDConfig):
        settings["mean"] = list(config.channel_means)
    return settings


def describe(config: archs.NetworkConfig) -> str:
    """A network in a few words, such as `ATD (cvpr) x4`."""
    edition = getattr(config, "edition", None)
    return (
        config.type + (f" ({edition})" if edition else "") + (f" x{config.scale}" if config.scale > 1 else "")
    )
