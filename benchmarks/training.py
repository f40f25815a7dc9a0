"""A whole training run: iterations with their loading, EMA and logging, and a validation.

    python -m benchmarks.training [--batch 2] [--iterations 10]

Both sides run one option file: ours by `atdsr train`, and the baseline as stock BasicSR with spandrel's
ATD-light (benchmarks/spandrel_training.py). Times are read from their logs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
import yaml
from skimage import data

from atdsr.imaging.files import write_image
from benchmarks.restore import row

SCALE = 4
# DIV2K's usual sub-images, and five small test images.
SIZES = {"train": [(480, 480)] * 32, "val": [(512, 512), (288, 288), (256, 256), (280, 280), (344, 228)]}


def write_folders(root: Path, phase: str, sizes: list[tuple[int, int]]) -> dict[str, Any]:
    gt, lq = root / phase / "gt", root / phase / "lq"
    for number, (height, width) in enumerate(sizes):
        image = data.astronaut()[:height, :width]
        write_image(gt / f"{number}.png", image)
        write_image(lq / f"{number}.png", image[::SCALE, ::SCALE])
    folders = {"dataroot_gt": str(gt), "dataroot_lq": str(lq), "io_backend": {"type": "disk"}}
    return {"name": phase, "type": "PairedImageDataset", **folders}


def options(root: Path, batch: int, iterations: int, *, tiny: bool) -> dict[str, Any]:
    train, val = (write_folders(root, phase, [(64, 64)] if tiny else SIZES[phase]) for phase in SIZES)
    loading = {"gt_size": (16 if tiny else 64) * SCALE, "use_hflip": True, "use_rot": True}
    loading |= {"batch_size_per_gpu": batch, "num_worker_per_gpu": 1}
    score = {"crop_border": SCALE, "test_y_channel": True}
    return {
        "scale": SCALE,
        "num_gpu": int(torch.cuda.is_available()),
        "manual_seed": 0,
        "datasets": {"train": train | loading, "val": val},
        "network_g": {"type": "ATD", "preset": "atd_light_cvpr", "upscale": SCALE},
        "path": {},
        "train": {
            "total_iter": iterations,
            "ema_decay": 0.999,
            "optim_g": {"type": "Adam", "lr": 1e-4},
            "scheduler": {"type": "MultiStepLR", "milestones": [1000]},
            "pixel_opt": {"type": "L1Loss"},
        },
        "val": {
            "val_freq": 1000,
            "save_img": False,
            "metrics": {name: {"type": f"calculate_{name}", **score} for name in ("psnr", "ssim")},
        },
        "logger": {"print_freq": 1, "save_checkpoint_freq": 1000, "use_tb_logger": True},
    }


def run(root: Path, opt: dict[str, Any], model_type: str, *command: str) -> list[float]:
    """Seconds for an iteration, for the final save and validation, and for the whole process."""
    path = root / f"{model_type}.yml"
    path.write_text(yaml.safe_dump(opt | {"name": model_type, "model_type": model_type}))
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", *command, "-opt", path],
        cwd=root,
        env=environment,
        capture_output=True,
        text=True,
    )
    whole = time.perf_counter() - start
    if result.returncode:
        sys.exit(result.stderr)
    (log,) = root.glob(f"experiments/{model_type}/*.log")
    steps, validations = (
        [
            datetime.fromisoformat(line[:23]).timestamp()
            for line in log.read_text().splitlines()
            if mark in line
        ]
        for mark in ("l_pix:", "INFO: Validation")
    )
    return [median(later - earlier for earlier, later in pairwise(steps)), validations[-1] - steps[-1], whole]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--rehearse", action="store_true", help="two tiny steps, to see that this runs")
    arguments = parser.parse_args()
    if arguments.rehearse:
        arguments.batch, arguments.iterations = 1, 2
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        opt = options(root, arguments.batch, arguments.iterations, tiny=arguments.rehearse)
        ours = run(root, opt, "RestorationModel", "atdsr", "train")
        theirs = run(root, opt, "SRModel", "benchmarks.spandrel_training")
    print("| `atd_light_cvpr` x4 | BasicSR with spandrel | ours | speed-up |\n" + "| --- " * 4 + "|")
    names = [
        f"an iteration of {arguments.batch}x64x64",
        "saving, and validating on five images",
        "the whole run",
    ]
    for name, *seconds in zip(names, theirs, ours, strict=True):
        row(name, *seconds)


if __name__ == "__main__":
    main()
