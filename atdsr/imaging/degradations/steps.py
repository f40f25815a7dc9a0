"""What a step is, how an option file names one, and how steps combine."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import numpy as np
import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializeAsAny,
)

from atdsr.errors import AtdsrError, nearest
from atdsr.imaging.color import to_float
from atdsr.imaging.resize import resize

Number = TypeVar("Number")
StepClass = TypeVar("StepClass", bound=type["Degradation"])


def _as_pair(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _in_order(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair[0] > pair[1]:
        raise ValueError("needs [lowest, highest], in that order")
    return pair


Between = Annotated[tuple[Number, Number], BeforeValidator(_as_pair), AfterValidator(_in_order)]
"""`[lowest, highest]`, or one number for both."""
Range = Between[NonNegativeFloat]
PositiveRange = Between[PositiveFloat]
Share = Annotated[float, Field(ge=0, le=1)]

STEPS: dict[str, type["Degradation"]] = {}


def draw(limits: Sequence[float], rng: np.random.Generator) -> float:
    return float(rng.uniform(limits[0], limits[1]))


def draw_by_ratio(limits: Sequence[float], rng: np.random.Generator) -> float:
    """Each doubling is as likely as any other."""
    return math.exp(draw([math.log(limit) for limit in limits], rng))


def draw_whole(limits: Sequence[int], rng: np.random.Generator) -> int:
    return int(rng.integers(limits[0], limits[1] + 1))


@dataclass
class Sample:
    """A pair in the making."""

    lq: np.ndarray
    gt: np.ndarray
    final_size: tuple[int, int]  # the height and width that `lq` must end with
    rng: np.random.Generator


class Degradation(BaseModel):
    """A step. Its fields are its keys in an option file."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)

    type: str = Field(description="The step's registered name.")
    prob: Share = Field(1, description="The chance that it happens. In a `one_of`, its share of the draws.")
    repeat: Between[Annotated[int, Field(ge=1, le=100)]] = Field(
        (1, 1), description="How many times it then happens, each time with new draws."
    )
    on_gt: bool = Field(
        False, description="The result so far becomes the ground truth, so it is not learned to be undone."
    )

    def apply(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A new HxWxC float32 image from 0 to 1. All chance must come from `rng`."""
        raise NotImplementedError

    def change(self, sample: Sample) -> None:
        """One repeat. Steps that need more than the pixels override this."""
        sample.lq = np.atleast_3d(self.apply(sample.lq, sample.rng)).astype(np.float32, copy=False)

    def run(self, sample: Sample) -> None:
        for _ in range(draw_whole(self.repeat, sample.rng)):
            self.change(sample)
        if self.on_gt:
            if sample.lq.shape != sample.gt.shape:
                raise AtdsrError(f"degradations: {self.type} has on_gt, so it must come before any resizing")
            sample.gt = sample.lq.clip(0, 1)


def register_degradation(name: str) -> Callable[[StepClass], StepClass]:
    """Make a subclass of `Degradation` usable as `type: name`."""

    def register(step: StepClass) -> StepClass:
        if name in STEPS:
            raise AtdsrError(f"a degradation is already registered as {name!r}")
        STEPS[name] = step
        return step

    return register


@cache
def named_lists() -> dict[str, list[Any]]:
    return yaml.safe_load(files(__package__).joinpath("named.yml").read_bytes())


def _build(block: Any) -> Degradation:
    if isinstance(block, Degradation):
        return block
    block = {"type": block} if isinstance(block, str) else block
    if not isinstance(block, dict) or "type" not in block:
        raise ValueError("a step is a name, or a block with a type, such as {type: jpeg, quality: [30, 90]}")
    name = str(block["type"])
    if name not in STEPS:
        if name not in named_lists():
            raise ValueError(f"unknown degradation '{name}'; {nearest(name, [*STEPS, *named_lists()])}")
        block, name = {**block, "type": "group", "steps": named_lists()[name]}, "group"
    known = STEPS[name].model_fields
    if unknown := [key for key in block if key not in known]:
        raise ValueError("; ".join(f"unknown key '{key}'; {nearest(key, known)}" for key in unknown))
    return STEPS[name].model_validate(block)


Steps = Annotated[
    list[Annotated[SerializeAsAny[Degradation], BeforeValidator(_build)]],
    BeforeValidator(lambda steps: steps if isinstance(steps, list) else [steps]),
]


def _run_by_chance(steps: Sequence[Degradation], sample: Sample) -> None:
    for step in steps:
        if sample.rng.random() < step.prob:
            step.run(sample)


@register_degradation("group")
class Group(Degradation):
    """Several steps as one."""

    steps: Steps = Field(description="The steps.")
    shuffle: bool = Field(False, description="Take them in random order.")

    def change(self, sample: Sample) -> None:
        order = sample.rng.permutation(len(self.steps)) if self.shuffle else range(len(self.steps))
        _run_by_chance([self.steps[index] for index in order], sample)


def _has_a_choice(steps: list[Degradation]) -> list[Degradation]:
    if not any(step.prob for step in steps):
        raise ValueError("needs a step whose prob is above 0")
    return steps


@register_degradation("one_of")
class OneOf(Degradation):
    """One of several steps, drawn in proportion to their `prob`."""

    steps: Annotated[Steps, AfterValidator(_has_a_choice)] = Field(description="The steps.")

    def change(self, sample: Sample) -> None:
        ends = np.cumsum([step.prob for step in self.steps])
        self.steps[ends.searchsorted(sample.rng.random() * ends[-1], "right")].run(sample)


def degrade(
    clean: np.ndarray, steps: Sequence[Degradation], scale: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The input, unclipped and smaller by `scale`, and its ground truth. Both are HxWxC floats."""
    sample = Sample(to_float(clean), to_float(clean), (clean.shape[0] // scale, clean.shape[1] // scale), rng)
    _run_by_chance(steps, sample)
    return resize(sample.lq, *sample.final_size, "bicubic"), sample.gt
