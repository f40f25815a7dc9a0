"""A sheet of training samples, to look at before training on them."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from atdsr import data
from atdsr.data.options import DATASET_OPTIONS
from atdsr.data.stream import BatchPlan, SampleStream, stages_of
from atdsr.errors import AtdsrError
from atdsr.imaging.color import quantize, to_channels, to_picture

_WIDTH, _SMALLEST_CELL, _GAP = 1600, 160, 12


def sample_sheet(options: Mapping[str, Any], count: int) -> np.ndarray:
    """A run's first samples as RGB: each input, with its pixels enlarged, left of its ground truth."""
    block = {**options["datasets"]["train"], "phase": "train", "scale": options["scale"]}
    if block["type"] not in DATASET_OPTIONS:
        raise AtdsrError(f"datasets.train.type: samples are drawn only of {', '.join(DATASET_OPTIONS)}")
    stages = stages_of(block)
    dataset = getattr(data, block["type"])(block)
    stream = SampleStream(dataset, BatchPlan(stages, 1), options["manual_seed"] or 0, block["use_shuffle"])
    cells = []
    for number in range(count):
        sample = stream.sample(number, stages[0].gt_size)
        side = sample["gt"].shape[-1] * -(-_SMALLEST_CELL // sample["gt"].shape[-1])
        pair = [to_channels(quantize(to_picture(sample[key].numpy(), block)), 3) for key in ("lq", "gt")]
        cell = np.hstack([cv2.resize(image, (side, side), interpolation=cv2.INTER_NEAREST) for image in pair])
        cells.append(np.pad(cell, ((_GAP // 2,) * 2, (_GAP // 2,) * 2, (0, 0)), constant_values=255))
    columns = min(max(_WIDTH // cells[0].shape[1], 1), count)
    cells += [np.full_like(cells[0], 255)] * (-count % columns)
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, count, columns)])
