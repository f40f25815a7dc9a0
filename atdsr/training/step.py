"""One optimiser step: accumulation, mixed precision, clipping, and skipping what is not finite."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from atdsr.data.stream import NETWORK, generator, seed_global_generators
from atdsr.errors import AtdsrError
from atdsr.inference.devices import autocast_type
from atdsr.options.training import TrainOptions
from atdsr.training import ranks
from atdsr.training.adversary import Adversary
from atdsr.training.optimizers import weights_of
from atdsr.training.stopping import StopRequest

logger = logging.getLogger("basicsr")

# A compiled layer has a version for each level of a U, window shift and stage. PyTorch allows a function
# 8 versions, and runs the rest uncompiled.
RECOMPILE_LIMIT = 128

Batch = Mapping[str, Any]


@dataclass
class Stepper:
    net: nn.Module
    predict: Callable[[nn.Module, Batch], Tensor]
    losses: Callable[[Tensor, Batch], dict[str, Tensor]]
    adversary: Adversary | None
    options: TrainOptions
    seed: int
    stop: StopRequest

    def __post_init__(self) -> None:
        self.parameters = [parameter for parameter in self.net.parameters() if parameter.requires_grad]
        self.statistics_d = ranks.running_statistics(self.adversary.net) if self.adversary else []
        self.statistics = ranks.running_statistics(self.net) + self.statistics_d
        self.device = self.parameters[0].device
        wish = torch.float16 if self.options.use_fp16 else torch.bfloat16 if self.options.use_bf16 else None
        self.dtype = autocast_type(self.device, wish, logger)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.options.use_fp16)
        self.log: dict[str, float] = {}
        self.skipped_in_a_row = 0

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None)

    def __call__(self, batch: Batch, optimizers: Sequence[Optimizer], step: int) -> bool:
        """Train on this rank's share of a batch. False, on every rank, if the generator was left alone."""
        of_d = self.adversary.optimizers if self.adversary else []
        trains_g = self.adversary is None or self.adversary.lets_generator_learn(step)
        of_g = [optimizer for optimizer in optimizers if optimizer not in of_d] if trains_g else []
        in_net = set(self.parameters)
        beside_net = [weight for weight in weights_of(of_g) if weight not in in_net]
        weights_g, weights_d = [*self.parameters, *beside_net], weights_of(of_d)

        statistics_before = [buffer.clone() for buffer in self.statistics]
        with torch._dynamo.config.patch(recompile_limit=RECOMPILE_LIMIT):
            terms = self._accumulate_gradients(batch, trains_g)
        ranks.average_gradients([*beside_net, *weights_d])
        for optimizer in (*of_g, *of_d):
            self.scaler.unscale_(optimizer)
        norms = {"grad_norm": _gradient_norm(weights_g)} if of_g else {}
        norms |= {"grad_norm_d": _gradient_norm(weights_d)} if of_d else {}
        self.log = self.agree(terms | norms)
        finite = all(map(math.isfinite, self.log.values()))
        if finite:
            if of_g and self.options.use_grad_clip:
                nn.utils.clip_grads_with_norm_(weights_g, self.options.grad_clip_norm, norms["grad_norm"])
            for optimizer in (*of_g, *of_d):
                optimizer.step()
            # Between a generator's failures, a discriminator's good steps are no sign of health.
            self.skipped_in_a_row = 0 if trains_g else self.skipped_in_a_row
        else:
            _put_back(self.statistics, statistics_before)
            self._note_skip(step, loss_is_finite=all(math.isfinite(self.log[name]) for name in terms))
        self.scaler.update()
        for weight in (*weights_g, *weights_d):
            weight.grad = None
        return finite and trains_g

    def seed_draws(self, batch: Batch, start: int = 0) -> None:
        """Dropout then depends on the samples alone, as a resumed run needs."""
        if "first_sample" in batch:
            seed_global_generators(generator(self.seed, NETWORK, batch["first_sample"] + start))

    def _accumulate_gradients(self, batch: Batch, trains_g: bool) -> dict[str, Tensor]:
        count = len(batch["lq"])
        size = batch.get("device_batch") or -(-count // self.options.accumulation_steps)
        totals: dict[str, Tensor] = {}
        statistics_d = [buffer.clone() for buffer in self.statistics_d]
        for start in range(0, count, size):
            part = {
                key: _part(value, slice(start, start + size), self.device) for key, value in batch.items()
            }
            self.seed_draws(batch, start)
            # Spectral norms move with every pass. Each part meets the same ones, as on a rank of its own.
            _put_back(self.statistics_d, statistics_d)
            share = batch.get("weight", 1) * len(part["lq"]) / count
            more_to_come = start + size < count
            wait = self.net.no_sync if isinstance(self.net, DistributedDataParallel) else nullcontext
            with wait() if more_to_come else nullcontext():
                terms = self._learn_from(part, share, trains_g)
            totals = {name: term + totals.get(name, 0) for name, term in terms.items()}
        return totals

    def _learn_from(self, part: Batch, share: float, trains_g: bool) -> dict[str, Tensor]:
        with torch.set_grad_enabled(trains_g), self.autocast():
            output = self.predict(self.net, part).float()
        if output.shape != part["gt"].shape:  # a loss would broadcast one channel against three, and train on
            raise AtdsrError(
                f"network_g gives {list(output.shape[1:])} where the ground truth is "
                f"{list(part['gt'].shape[1:])}. Check scale, gt_size and the number of channels"
            )
        terms = {}
        if trains_g:
            losses = self.losses(output, part)
            if self.adversary:
                losses["l_g_gan"] = self.adversary.generator_loss(output, self.autocast)
            terms = self._backward(losses, share)
        if self.adversary:
            for image, is_real in ((part["gt"], True), (output, False)):
                terms |= self._backward(self.adversary.own_loss(image, self.autocast, is_real=is_real), share)
        return terms

    def _backward(self, terms: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        terms = {name: term * share for name, term in terms.items()}
        self.scaler.scale(reduce(torch.add, terms.values())).backward()
        return {name: term.detach() for name, term in terms.items()}

    def agree(self, values: dict[str, Tensor]) -> dict[str, float]:
        """The means over ranks. The wish to stop travels along, so a step waits for the device only once."""
        wish = torch.full((), float(self.stop.received is not None), device=self.device)
        summed = ranks.sum_over_ranks(torch.stack([*(value.reshape(()) for value in values.values()), wish]))
        *sums, wishes = summed.tolist()
        self.stop.agreed = wishes > 0
        return {name: total / ranks.world_size() for name, total in zip(values, sums, strict=True)}

    def _note_skip(self, step: int, *, loss_is_finite: bool) -> None:
        # Loss scaling finds its level by overflowing now and then. That is no sign of a failed run.
        if loss_is_finite and self.scaler.get_scale() > 1:
            logger.info(f"Step {step} overflowed float16 and is skipped; the loss scale is halved.")
            return
        self.skipped_in_a_row += 1
        logger.warning(
            f"Step {step} is skipped: its {'gradient' if loss_is_finite else 'loss'} is not finite."
        )

    @property
    def diverged(self) -> bool:
        return self.skipped_in_a_row >= min(self.options.max_skipped_steps, self.options.total_iter)


def _part(value: Any, samples: slice, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value[samples].to(device, non_blocking=True)
    return value[samples] if isinstance(value, list) else value


def _gradient_norm(weights: Sequence[Tensor]) -> Tensor:
    return nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])


def _put_back(buffers: list[Tensor], values: list[Tensor]) -> None:
    for buffer, value in zip(buffers, values, strict=True):
        buffer.copy_(value)
