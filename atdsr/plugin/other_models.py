"""What a run of BasicSR's own models, such as `SRModel` with one of our networks, needs to start anywhere."""

import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from basicsr.models.base_model import BaseModel
from basicsr.utils import check_resume, get_root_logger
from basicsr.utils.dist_util import master_only
from basicsr.utils.registry import MODEL_REGISTRY
from torch import nn

from atdsr.checkpoints import load_weights, read_torch_file, save_checkpoint
from atdsr.data.options import as_list
from atdsr.errors import AtdsrError
from atdsr.options.training import LoggerOptions, ValOptions
from atdsr.options.translation import MODEL, blocks_under
from atdsr.training.saved import RunFolder
from atdsr.training.settings import network_settings

_STOCK_LOGGER_KEYS = {"print_freq", "save_checkpoint_freq", "use_tb_logger"}
_STOCK_VAL_KEYS = {"val_freq", "save_img", "suffix"}
_NEED_A_GPU = ("RealESRGANModel", "RealESRNetModel")


class _OurCheckpoints(BaseModel):
    """Reads every layout and the bundled names, and saves atomically with the network's settings."""

    def load_network(
        self, net: nn.Module, load_path: str, strict: bool = True, param_key: Any = "params"
    ) -> None:
        report = load_weights(self.get_bare_model(net), load_path, param_key=param_key, strict=strict)
        get_root_logger().info(str(report))

    @master_only
    def save_network(self, net: Any, net_label: str, current_iter: int, param_key: Any = "params") -> None:
        if net_label != "net_g":
            super().save_network(net, net_label, current_iter, param_key)
            return
        nets = [self.get_bare_model(each) for each in as_list(net)]
        groups = {key: each.state_dict() for key, each in zip(as_list(param_key), nets, strict=True)}
        path = Path(
            self.opt["path"]["models"], f"net_g_{'latest' if current_iter == -1 else current_iter}.pth"
        )
        save_checkpoint(path, groups, network_settings(nets[0], self.opt))


def _build_model(opt: dict[str, Any]) -> Any:
    model = MODEL_REGISTRY.get(opt["model_type"])
    if issubclass(model, BaseModel):
        # Just above BaseModel, so that a model's own ways of loading and saving still come first.
        model = type(model.__name__, (model, _OurCheckpoints), {})
    return model(deepcopy(opt))


def prepare_run(opt: dict[str, Any], pipeline: dict[str, Any]) -> Callable[..., Any] | None:
    _fit_devices(opt)
    if opt["num_gpu"] == 0 and opt["model_type"].removesuffix("_basicsr") in _NEED_A_GPU:
        raise AtdsrError(
            f"model_type: {opt['model_type']} runs only on a GPU. "
            f"With model_type: {MODEL}, this file runs anywhere"
        )
    _mend_small_errors(opt)
    pipeline["build_model"] = _build_model
    if opt["is_train"] and "debug" in opt["name"] and opt["logger"]["use_tb_logger"]:
        _warn('BasicSR writes no TensorBoard events for a run whose name contains "debug".')
    return find_state if opt["is_train"] else None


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


def find_state(opt: dict[str, Any]) -> Any:
    """BasicSR's needs a GPU, and looks for states under the working directory whatever the run's root."""
    path = opt["path"]
    folder = RunFolder(Path(path["experiments_root"]))
    if opt["auto_resume"] and (steps := folder.steps()):
        path["resume_state"] = str(folder.state(steps[-1]))
    if not path.get("resume_state"):
        return None
    state = read_torch_file(path["resume_state"])
    check_resume(opt, state["iter"])
    return state
