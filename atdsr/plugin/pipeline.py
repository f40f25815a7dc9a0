"""The helpers replaced in BasicSR's pipelines for a run of RestorationModel. The loops stay as they are."""

import atexit
import logging
import os
import weakref
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import torch
from basicsr.data import build_dataset
from basicsr.models import build_model
from basicsr.utils import init_wandb_logger, mkdir_and_rename
from torch.utils.data import DataLoader

from atdsr.data.stream import BatchPlan, SampleStream, stages_of
from atdsr.errors import AtdsrError
from atdsr.options.training import TrainOptions
from atdsr.plugin.logs import quiet_logger
from atdsr.plugin.resume import continue_settings, find_start, refuse_to_archive, starting_weights
from atdsr.training import ranks
from atdsr.training.curves import Curves
from atdsr.training.monitor import StepLogger
from atdsr.training.supervision import supervised_batches

logger = logging.getLogger("basicsr")

_LOADER_KEYS = ("prefetch_mode", "pin_memory", "persistent_workers")
_open_batches: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()


def prepare_run(opt: dict[str, Any], pipeline_globals: dict[str, Any]) -> Callable[..., Any] | None:
    """Set up the namespace of BasicSR's train.py or test.py. Returns what finds a training run's state."""
    if not opt["dist"] and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise AtdsrError(
            "several processes were started, and would overwrite each other: add --launcher pytorch"
        )
    for dataset in opt["datasets"].values():
        # BasicSR's `cpu` prefetcher hangs after a data error, and its other settings fail on a CPU or
        # without workers. Our loader reads ahead, and pins memory for a GPU, by itself.
        for key in _LOADER_KEYS:
            dataset.pop(key, None)
    pipeline_globals["get_root_logger"] = quiet_logger
    if not opt["is_train"]:
        refuse_to_archive(Path(opt["path"]["results_root"]), starting_weights(opt))
        return None
    run = TrainingRun(opt)
    pipeline_globals.update(run.seams())
    return run.find_state


class TrainingRun:
    """Stands in for the pipeline's helpers, and for its sampler and loader."""

    def __init__(self, opt: dict[str, Any]) -> None:
        self.opt = opt
        self.options = TrainOptions.model_validate(opt["train"])
        self.state: dict[str, Any] | None = None
        self.notes: list[str] = []  # there is no log yet when they come up
        opt["batch_devices"] = max(opt["world_size"], 0 if opt["num_gpu"] == "auto" else opt["num_gpu"])

    def seams(self) -> dict[str, Any]:
        return {
            "init_tb_loggers": self.init_tb_loggers,
            "create_train_val_dataloader": self.create_loaders,
            "build_model": self.build_model,
            "MessageLogger": self.message_logger,
        }

    def find_state(self, opt: dict[str, Any]) -> dict[str, Any] | None:
        # One rank decides for all, so that they agree, and so that only its node needs the files.
        state, self.notes = ranks.on_main(lambda: find_start(opt))
        if state is None:
            refuse_to_archive(Path(opt["path"]["experiments_root"]), starting_weights(opt))
        else:
            self.notes += continue_settings(opt, state["settings"])
            self.state = {key: state[key] for key in ("iter", "samples", "settings")}
        return state

    def init_tb_loggers(self, opt: dict[str, Any]) -> Any:
        """As BasicSR's, which however turns TensorBoard off for any name that contains "debug"."""
        self.tb_logger = None
        if opt["logger"]["use_tb_logger"] and opt["rank"] == 0:
            folder = str(Path(opt["root_path"], "tb_logger", opt["name"]))
            if "debug" in opt["name"] and self.state is None:
                mkdir_and_rename(folder)
            if (opt["logger"].get("wandb") or {}).get("project"):
                init_wandb_logger(opt)
            self.tb_logger = Curves(folder)
        return self.tb_logger

    def create_loaders(self, opt: dict[str, Any], _: logging.Logger) -> tuple[Any, Any, list[Any], int, int]:
        """One epoch of exactly the steps that are left. BasicSR's can end early, and repeat their crops."""
        for note in self.notes:
            logger.warning(note)
        block = opt["datasets"]["train"]
        datasets = {key: build_set(key, dataset) for key, dataset in opt["datasets"].items()}
        opt["train_images"] = len(datasets["train"])
        if self.state and (before := self.state["settings"]["train_images"]) != opt["train_images"]:
            logger.warning(f"datasets.train had {before} images and has {opt['train_images']} from here on.")
        done = (self.state["iter"], self.state["samples"]) if self.state else (0, 0)
        plan = BatchPlan(stages_of(block), opt["batch_devices"] * self.options.accumulation_steps, *done)
        self.stream = SampleStream(
            datasets.pop("train"),
            plan,
            opt["manual_seed"],
            shuffle=block.get("use_shuffle", True),
            mixing=self.options.mixing_augs,
            rank=opt["rank"],
            world_size=opt["world_size"],
        )
        self._describe_batches()
        self.val_loaders = [DataLoader(dataset) for dataset in datasets.values()]
        return self, self, self.val_loaders, 0, self.options.total_iter

    def _describe_batches(self) -> None:
        plan, devices, world_size = self.stream.plan, self.opt["batch_devices"], self.opt["world_size"]
        batches = " then ".join(str(stage.device_batch * plan.batches_per_step) for stage in plan.stages)
        logger.info(
            f"Training on {len(self.stream.dataset)} images for {self.options.total_iter} steps, "
            f"with an effective batch of {batches} on {world_size} device(s)."
        )
        if devices > world_size:
            logger.warning(
                f"This run was set up for {devices} devices and has {world_size}. Gradient accumulation "
                f"keeps its effective batch of {batches}. Start it with torchrun to use several GPUs."
            )
        elif world_size == 1 and ranks.uses_gpu(self.opt["num_gpu"]) and torch.cuda.device_count() > 1:
            logger.warning("This run uses one GPU. Start it with torchrun to use the others.")
        elif devices < world_size:
            logger.warning(
                f"This run began on {devices} device(s). Its batch is now divided among {world_size}."
            )

    def build_model(self, opt: dict[str, Any]) -> Any:
        self.model = build_model(opt)
        return self.model

    def message_logger(self, opt: dict[str, Any], start_iter: int, tb_logger: Any) -> StepLogger:
        return StepLogger(opt, start_iter, tb_logger, self.model, len(self.stream.dataset))

    def set_epoch(self, epoch: int) -> None:
        """The stream shuffles by itself."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # The pipeline makes two iterators and drops the first. This one starts no workers until it is read.
        batches = supervised_batches(self.model, self.stream, self.val_loaders, self.tb_logger)
        _open_batches.add(batches)
        atexit.register(close_batches)  # only now, so that it runs before multiprocessing joins the workers
        return batches


def close_batches() -> None:
    """An error in the pipeline's loop leaves them suspended, with their workers and signal handlers."""
    for batches in list(_open_batches):
        batches.close()


def build_set(key: str, block: dict[str, Any]) -> Any:
    dataset = build_dataset({"name": key, **block})
    if len(dataset) == 0:
        raise AtdsrError(f"datasets.{key}: has no images")
    return dataset
