"""What a run of BasicSR's own models, such as `SRModel` with one of our networks, needs to start anywhere."""

import sys
from pathlib import Path
from typing import Any

import torch
from basicsr.utils import check_resume

from atdsr.checkpoints import read_torch_file
from atdsr.options.training import LoggerOptions, ValOptions
from atdsr.options.translation import blocks_under

_STOCK_LOGGER_KEYS = {"print_freq", "save_checkpoint_freq", "use_tb_logger"}
_STOCK_VAL_KEYS = {"val_freq", "save_img", "suffix"}


def prepare_run(opt: dict[str, Any], pipeline: dict[str, Any]) -> None:
    _fit_devices(opt)
    _mend_small_errors(opt)
    if opt["is_train"]:
        pipeline["load_resume_state"] = load_resume_state
        if "debug" in opt["name"] and opt["logger"]["use_tb_logger"]:
            _warn('BasicSR writes no TensorBoard events for a run whose name contains "debug".')


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)  # There is no log yet.


def _fit_devices(opt: dict[str, Any]) -> None:
    asked, present = opt["num_gpu"], torch.cuda.device_count()
    if asked == "auto" or (asked > present and not (opt["dist"] and present)):
        opt["num_gpu"] = present
        if asked != "auto" and asked > 1 and opt["is_train"] and not opt["dist"]:
            _warn(
                f"num_gpu is {asked}, but there are {present} GPUs, so the batch is smaller than "
                "the file asks for. With model_type: RestorationModel it is kept by accumulation."
            )


def _mend_small_errors(opt: dict[str, Any]) -> None:
    """Each of these stops stock BasicSR with a message that does not name the key."""
    for dataset in opt["datasets"].values():
        if dataset["phase"] != "train" or not dataset.get("num_worker_per_gpu"):
            dataset["persistent_workers"] = False
        if opt["num_gpu"] == 0:
            dataset["pin_memory"] = False
            if dataset.get("prefetch_mode") == "cuda":
                dataset["prefetch_mode"] = None
    for _, block in blocks_under(opt, "train"):
        if isinstance(block.get("betas"), list):
            block["betas"] = [float(beta) for beta in block["betas"]]
    if opt["is_train"]:
        opt["logger"] = LoggerOptions().model_dump(include=_STOCK_LOGGER_KEYS) | (opt.get("logger") or {})
    else:
        opt["val"] = opt.get("val") or {}
    if opt.get("val") is not None:
        opt["val"] = ValOptions().model_dump(include=_STOCK_VAL_KEYS) | opt["val"]


def load_resume_state(opt: dict[str, Any]) -> Any:
    """BasicSR's needs a GPU, and looks for states under the working directory whatever the run's root."""
    path = opt["path"]
    if opt["auto_resume"]:
        states = [state for state in Path(path["training_states"]).glob("*.state") if state.stem.isdigit()]
        if states:
            path["resume_state"] = str(max(states, key=lambda state: int(state.stem)))
    if not path.get("resume_state"):
        return None
    state = read_torch_file(path["resume_state"])
    check_resume(opt, state["iter"])
    return state
