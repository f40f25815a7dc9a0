"""The model class that BasicSR's pipelines drive."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from basicsr.archs import build_network
from basicsr.models.base_model import BaseModel
from basicsr.models.sr_model import SRModel
from torch import Tensor, nn
from torch.optim import Optimizer

from atdsr.checkpoints import load_weights
from atdsr.errors import AtdsrError
from atdsr.evaluation.report import SetReport
from atdsr.fast.tensors import tf32
from atdsr.options.training import TrainOptions
from atdsr.training import ranks
from atdsr.training.adversary import Adversary
from atdsr.training.average import MovingAverage
from atdsr.training.best import BestScores, deciding
from atdsr.training.checkpointing import Checkpointer
from atdsr.training.objective import Objective
from atdsr.training.optimizers import build_optimizers, weights_of
from atdsr.training.schedules import learning_rate
from atdsr.training.step import Batch, Stepper
from atdsr.training.stopping import StopRequest
from atdsr.training.validation import Validator

logger = logging.getLogger("basicsr")


class RestorationModel(SRModel):
    """Trains and tests any registered network on pairs of images.

    `net_g` is the bare network, whether or not it is compiled or runs on several ranks. A subclass overrides
    `predict` or `losses`, or at most `feed_data` and `optimize_parameters` (docs/extending.md).
    """

    def __init__(self, opt: dict[str, Any]) -> None:
        # SRModel's constructor assumes CUDA, and loads checkpoints of one layout only.
        BaseModel.__init__(self, opt)
        self.device = torch.device("cuda" if ranks.uses_gpu(opt["num_gpu"]) else "cpu")
        self.net_g = self._build("g")
        self.average: MovingAverage | None = None
        self.batch: Batch = {}
        self._stepped: bool | None = None
        self.stop = StopRequest()
        self.validator = Validator(opt, self.stop)
        count = sum(parameter.numel() for parameter in self.net_g.parameters())
        logger.info(f"Network: {type(self.net_g).__name__}, with parameters: {count:,d}, on {self.device}")
        self._load_pretrained(self.net_g, "g", opt["path"].get("param_key_g"))
        if self.is_train:
            self.init_training_settings()

    def predict(self, net: nn.Module, batch: Batch) -> Tensor:
        """The training output of `net`. `batch` has everything that the dataset gave, on the device."""
        return net(batch["lq"])

    def losses(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The terms whose sum is minimised, by the names that they are logged under."""
        return self.objective(output, batch["gt"], partial(self._ema_output, batch))

    def feed_data(self, data: Batch) -> None:
        for key in data.keys() & {"lq", "gt"}:
            setattr(self, key, data[key].to(self.device, non_blocking=True))

    def optimize_parameters(self, current_iter: int) -> None:
        self._in_stepper = True
        self._stepped = self.stepper(
            {**self.batch, "lq": self.lq, "gt": self.gt}, self.optimizers, current_iter
        )
        self._in_stepper = False
        self.log_dict = self.stepper.log

    def _build(self, role: str) -> nn.Module:
        try:
            return build_network(self.opt[f"network_{role}"]).to(self.device)
        except TypeError as error:
            raise AtdsrError(f"network_{role}: {error}") from error

    def _load_pretrained(self, net: nn.Module, role: str, param_key: str | None) -> None:
        paths = self.opt["path"]
        path, strict = paths.get(f"pretrain_network_{role}"), paths.get(f"strict_load_{role}", True)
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
        self.ema_decay = self.options.ema_decay
        self.best = BestScores(self.validator.metrics, *deciding(self.opt))
        self.checkpointer = Checkpointer(self)
        trainee = self.net_g.train()
        if self.opt.get("dist"):
            unused = self.opt.get("find_unused_parameters", False)
            trainee = ranks.data_parallel(self.net_g, find_unused_parameters=unused)
        if self.ema_decay:
            twin = self._build("g")
            self.average = MovingAverage(self.net_g, twin, self.ema_decay)
            if self.opt["path"].get("param_key_g") is not None:  # otherwise net_g has the file's EMA already
                self._load_pretrained(twin, "g", None)
        if self.opt.get("compile"):
            # In place, because torch.compile's wrapper would rename every weight.
            getattr(self.net_g, "compile_blocks", self.net_g.compile)()
        self.objective = Objective(self.options).to(self.device)
        self.optimizers = build_optimizers(self.net_g, self.options.optim_g)
        self.optimizer_g, adversary = self.optimizers[0], None
        if self.opt.get("network_d"):
            self.net_d = self._build("d")
            self._load_pretrained(self.net_d, "d", self.opt["path"].get("param_key_d"))
            adversary = Adversary(self.net_d, self.options)
            self.optimizers += adversary.optimizers
        seed = self.opt.get("manual_seed") or 0
        self.stepper = Stepper(trainee, self.predict, self.losses, adversary, self.options, seed, self.stop)
        # On the instance, and so around whatever a subclass has put in their place.
        self._in_stepper = self._has_begun = False
        self.__dict__.update(
            feed_data=partial(self._feed, self.feed_data),
            optimize_parameters=partial(self._step, self.optimize_parameters),
        )

    def _feed(self, feed_data: Callable[[Batch], None], data: Batch) -> None:
        self.batch = data
        self.stepper.seed_draws(data)
        feed_data(data)

    def _step(self, optimize_parameters: Callable[[int], None], step: int) -> None:
        if not self._has_begun:
            self._begin()
        self._stepped = None
        with tf32(allowed=self.options.use_tf32):
            optimize_parameters(step)
        if self._stepped is None:  # a subclass has taken the step by itself
            self._stepped = True
            values = {name: torch.as_tensor(value) for name, value in getattr(self, "log_dict", {}).items()}
            self.log_dict = self.stepper.agree(
                {name: v.detach().to(self.device) for name, v in values.items()}
            )
            if not all(map(math.isfinite, self.log_dict.values())):
                raise AtdsrError(f"training stopped at step {step}, unsaved: {self.log_dict} is not finite")
        if self._stepped and self.average is not None:
            self.average.update()
        self.steps_done = step
        self.samples_done += self.batch.get("step_samples", len(self.lq) * ranks.world_size())

    def _begin(self) -> None:
        """Only now is it certain that a subclass has added all its modules and optimisers."""
        self._has_begun = True
        for module in self.checkpointer.other_modules().values():
            ranks.share_weights(module)
        for optimizer in self.optimizers:
            optimizer.register_step_pre_hook(self._average_gradients)

    def _average_gradients(self, optimizer: Optimizer, *_: Any) -> None:
        if not self._in_stepper:
            ranks.average_gradients(weights_of([optimizer]))

    def model_ema(self, decay: float = 0.999) -> None:
        """Nothing to do: the average is updated after every step."""

    @property
    def net_g_ema(self) -> nn.Module:
        if self.average is None:
            raise AttributeError("net_g_ema")  # SRModel asks with hasattr
        return self.average.network()

    def _ema_output(self, batch: Batch) -> Tensor:
        with torch.no_grad(), self.stepper.autocast():
            return self.predict(self.net_g_ema, batch).float()

    def update_learning_rate(self, current_iter: int, warmup_iter: int = -1) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(self.options, optimizer.defaults["lr"], current_iter)

    def get_current_learning_rate(self) -> list[float]:
        return [group["lr"] for optimizer in self.optimizers for group in optimizer.param_groups]

    def validation(self, dataloader: Any, current_iter: Any, tb_logger: Any, save_img: bool = False) -> None:
        ranks.share_buffers(self.net_g)
        net = self.net_g if self.average is None else self.net_g_ema
        report = self.validator(net, dataloader.dataset, current_iter, tb_logger, save_img=save_img)
        if report is None:
            return
        self.metric_results = report.means()
        if self.is_train and self._best_is_comparable(report, dataloader.dataset):
            if self.best.record(report, current_iter):
                self.checkpointer.save_best()
            self.checkpointer.update_state(current_iter)

    def _best_is_comparable(self, report: SetReport, dataset: Any) -> bool:
        """Score the best weights again if the images or the metric have changed. False if a signal came."""
        if not self.best.needs_rescoring(report):
            return True
        best = self.checkpointer.read_best()
        if best is None:
            self.best.start_from(None, 0)
            return True
        net = self._build("g")
        net.load_state_dict(best.get("params_ema", best["params"]))
        logger.info(f"Scoring net_g_best.pth on {report.name} as it is now.")
        if rescored := self.validator.measure(net, dataset):
            self.best.start_from(rescored, best.get("iter", 0))
        return rescored is not None

    def save(self, epoch: int, current_iter: int) -> None:
        """Save a checkpoint to resume from. -1 stands for the end of the run, which gets `latest` as well."""
        self.checkpointer.save(self.steps_done if current_iter == -1 else current_iter)
        if current_iter == -1:
            self.checkpointer.save_weights("latest")

    def resume_training(self, resume_state: Mapping[str, Any]) -> None:
        """Continue from what `atdsr.training.saved.read_state` returned."""
        self.checkpointer.restore(resume_state)
