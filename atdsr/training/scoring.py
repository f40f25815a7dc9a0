"""Scoring one image with the metrics of BasicSR's registry, and naming how."""

import math
from collections.abc import Mapping

import numpy as np
from basicsr.metrics import calculate_metric

from atdsr.imaging.color import quantize, swap_red_blue
from atdsr.imaging.metrics import convention_name
from atdsr.options.training import MetricOptions, ValOptions
from atdsr.options.translation import OUR_TYPES


def score(result: np.ndarray, gt: np.ndarray | None, options: ValOptions) -> dict[str, float]:
    """Each metric of `result`. Both images are HxWxC floats from 0 to 1, in RGB order."""
    metrics = options.metrics or {}
    if not np.isfinite(result).all():  # rounded to 8 bits, NaN would get an ordinary score
        return dict.fromkeys(metrics, math.nan)
    images = {"img": result} if gt is None else {"img": result, "img2": gt}
    data = {key: _for_metrics(image, options) for key, image in images.items()}
    return {
        name: float(calculate_metric(data, {"type": metric.type, **metric.arguments()}))
        for name, metric in metrics.items()
    }


def _for_metrics(image: np.ndarray, options: ValOptions) -> np.ndarray:
    """As BasicSR hands them over: from 0 to 255, BGR, and grey without a channel axis."""
    levels = quantize(image) if options.use_image else image * np.float32(255)
    if levels.shape[2] == 1:
        return levels[..., 0]
    return swap_red_blue(levels) if options.rgb2bgr else levels


def conventions(options: ValOptions, *, grey: bool) -> dict[str, str]:
    return {name: _convention(metric, options, grey) for name, metric in (options.metrics or {}).items()}


def _convention(metric: MetricOptions, options: ValOptions, grey: bool) -> str:
    arguments: Mapping = metric.arguments()
    if metric.type not in OUR_TYPES["metric"]:
        return ", ".join([metric.type, *(f"{key}={value}" for key, value in arguments.items())])
    known = {
        key: arguments[key] for key in ("crop_border", "test_y_channel", "volumetric") if key in arguments
    }
    name = convention_name(**known, grey=grey, bits=8 if options.use_image else None)
    is_perceptual = metric.type in ("lpips", "dists")
    name = f"VGG16, {name}" if is_perceptual else name
    swapped = not options.rgb2bgr and not grey and (is_perceptual or known.get("test_y_channel"))
    return f"{name}, red and blue swapped" if swapped else name
