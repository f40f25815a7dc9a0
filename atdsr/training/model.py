"""The model class that BasicSR's pipelines drive."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from basicsr.archs import build_network
from basicsr.models.base_model import BaseModel
from basicsr.models.sr_model import SRModel
from torch import nn

from atdsr.checkpoints import load_weights, save_checkpoint
from atdsr.errors import AtdsrError
from atdsr.options.training import LoggerOptions, TrainOptions
from atdsr.training import ranks
from atdsr.training.average import MovingAverage
from atdsr.training.best import BestScores
from atdsr.training.optimizers import build_optimizers, load_moments, moments
from atdsr.training.saved import RunFolder
from atdsr.training.schedules import learning_rate
from atdsr.training.settings import network_settings, run_settings
from atdsr.training.step import Stepper
from atdsr.training.stopping import StopRequest
from atdsr.training.validation import Validator

logger = logging.getLogger("basicsr")


class RestorationModel(SRModel):
    """Trains and tests any registered network on pairs of images.

    `net_g` is the bare network, whether or not it is compiled or runs on several ranks.
    """

    def __init__(self, opt: dict[str, Any]) -> None:
        # SRModel's constructor assumes CUDA, and loads checkpoints of one layout only.
        BaseModel.__init__(self, opt)
        self.device = torch.device("cuda" if ranks.uses_gpu(opt["num_gpu"]) else "cpu")
        self.net_g = build_network(opt["network_g"]).to(self.device)
        self.average: MovingAverage | None = None
        self.batch: Mapping[str, Any] = {}
        self.stop = StopRequest()
        self.validator = Validator(opt, self.stop)
        count = sum(parameter.numel() for parameter in self.net_g.parameters())
        logger.info(f"Network: {type(self.net_g).__name__}, with parameters: {count:,d}, on {self.device}")
        self._load_pretrained(self.net_g, opt["path"].get("param_key_g"))
        if self.is_train:
            self.init_training_settings()

    def _load_pretrained(self, net: nn.Module, param_key: str | None) -> None:
        path, strict = self.opt["path"].get("pretrain_network_g"), self.opt["path"].get("strict_load_g", True)
        if path is not None:
            report = load_weights(net, path, param_key=param_key, strict=strict)
            logger.log(logging.INFO if report.exact else logging.WARNING, str(report))
            untrained = dict(net.named_parameters()).keys() & {*report.missing, *report.mismatched}
            if untrained and not self.is_train:
                raise AtdsrError(
                    f"path.pretrain_network_g: {path} leaves {len(untrained)} of the network's tensors "
                    f"untrained, such as {min(untrained)}. A test needs them all, whatever strict_load_g says"
                )
        elif not self.is_train:
            raise AtdsrError("path.pretrain_network_g: a test needs weights; without, it would score noise")

    def init_training_settings(self) -> None:
        self.options = TrainOptions.model_validate(self.opt["train"])
        self.steps_done = self.samples_done = 0
        self._saved_at: int | None = None
        self.best = BestScores()
        trainee = self.net_g.train()
        if self.opt.get("dist"):
            unused = self.opt.get("find_unused_parameters", False)
            trainee = ranks.data_parallel(self.net_g, find_unused_parameters=unused)
        if self.options.ema_decay:
            twin = build_network(self.opt["network_g"]).to(self.device)
            self.average = MovingAverage(self.net_g, twin, self.options.ema_decay)
            if self.opt["path"].get("param_key_g") is not None:  # otherwise net_g has the file's EMA already
                self._load_pretrained(twin, None)
        if self.opt.get("compile"):
            # In place, because torch.compile's wrapper would rename every weight.
            getattr(self.net_g, "compile_blocks", self.net_g.compile)()
        self.optimizers = build_optimizers(self.net_g, self.options.optim_g)
        seed = self.opt.get("manual_seed") or 0
        self.stepper = Stepper(trainee, self.optimizers, self.options, seed, self.stop)

    @property
    def net_g_ema(self) -> nn.Module:
        if self.average is None:
            raise AttributeError("net_g_ema")  # SRModel asks with hasattr
        return self.average.network()

    @property
    def folder(self) -> RunFolder:
        return RunFolder(Path(self.opt["path"]["experiments_root"]))

    def update_learning_rate(self, current_iter: int, warmup_iter: int = -1) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(self.options, optimizer.defaults["lr"], current_iter)

    def get_current_learning_rate(self) -> list[float]:
        return [group["lr"] for optimizer in self.optimizers for group in optimizer.param_groups]

    def feed_data(self, data: Mapping[str, Any]) -> None:
        self.batch = data
        for key in data.keys() & {"lq", "gt"}:
            setattr(self, key, data[key].to(self.device, non_blocking=True))

    def optimize_parameters(self, current_iter: int) -> None:
        stepped = self.stepper({**self.batch, "lq": self.lq, "gt": self.gt}, current_iter)
        if stepped and self.average is not None:
            self.average.update()
        self.log_dict = self.stepper.log
        self.steps_done = current_iter
        self.samples_done += self.batch.get("step_samples", len(self.lq) * ranks.world_size())

    def validation(self, dataloader: Any, current_iter: Any, tb_logger: Any, save_img: bool = False) -> None:
        ranks.share_buffers(self.net_g)
        net = self.net_g if self.average is None else self.net_g_ema
        report = self.validator(net, dataloader.dataset, current_iter, tb_logger, save_img=save_img)
        if report is None:
            return
        self.metric_results = report.means()
        if self.is_train:
            if self.best.record(report, self.validator.metrics, current_iter):
                self._save_weights("best", best=self.best.records)
            if self._saved_at == current_iter:  # the loop saves first, so that state lacks these scores
                self._save_state(current_iter)

    def _weights(self) -> dict[str, Any]:
        averaged = {} if self.average is None else {"params_ema": self.net_g_ema.state_dict()}
        return {"params": self.net_g.state_dict(), **averaged}

    def _save_weights(self, label: str | int, **extras: Any) -> None:
        path, settings = self.folder.weights(label), network_settings(self.net_g, self.opt)
        ranks.on_main(
            lambda: save_checkpoint(path, self._weights(), settings, iter=self.steps_done, **extras)
        )

    def save(self, epoch: int, current_iter: int) -> None:
        """Save a checkpoint to resume from. -1 stands for the end of the run, which gets `latest` as well."""
        step = self.steps_done if current_iter == -1 else current_iter
        if step != self._saved_at:
            self._save_weights(step)
            self._save_state(step)
            self._saved_at = step
        if current_iter == -1:
            self._save_weights("latest")

    def _save_state(self, step: int) -> None:
        keep = LoggerOptions.model_validate(self.opt.get("logger") or {}).keep_checkpoints
        ranks.on_main(lambda: self.folder.save_state(self._state(step), keep))

    def _state(self, step: int) -> dict[str, Any]:
        return {
            "epoch": 0,  # BasicSR's loop sees the whole stream as one epoch
            "iter": step,
            "samples": self.samples_done,
            "optimizers": [moments(self.net_g, optimizer) for optimizer in self.optimizers],
            "scaler": self.stepper.scaler.state_dict(),
            "skipped_in_a_row": self.stepper.skipped_in_a_row,
            "best": self.best.records,
            "settings": run_settings(self.opt),
        }

    def resume_training(self, resume_state: Mapping[str, Any]) -> None:
        """Continue from what `atdsr.training.saved.read_state` returned."""
        weights = resume_state["weights"]
        try:
            self.net_g.load_state_dict(weights["params"])
        except RuntimeError as error:
            reason = str(error).splitlines()[1].strip()[:200]
            raise AtdsrError(f"network_g: is not the network of the run being resumed. {reason}") from error
        if self.average is not None:
            self.net_g_ema.load_state_dict(weights.get("params_ema", weights["params"]))
        load_moments(self.net_g, self.optimizers, resume_state["optimizers"])
        if resume_state["scaler"]:
            self.stepper.scaler.load_state_dict(resume_state["scaler"])
        self.stepper.skipped_in_a_row = resume_state["skipped_in_a_row"]
        self.best = BestScores(resume_state["best"])
        self.steps_done, self.samples_done = resume_state["iter"], resume_state["samples"]
