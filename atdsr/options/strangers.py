"""Option files of other trainers, which look like BasicSR's and are not."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from atdsr.errors import AtdsrError

_REDUX_KEYS = {"use_amp", "amp_bf16", "use_channels_last", "fast_matmul", "use_compile"}


def _refusal(path: Path, trainer: str) -> AtdsrError:
    return AtdsrError(
        f"{path}: is an option file of {trainer}, whose keys differ from BasicSR's. Start from "
        "`atdsr init --task photo --data YOUR_IMAGES`, with `--weights FILE` to go on from a checkpoint"
    )


def refuse_by_name(path: Path) -> None:
    if path.suffix.lower() == ".toml":
        raise _refusal(path, "neosr (TOML)")


def refuse_by_keys(path: Path, values: Mapping[str, Any]) -> None:
    if "model_type" not in values and not _REDUX_KEYS.isdisjoint(values):
        raise _refusal(path, "traiNNer-redux")
