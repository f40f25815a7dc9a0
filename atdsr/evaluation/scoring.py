"""Scoring one image with our metrics or those of BasicSR's registry, and naming how."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from atdsr.errors import AtdsrError, nearest
from atdsr.imaging.color import quantize, swap_red_blue
from atdsr.imaging.metrics import convention_name

# Imported on first use, since the last two need torch.
OUR_METRICS = {"psnr": "metrics", "ssim": "metrics", "lpips": "perceptual", "dists": "perceptual"}
LOWER_IS_BETTER = ("lpips", "dists", "calculate_niqe")


def find_metric(name: str) -> tuple[str, Callable[..., float]]:
    """The registered name, which for `niqe` is `calculate_niqe`, and the function."""
    if name in OUR_METRICS and "basicsr" not in sys.modules:
        return name, getattr(import_module(f"atdsr.imaging.{OUR_METRICS[name]}"), name)
    known: dict[str, Any] = dict.fromkeys(OUR_METRICS)
    if find_spec("basicsr"):
        from basicsr.utils.registry import METRIC_REGISTRY

        known = dict(iter(METRIC_REGISTRY))
    for spelling in (name, f"{name}_basicsr", f"calculate_{name}"):
        if spelling in known:
            return spelling, known[spelling]
    raise AtdsrError(f"unknown metric '{name}'; {nearest(name, known)}")


@dataclass(frozen=True)
class Metric:
    type: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str, **wishes: Any) -> "Metric":
        """With those of the wishes that its function takes."""
        name, function = find_metric(name)
        taken = inspect.signature(function).parameters
        return cls(name, {key: value for key, value in wishes.items() if key in taken})

    @property
    def needs_truth(self) -> bool:
        return "img2" in inspect.signature(find_metric(self.type)[1]).parameters

    def __call__(self, result: np.ndarray, gt: np.ndarray | None) -> float:
        """Of images as BasicSR hands them over: from 0 to 255, and BGR."""
        images = {"img": result} if gt is None else {"img": result, "img2": gt}
        return float(find_metric(self.type)[1](**images, **self.arguments))

    def convention(self, *, grey: bool, bits: int | None, bgr: bool = True) -> str:
        if self.type not in OUR_METRICS:
            return ", ".join([self.type, *(f"{key}={value}" for key, value in self.arguments.items())])
        known = {key: value for key, value in self.arguments.items() if key != "input_order"}
        name = convention_name(**known, grey=grey, bits=bits)
        is_perceptual = OUR_METRICS[self.type] == "perceptual"
        name = f"VGG16, {name}" if is_perceptual else name
        swapped = not bgr and not grey and (is_perceptual or known.get("test_y_channel"))
        return f"{name}, red and blue swapped" if swapped else name


@dataclass(frozen=True)
class Scorer:
    """The metrics of a validation."""

    metrics: Mapping[str, Metric]
    rounded: bool = True
    bgr: bool = True

    def __call__(self, result: np.ndarray, gt: np.ndarray | None) -> dict[str, float]:
        """Each metric of `result`. Both images are HxWxC floats from 0 to 1, in RGB order."""
        if not np.isfinite(result).all():  # rounded to 8 bits, NaN would get an ordinary score
            return dict.fromkeys(self.metrics, math.nan)
        images = self._levels(result), None if gt is None else self._levels(gt)
        return {name: metric(*images) for name, metric in self.metrics.items()}

    def conventions(self, *, grey: bool) -> dict[str, str]:
        bits = 8 if self.rounded else None
        return {name: m.convention(grey=grey, bits=bits, bgr=self.bgr) for name, m in self.metrics.items()}

    def _levels(self, image: np.ndarray) -> np.ndarray:
        levels = quantize(image) if self.rounded else image * np.float32(255)
        if levels.shape[2] == 1:
            return levels[..., 0]
        return swap_red_blue(levels) if self.bgr else levels
