"""Putting a checkpoint's weights into a network that is already built."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs import Restorer
from atdsr.checkpoints.detection import TRAINING_KEYS, describe, detect, spelt_out
from atdsr.checkpoints.storage import Checkpoint, read_checkpoint
from atdsr.errors import AtdsrError

_BIAS_TABLE = "relative_position_bias_table"
# A function of the window size alone, so the network's own copy is always the right one.
_POSITION_INDEX = "relative_position_index"


@dataclass(frozen=True)
class LoadReport:
    """What became of each tensor. `str(report)` is a few lines for the log."""

    path: Path
    param_key: str | None
    loaded: list[str]
    resized: list[str]  # bias tables stretched to another window size
    mismatched: dict[str, str]  # name -> both shapes; the network keeps its own values
    missing: list[str]  # in the network only
    unused: list[str]  # in the file only
    other_settings: list[str]  # in no tensor, and not what the file was saved with

    @property
    def exact(self) -> bool:
        return not self.differences()

    def differences(self) -> list[str]:
        kinds = {
            "resized to the new window": self.resized,
            "of another shape, not loaded": [f"{name} ({why})" for name, why in self.mismatched.items()],
            "not in the file": self.missing,
            "in the file but not in the network": self.unused,
        }
        return [f"{len(names)} {kind}: {_some(names)}" for kind, names in kinds.items() if names]

    def __str__(self) -> str:
        source = f"{self.path} [{self.param_key or 'bare weights'}]"
        headline = f"Loaded {len(self.loaded)} tensors from {source}"
        return "\n  ".join([headline, *self.differences(), *self.other_settings])


def _some(names: Sequence[str], limit: int = 6) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def load_weights(
    net: nn.Module, path: str | Path, *, param_key: str | None = None, strict: bool = True
) -> LoadReport:
    """Load a checkpoint of any layout into `net`, which is left untouched if the file is refused.

    With `strict=False`, whatever fits is carried over, and bias tables are resized to the network's window.
    """
    return apply_checkpoint(net, read_checkpoint(path, param_key), strict=strict)


def apply_checkpoint(net: nn.Module, checkpoint: Checkpoint, *, strict: bool = True) -> LoadReport:
    state = net.state_dict()
    wanted, offered = _learnt(state), _learnt(checkpoint.weights)
    loaded, resized, mismatched = {}, {}, {}
    for name in filter(offered.__contains__, wanted):
        theirs, ours = offered[name], wanted[name]
        if theirs.shape == ours.shape:
            loaded[name] = theirs
        elif not strict and name.endswith(_BIAS_TABLE) and theirs.shape[1:] == ours.shape[1:]:
            resized[name] = resize_bias_table(theirs, len(ours))
        else:
            mismatched[name] = f"file {list(theirs.shape)}, network {list(ours.shape)}"
    report = LoadReport(
        checkpoint.path,
        checkpoint.param_key,
        list(loaded),
        list(resized),
        mismatched,
        missing=[name for name in wanted if name not in offered],
        unused=[name for name in offered if name not in wanted],
        other_settings=_other_settings(net, checkpoint),
    )
    if not report.exact and (strict or not _has_substance(loaded)):
        verdict = "does not fit" if _has_substance(loaded) else "has nothing in common with"
        ours_named = describe(net.config) if isinstance(net, Restorer) else type(net).__name__
        headline = f"{checkpoint.path}: {_holding(checkpoint)}{verdict} the network, {ours_named}. Tensors:"
        raise AtdsrError("\n  ".join([headline, *report.differences()]))
    net.load_state_dict({**state, **loaded, **resized})
    return report


def _holding(checkpoint: Checkpoint) -> str:
    try:
        return f"holds {describe(detect(checkpoint).config)} and "
    except AtdsrError:
        return ""


def _other_settings(net: nn.Module, checkpoint: Checkpoint) -> list[str]:
    if not isinstance(net, Restorer) or not checkpoint.settings:
        return []
    try:
        detection = detect(checkpoint)
    except AtdsrError:
        return []
    theirs, ours = spelt_out(detection.config), spelt_out(net.config)
    return [
        f"{key} is {ours.get(key, 'unset')} here, but the file was saved with {theirs[key]}"
        for key, source in detection.sources.items()
        if source != "tensors" and key not in TRAINING_KEYS and ours.get(key) != theirs[key]
    ]


def _learnt(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in state.items() if _POSITION_INDEX not in name}


def _has_substance(weights: dict[str, Tensor]) -> bool:
    """Whether there is a kernel or a matrix: scalars, biases and bias tables fit unrelated networks too."""
    return any(t.squeeze().ndim > 1 and not name.endswith(_BIAS_TABLE) for name, t in weights.items())


def resize_bias_table(table: Tensor, rows: int) -> Tensor:
    """Stretch a (2w - 1)² x heads table to `rows` offsets. The bias of offset zero stays what it was."""
    old_side, new_side = math.isqrt(len(table)), math.isqrt(rows)
    grid = table.float().T.reshape(1, -1, old_side, old_side)
    return F.interpolate(grid, (new_side, new_side), mode="bicubic").reshape(-1, rows).T
