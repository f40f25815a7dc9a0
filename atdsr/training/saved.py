"""The files of a saved run, format version 1 (docs/runs.md).

A checkpoint is `models/net_g_N.pth`, a GAN's `net_d_N.pth`, and `training_states/N.state`. Each is written
atomically, the state last, and deleted in the opposite order: a state on disk always has its weights.
"""

import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from atdsr.checkpoints import read_torch_file, write_torch_file
from atdsr.errors import AtdsrError
from atdsr.files import PARTIAL_SUFFIX, atomic_write

FORMAT_VERSION = 1


class IncompleteCheckpoint(AtdsrError):
    """A checkpoint that an earlier one may stand in for."""


@dataclass(frozen=True)
class RunFolder:
    root: Path

    def weights(self, label: int | str, role: str = "g") -> Path:
        return self.root / "models" / f"net_{role}_{label}.pth"

    def files(self, step: int) -> list[Path]:
        return [self.state(step), self.weights(step), self.weights(step, "d")]

    def state(self, step: int) -> Path:
        return self.root / "training_states" / f"{step}.state"

    def steps(self) -> list[int]:
        """The steps that have a state, oldest first."""
        names = (path.name for path in self.state(0).parent.glob("*.state"))
        return sorted(int(name.split(".")[0]) for name in names if re.fullmatch(r"[0-9]+\.state", name))

    def save_state(self, state: Mapping[str, Any], keep: int | None) -> None:
        """Complete the checkpoint whose weights are written, then delete all but the newest `keep`."""
        write_torch_file(self.state(state["iter"]), {"format_version": FORMAT_VERSION, **state})
        for step in self.steps()[:-keep] if keep else []:
            for path in self.files(step):
                path.unlink(missing_ok=True)

    def set_aside_after(self, step: int, *, abandon: bool) -> Path | None:
        """Move later checkpoints away, or the next `--auto_resume` would jump to the abandoned history.

        With `abandon`, the best and latest weights go too if they are later.
        """
        later = [other for other in self.steps() if other > step]
        labels = [label for label in ("best", "latest") if self.weights(label).exists()]
        abandoned = [label for label in labels if abandon and self.weights_after(step, label)]
        if not later and not abandoned:
            return None
        aside = Path(tempfile.mkdtemp(prefix=time.strftime("superseded_%Y%m%d_%H%M%S_"), dir=self.root))
        for other in later:
            for source, target in zip(self.files(other), RunFolder(aside).files(other), strict=True):
                if source.exists():
                    target.parent.mkdir(exist_ok=True)
                    source.rename(target)
        for label in labels:  # those that stay will be overwritten
            transfer = Path.rename if label in abandoned else shutil.copyfile
            RunFolder(aside).weights(label).parent.mkdir(exist_ok=True)
            for role in filter(lambda role: self.weights(label, role).exists(), "gd"):
                transfer(self.weights(label, role), RunFolder(aside).weights(label, role))
        return aside

    def weights_after(self, step: int, label: str) -> dict[str, Any]:
        """The content of that weights file if it was saved after `step`; otherwise nothing."""
        try:
            content = _read(self.weights(label))
        except IncompleteCheckpoint:
            return {}
        return content if content.get("iter", 0) > step else {}

    def recover_best(self, step: int) -> bool:
        """Whether there are best weights. If they are gone, those of `step` take their place."""
        if not self.weights("best").exists() and self.weights(step).exists():
            with atomic_write(self.weights("best")) as file:
                file.write(self.weights(step).read_bytes())
        return self.weights("best").exists()

    def remove_partial_files(self) -> None:
        """What a kill in mid-save left behind."""
        for partial in self.root.rglob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()


def run_of(state_path: Path) -> RunFolder:
    return RunFolder(state_path.resolve().parent.parent)


def read_state(path: Path) -> dict[str, Any]:
    """The state at `path`, with the content of its weights file under `weights`."""
    state = _read(path)
    version = state.get("format_version") if isinstance(state, dict) else None
    if version is None:
        raise AtdsrError(
            f"{path}: is not a training state of RestorationModel. To go on from another trainer's run, "
            "give its weights as path.pretrain_network_g, under a new name"
        )
    if version != FORMAT_VERSION:
        raise AtdsrError(f"{path}: has format version {version}; this atdsr reads version {FORMAT_VERSION}")
    return {**state, "weights": _read(run_of(path).weights(state["iter"]))}


def _read(path: Path) -> Any:
    try:
        return read_torch_file(path)
    except AtdsrError as error:
        raise IncompleteCheckpoint(str(error)) from error
