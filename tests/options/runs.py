"""Small images, option files and in-process runs."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

from atdsr.checkpoints import read_torch_file
from atdsr.options.files import to_yaml
from atdsr.plugin import launch

TINY_ATD = {
    "type": "ATD",
    "embed_dim": 8,
    "depths": [2],
    "num_heads": [2],
    "window_size": 4,
    "num_tokens": 4,
    "reducted_dim": 4,
    "upsampler": "pixelshuffledirect",
}


def write_images(folder, side=48, count=3):
    """The same smooth pictures at any side."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        coarse = np.random.default_rng(index).integers(0, 256, (6, 6, 3), np.uint8)
        cv2.imwrite(str(folder / f"{index}.png"), cv2.resize(coarse, (side, side)))
    return str(folder)


def small_options(**changes):
    """A x2 run on the folders that the `workdir` fixture makes."""
    return {
        "name": "run",
        "model_type": "RestorationModel",
        "scale": 2,
        "manual_seed": 1,
        "datasets": {
            "train": {"type": "BicubicDataset", "dataroot_gt": "gt", "gt_size": 16, "batch_size_per_gpu": 2},
            "val": {"type": "BicubicDataset", "dataroot_gt": "gt"},
        },
        "network_g": dict(TINY_ATD),
        "train": {"total_iter": 2, "optim_g": {"type": "AdamW", "lr": 1e-3}, "pixel_opt": {"type": "L1Loss"}},
        "val": {"metrics": {"psnr": {"type": "psnr", "crop_border": 2}}},
        "logger": {"use_tb_logger": False},
    } | changes


def stock_options(**changes):
    """The same run, as a complete file for stock BasicSR."""
    paired = {"type": "PairedImageDataset", "dataroot_gt": "gt", "dataroot_lq": "lq"}
    paired["io_backend"] = {"type": "disk"}
    loader = {"batch_size_per_gpu": 1, "num_worker_per_gpu": 0}
    return {
        "name": "run",
        "model_type": "SRModel",
        "scale": 2,
        "num_gpu": 0,
        "manual_seed": 1,
        "datasets": {
            "train": {"name": "a", "gt_size": 32, "use_hflip": True, "use_rot": True} | paired | loader,
            "val": {"name": "b"} | paired,
        },
        "network_g": {"type": "MSRResNet", "num_feat": 4, "num_block": 1, "upscale": 2},
        "path": {},
        "train": {
            "total_iter": 2,
            "optim_g": {"type": "Adam", "lr": 1e-3},
            "scheduler": {"type": "MultiStepLR", "milestones": [100]},
            "pixel_opt": {"type": "L1Loss"},
        },
        "val": {
            "val_freq": 100,
            "save_img": False,
            "metrics": {"psnr": {"type": "calculate_psnr", "crop_border": 2}},
        },
        "logger": {"print_freq": 1, "save_checkpoint_freq": 2, "use_tb_logger": False},
    } | changes


def write(options, path="run.yml"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(options if isinstance(options, str) else to_yaml(options), encoding="utf-8")
    return str(path)


def run(job, path, *overrides, flags=()):
    pytest.importorskip("basicsr")
    getattr(launch, job)(["-opt", str(path), *flags, *(["--force_yml", *overrides] if overrides else [])])


def latest(name="run"):
    return f"experiments/{name}/models/net_g_latest.pth"


def weights(name="run", key="params"):
    return read_torch_file(latest(name))[key]


def same_weights(first, second):
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


def log_text(folder="experiments/run"):
    return max(Path(folder).glob("*.log")).read_text()


def scores(folder, column="psnr"):
    """Each image's score in the one table under `folder`."""
    (table,) = (path for path in Path(folder).rglob("*.csv"))
    with table.open(encoding="utf-8-sig") as file:
        return [float(row[column]) for row in csv.DictReader(file)]
