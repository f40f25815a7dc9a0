"""One optimiser step of RestorationModel against BasicSR's SRModel, with the same network, Adam and EMA.

    python -m benchmarks.training_step [--presets atd_light akdt] [--size 16] [--repeats 9]

The patch is small on purpose: what differs is the work around the forward and backward pass.
"""

import argparse
import time
from statistics import median
from typing import Any

import torch

from atdsr import archs

MODELS = ("SRModel", "RestorationModel")


def step_times(preset: str, size: int, repeats: int) -> list[float]:
    """The median seconds of each of MODELS."""
    from basicsr.models import build_model

    config = archs.resolve(preset)
    train = {
        "total_iter": repeats + 1,
        "ema_decay": 0.999,
        "optim_g": {"type": "Adam", "lr": 1e-4},
        "scheduler": {"type": "MultiStepLR", "milestones": [1000]},
        "pixel_opt": {"type": "L1Loss"},
    }
    opt: dict[str, Any] = {
        "is_train": True,
        "dist": False,
        "num_gpu": int(torch.cuda.is_available()),
        "path": {},
    }
    models = [
        build_model({**opt, "model_type": name, "network_g": config.network_g(), "train": train})
        for name in MODELS
    ]
    pair = {
        "lq": torch.rand(1, 3, size, size),
        "gt": torch.rand(1, 3, size * config.scale, size * config.scale),
    }
    times: list[list[float]] = [[] for _ in models]
    for step in range(1, repeats + 2):
        for model, taken in zip(models, times, strict=True):
            start = time.perf_counter()
            model.update_learning_rate(step)
            model.feed_data(pair)
            model.optimize_parameters(step)
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            taken.append(time.perf_counter() - start)
    return [median(taken[1:]) for taken in times]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--presets", nargs="+", default=["atd_light", "akdt"])
    parser.add_argument("--size", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    print(f"| network | {' | '.join(MODELS)} | ratio |\n| --- | --- | --- | --- |")
    for preset in args.presets:
        stock, ours = step_times(preset, args.size, args.repeats)
        print(f"| {preset} | {stock * 1000:.1f} ms | {ours * 1000:.1f} ms | {stock / ours:.2f} |")


if __name__ == "__main__":
    main()
