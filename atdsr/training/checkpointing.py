"""What of a model goes into a run's files, and how it comes back."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from atdsr.checkpoints import save_checkpoint
from atdsr.errors import AtdsrError
from atdsr.options.training import LoggerOptions
from atdsr.training import ranks
from atdsr.training.optimizers import load_moments, moments, weights_of
from atdsr.training.saved import RunFolder
from atdsr.training.settings import network_settings, run_settings


class Checkpointer:
    def __init__(self, model: Any) -> None:
        """`model` is a `RestorationModel` that trains."""
        self.model, self.opt = model, model.opt
        self._settings = network_settings(model.net_g, self.opt)
        self._saved_at: int | None = None

    @property
    def folder(self) -> RunFolder:
        return RunFolder(Path(self.opt["path"]["experiments_root"]))

    def other_modules(self) -> dict[str, nn.Module]:
        """The model's attributes that learn beside `net_g`: the discriminator, and a subclass's own."""
        unclaimed = set(weights_of(self.model.optimizers)) - set(self.model.net_g.parameters())
        modules = {}
        for name, module in vars(self.model).items():
            if isinstance(module, nn.Module) and not unclaimed.isdisjoint(module.parameters()):
                modules[name] = module
                unclaimed -= set(module.parameters())
        if unclaimed:
            raise AtdsrError(
                f"{type(self.model).__name__}: an optimiser has weights that could not be saved. "
                "Keep them in an nn.Module that is an attribute of the model"
            )
        return modules

    def _weight_names(self) -> dict[Tensor, str]:
        named = [
            *nn.ModuleDict(self.other_modules()).named_parameters(),
            *self.model.net_g.named_parameters(),
        ]
        return {weight: name for name, weight in named}

    def save(self, step: int) -> None:
        if step != self._saved_at:
            self.save_weights(step)
            self._save_state(step)
            self._saved_at = step

    def update_state(self, step: int) -> None:
        """The loop saves before it validates, so that state lacks the scores."""
        if step == self._saved_at:
            self._save_state(step)

    def save_weights(self, label: str | int) -> None:
        self._save_generator(label)
        if self.opt.get("network_d"):
            weights, path = {"params": self.model.net_d.state_dict()}, self.folder.weights(label, "d")
            ranks.on_main(partial(save_checkpoint, path, weights, self.opt["network_d"]))

    def save_best(self) -> None:
        self._save_generator("best", best=self.model.best.records)

    def read_best(self) -> dict[str, Any] | None:
        return ranks.on_main(lambda: self.folder.weights_after(-1, "best")) or None

    def _save_generator(self, label: str | int, **extras: Any) -> None:
        model = self.model
        weights = {"params": model.net_g.state_dict()}
        if model.average is not None:
            weights["params_ema"] = model.net_g_ema.state_dict()
        path, settings = self.folder.weights(label), self._settings
        ranks.on_main(partial(save_checkpoint, path, weights, settings, iter=model.steps_done, **extras))

    def _save_state(self, step: int) -> None:
        keep = LoggerOptions.model_validate(self.opt.get("logger") or {}).keep_checkpoints
        ranks.on_main(lambda: self.folder.save_state(self._state(step), keep))

    def _state(self, step: int) -> dict[str, Any]:
        model, names = self.model, self._weight_names()
        return {
            "epoch": 0,  # BasicSR's loop sees the whole stream as one epoch
            "iter": step,
            "samples": model.samples_done,
            "optimizers": [moments(names, optimizer) for optimizer in model.optimizers],
            "modules": {name: module.state_dict() for name, module in self.other_modules().items()},
            "scaler": model.stepper.scaler.state_dict(),
            "skipped_in_a_row": model.stepper.skipped_in_a_row,
            "best": model.best.records,
            "settings": run_settings(self.opt),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        model, weights = self.model, state["weights"]
        _load(model.net_g, weights["params"], "network_g")
        if model.average is not None:
            model.net_g_ema.load_state_dict(weights.get("params_ema", weights["params"]))
        modules, saved = self.other_modules(), state.get("modules", {})
        if changed := modules.keys() ^ saved.keys():
            raise AtdsrError(
                f"{_option_for(min(changed))}: a run cannot gain or lose a network as it resumes. "
                "Start a new run from its weights, with path.pretrain_network_g"
            )
        for name, module in modules.items():
            _load(module, saved[name], _option_for(name))
        load_moments(self._weight_names(), model.optimizers, state["optimizers"])
        if state["scaler"]:
            model.stepper.scaler.load_state_dict(state["scaler"])
        model.stepper.skipped_in_a_row = state["skipped_in_a_row"]
        model.best.records = state["best"]
        model.steps_done, model.samples_done = state["iter"], state["samples"]


def _option_for(attribute: str) -> str:
    return "network_d" if attribute == "net_d" else attribute


def _load(net: nn.Module, weights: Mapping[str, Tensor], key: str) -> None:
    try:
        net.load_state_dict(weights)
    except RuntimeError as error:
        reason = str(error).splitlines()[1].strip()[:200]
        raise AtdsrError(f"{key}: is not the network of the run being resumed. {reason}") from error
