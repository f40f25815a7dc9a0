"""Deciding where a run starts, in place of BasicSR's `load_resume_state`.

That function needs a GPU, and takes the highest number even if its files are damaged. If it finds
nothing, the pipeline moves the run aside and starts from zero.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from basicsr.utils import mkdir_and_rename

from atdsr.errors import AtdsrError
from atdsr.training.best import deciding
from atdsr.training.saved import IncompleteCheckpoint, RunFolder, read_state, run_of
from atdsr.training.settings import changes, run_settings

# While these stay as they are, a resumed run keeps its effective batch on any number of ranks.
_BATCH_KEYS = {
    "num_gpu",
    "train.accumulation_steps",
    "datasets.train.batch_size_per_gpu",
    "datasets.train.mini_batch_sizes",
}
_DERIVED_KEYS = {"batch_devices", "train_images"}  # saved with the options, but in no option file


def find_start(opt: Mapping[str, Any]) -> tuple[dict[str, Any] | None, list[str]]:
    """The state to resume from, if any, and notes for the log. Makes the run's folder ready for it."""
    folder, notes = RunFolder(Path(opt["path"]["experiments_root"])), list[str]()
    if automatic := opt["auto_resume"] and bool(folder.steps()):
        state = _newest_complete(folder, notes)
    elif opt["path"].get("resume_state"):
        path = Path(opt["path"]["resume_state"])
        state = read_state(path)
        if run_of(path).root != folder.root.resolve():  # a branch of another run, which stays as it is
            refuse_to_archive(folder.root, [path])
            mkdir_and_rename(str(folder.root))
    else:
        return None, notes
    if state["iter"] > opt["train"]["total_iter"]:
        raise AtdsrError(f"train.total_iter: the run being resumed is past it, at step {state['iter']}")
    try:
        folder.remove_partial_files()
        aside = folder.set_aside_after(state["iter"], abandon=not automatic)
    except OSError as error:
        raise AtdsrError(f"{error.filename or folder.root}: cannot be moved: {error.strerror}") from error
    if aside:
        notes.append(f"The checkpoints after step {state['iter']} were moved to {aside}.")
    if later_best := folder.weights_after(state["iter"], "best").get("best"):
        state["best"] = later_best  # reached between that checkpoint and a crash: worse weights must not win
    elif state["best"] and not folder.recover_best(_best_step(opt, state["best"])):
        state["best"] = {}  # or a run that never beats that score would end without best weights
        notes.append("This folder has no net_g_best.pth for that step, so best scores start afresh.")
    return state, notes


def _best_step(opt: Mapping[str, Any], records: Mapping[Any, Any]) -> int:
    """The step at which the first metric of the first validation set was best; 0 if there is none."""
    name, metric = deciding(opt)
    return records.get(name, {}).get(metric, {}).get("iter", 0)


def _newest_complete(folder: RunFolder, notes: list[str]) -> dict[str, Any]:
    for step in reversed(folder.steps()):
        try:
            return read_state(folder.state(step))
        except IncompleteCheckpoint as error:
            notes.append(f"Cannot resume from step {step}. {error}")
    raise AtdsrError(
        "\n".join([f"{folder.root}: has no checkpoint to resume from; it is left as it is.", *notes])
    )


def starting_weights(opt: Mapping[str, Any]) -> list[str | None]:
    return [path for key, path in opt["path"].items() if key.startswith("pretrain_network_")]


def refuse_to_archive(root: Path, needed: Iterable[str | Path | None]) -> None:
    """A new run moves an older one of its name aside, and with it any file that it was about to read."""
    for path in filter(None, needed):
        if Path(path).resolve().is_relative_to(root.resolve()):
            raise AtdsrError(
                f"{path}: lies in {root}, which a new run of the same name would move aside. "
                "Change `name`, or continue that run with --auto_resume"
            )


def continue_settings(opt: dict[str, Any], saved: Mapping[str, Any]) -> list[str]:
    """Take over what has to stay as it was. Returns a note on each edit, all of which take effect."""
    opt["path"].update(pretrain_network_g=None, pretrain_network_d=None)
    if opt.get("seed_was_drawn"):
        opt["manual_seed"] = saved["manual_seed"]
    edits = [edit for edit in changes(saved, run_settings(opt)) if edit[0] not in _DERIVED_KEYS]
    if not _BATCH_KEYS & {key for key, _, _ in edits}:
        opt["batch_devices"] = saved["batch_devices"]
    return [f"{key} was {old} and is {new} from here on." for key, old, new in edits]
