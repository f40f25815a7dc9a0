"""The endless stream of training samples, and how steps and ranks divide it.

Sample n depends on the seed, on n and on its stage's patch size. It does not depend on the rank or worker
that loads it, or on what was loaded before, so a run can continue anywhere on any number of processes.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.data.datasets import RestorationDataset
from atdsr.data.options import MixingOptions
from atdsr.errors import AtdsrError

# Each use of the seed has a number of its own, which keeps their draws independent.
ORDER, SAMPLE, MIXUP, NETWORK, VALIDATION = range(5)


def generator(seed: int, purpose: int, number: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, number])


def seed_global_generators(rng: np.random.Generator) -> None:
    """For code that draws from the process's generators: other people's datasets, dropout."""
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


@dataclass(frozen=True)
class Stage:
    steps: int
    gt_size: int | None  # None leaves the patches as the dataset cuts them
    device_batch: int  # the most samples that one forward pass takes


def stages_of(dataset_opt: Mapping[str, Any]) -> tuple[Stage, ...]:
    gt_size, batch = dataset_opt.get("gt_size"), dataset_opt["batch_size_per_gpu"]
    lengths = dataset_opt.get("iters") or [1]
    sizes = dataset_opt.get("gt_sizes") or [gt_size] * len(lengths)
    batches = dataset_opt.get("mini_batch_sizes") or [batch] * len(lengths)
    return tuple(Stage(*map(_whole, values)) for values in zip(lengths, sizes, batches, strict=True))


def _whole(value: float | None) -> Any:
    return None if value is None else int(value)


@dataclass(frozen=True)
class BatchPlan:
    """Which samples each step takes. The last stage has no end."""

    stages: tuple[Stage, ...]
    batches_per_step: int  # devices x accumulation steps
    steps_done: int = 0
    samples_done: int = 0

    def stage(self, step: int) -> Stage:
        for stage in self.stages:
            step -= stage.steps
            if step <= 0:
                break
        return stage

    def samples(self, step: int) -> range:
        """The numbers of the samples of `step`, which counts from 1."""
        first = self.samples_done + self._taken_by(step - 1) - self._taken_by(self.steps_done)
        return range(first, first + self.stage(step).device_batch * self.batches_per_step)

    def _taken_by(self, steps: int) -> int:
        taken = 0
        for stage in self.stages[:-1]:
            taken += min(steps, stage.steps) * stage.device_batch
            steps = max(0, steps - stage.steps)
        return (taken + steps * self.stages[-1].device_batch) * self.batches_per_step


@dataclass
class SampleStream:
    """`stream[step]` is one rank's share of that step's batch."""

    dataset: Any
    plan: BatchPlan
    seed: int
    shuffle: bool = True
    mixing: MixingOptions | None = None
    rank: int = 0
    world_size: int = 1
    _orders: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, step: int) -> dict[str, Any]:
        stage, batch = self.plan.stage(step), self.plan.samples(step)
        # Rounded up, so that rank 0 is never the one left without a sample.
        start, stop = (-(-len(batch) * rank // self.world_size) for rank in (self.rank, self.rank + 1))
        # A rank without a share still has to join the others' backward pass: it weighs one sample by 0.
        own = batch[start:stop] or batch[:1]
        weight, partners = self._mixup(batch)
        needed = {*own, *(partners[number] for number in own if partners)}
        pairs = {number: self.sample(number, stage.gt_size) for number in needed}

        def stacked(key: str) -> Tensor | list[Any]:
            values = [pairs[number][key] for number in own]
            if not isinstance(values[0], Tensor | np.ndarray | np.number | int | float):
                return values
            images = _stack(values)
            if partners and images.is_floating_point():
                images = _stack([pairs[partners[number]][key] for number in own]).lerp_(images, weight)
            return images

        return {
            **{key: stacked(key) for key in pairs[own[0]]},
            "first_sample": own.start,
            "device_batch": stage.device_batch,
            "step_samples": len(batch),
            # Ranks' gradients are averaged, so this makes every sample count 1 / len(batch).
            "weight": (stop - start) * self.world_size / len(batch),
        }

    def sample(self, number: int, gt_size: int | None) -> Mapping[str, Any]:
        index, rng = self.index(number), generator(self.seed, SAMPLE, number)
        if type(self.dataset).__getitem__ is RestorationDataset.__getitem__:
            return self.dataset.sample(index, gt_size, rng)
        # Someone else's dataset, or a subclass of ours whose own __getitem__ must not be skipped.
        seed_global_generators(rng)
        pair = self.dataset[index]
        if not isinstance(pair, Mapping) or not {"lq", "gt"} <= pair.keys():
            raise AtdsrError(f"datasets.train: {type(self.dataset).__name__} must give `lq` and `gt` tensors")
        return _crop(pair, gt_size, rng) if gt_size and len(self.plan.stages) > 1 else pair

    def index(self, number: int) -> int:
        """The image behind a sample: every pass over the dataset has an order of its own."""
        epoch, position = divmod(number, len(self.dataset))
        if not self.shuffle:
            return position
        if epoch not in self._orders:
            self._orders = {key: order for key, order in self._orders.items() if abs(key - epoch) == 1}
            self._orders[epoch] = generator(self.seed, ORDER, epoch).permutation(len(self.dataset))
        return int(self._orders[epoch][position])

    def _mixup(self, batch: range) -> tuple[float, dict[int, int]]:
        """Each sample's own weight in the blend, and its partner. No partners means no mixing."""
        if self.mixing is None or not self.mixing.mixup or len(batch) == 1:
            return 1.0, {}
        rng = generator(self.seed, MIXUP, batch.start)
        if self.mixing.use_identity and rng.random() < 0.5:
            return 1.0, {}
        ring = rng.permutation(batch).tolist()
        weight = rng.beta(self.mixing.mixup_beta, self.mixing.mixup_beta)
        return weight, dict(zip(ring, ring[1:] + ring[:1], strict=True))


def _stack(values: list[Any]) -> Tensor:
    images = list(map(torch.as_tensor, values))
    if len(shapes := {tuple(image.shape) for image in images}) > 1:
        raise AtdsrError(f"datasets.train: the samples of a batch differ in size: {sorted(shapes)}")
    return torch.stack(images)


def _crop(pair: Mapping[str, Any], gt_size: int, rng: np.random.Generator) -> dict[str, Any]:
    lq, gt = pair["lq"], pair["gt"]
    scale = gt.shape[-1] // lq.shape[-1]
    size = gt_size // scale
    top, left = (int(rng.integers(max(side - size, 0) + 1)) for side in lq.shape[-2:])
    factors = {tuple(lq.shape[-2:]): 1, tuple(gt.shape[-2:]): scale}

    def cut(value: Any) -> Any:
        """A mask goes with the image whose size it has."""
        if factor := factors.get(tuple(getattr(value, "shape", ())[-2:])):
            return value[..., top * factor : (top + size) * factor, left * factor : (left + size) * factor]
        return value

    return {key: cut(value) for key, value in pair.items()}
