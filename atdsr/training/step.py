"""One optimiser step: accumulation, mixed precision, clipping, and skipping what is not finite."""

import logging
import math
from collections.abc import Mapping
from contextlib import nullcontext
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from atdsr.data.stream import NETWORK, generator, seed_global_generators
from atdsr.inference.devices import autocast_type
from atdsr.options.training import TrainOptions
from atdsr.training import ranks
from atdsr.training.objective import Objective
from atdsr.training.stopping import StopRequest

logger = logging.getLogger("basicsr")

# A compiled layer has a version for each level of a U, window shift and stage. PyTorch allows a function
# 8 versions, and runs the rest uncompiled.
RECOMPILE_LIMIT = 128


class Stepper:
    def __init__(
        self, net: nn.Module, optimizers: list[Optimizer], options: TrainOptions, seed: int, stop: StopRequest
    ) -> None:
        self.net, self.optimizers, self.options, self.seed, self.stop = net, optimizers, options, seed, stop
        self.parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
        self.statistics = ranks.running_statistics(net)
        self.device = self.parameters[0].device
        self.objective = Objective(options).to(self.device)
        wish = torch.float16 if options.use_fp16 else torch.bfloat16 if options.use_bf16 else None
        self.dtype = autocast_type(self.device, wish, logger)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=options.use_fp16)
        self.log: dict[str, float] = {}
        self.skipped_in_a_row = 0

    def __call__(self, batch: Mapping[str, Any], step: int) -> bool:
        """Train on this rank's share of a batch. False, on every rank, if the weights were left alone."""
        statistics_before = [buffer.clone() for buffer in self.statistics]
        with torch._dynamo.config.patch(recompile_limit=RECOMPILE_LIMIT):
            terms = self._accumulate_gradients(batch)
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = nn.utils.get_total_norm([weight.grad for weight in self.parameters if weight.grad is not None])
        self.log = self._agree({**terms, "grad_norm": norm})
        finite = all(map(math.isfinite, self.log.values()))
        if finite:
            if self.options.use_grad_clip:
                nn.utils.clip_grads_with_norm_(self.parameters, self.options.grad_clip_norm, norm)
            for optimizer in self.optimizers:
                optimizer.step()
            self.skipped_in_a_row = 0
        else:
            for buffer, before in zip(self.statistics, statistics_before, strict=True):
                buffer.copy_(before)
            self._note_skip(step, loss_is_finite=all(math.isfinite(self.log[name]) for name in terms))
        self.scaler.update()
        for weight in self.parameters:
            weight.grad = None
        return finite

    def _accumulate_gradients(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        count = len(batch["lq"])
        size = batch.get("device_batch") or -(-count // self.options.accumulation_steps)
        totals: dict[str, Tensor] = {}
        for start in range(0, count, size):
            lq, gt = batch["lq"][start : start + size], batch["gt"][start : start + size]
            if "first_sample" in batch:
                seed_global_generators(generator(self.seed, NETWORK, batch["first_sample"] + start))
            share = batch.get("weight", 1) * len(lq) / count
            more_to_come = start + size < count
            wait = self.net.no_sync if isinstance(self.net, DistributedDataParallel) else nullcontext
            with wait() if more_to_come else nullcontext():
                with torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None):
                    output = self.net(lq)
                terms = {name: term * share for name, term in self.objective(output.float(), gt).items()}
                self.scaler.scale(reduce(torch.add, terms.values())).backward()
            totals = {name: term.detach() + totals.get(name, 0) for name, term in terms.items()}
        return totals

    def _agree(self, values: dict[str, Tensor]) -> dict[str, float]:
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
