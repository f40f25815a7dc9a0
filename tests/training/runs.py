"""Tiny training runs on synthetic images, in this process or in forks of it."""

import multiprocessing
import os
import signal
import socket
import sys
import traceback
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
import yaml

from atdsr.checkpoints import read_torch_file
from atdsr.errors import AtdsrError
from atdsr.imaging.files import write_image
from atdsr.plugin import launch

ATD = {
    "type": "ATD",
    "upscale": 2,
    "embed_dim": 4,
    "depths": [2],
    "num_heads": [1],
    "window_size": 4,
    "num_tokens": 4,
    "reducted_dim": 2,
    "convffn_kernel_size": 3,
    "upsampler": "pixelshuffledirect",
}
OPTIONS = {
    "name": "run",
    "model_type": "RestorationModel",
    "scale": 2,
    "num_gpu": 0,
    "manual_seed": 3,
    "datasets": {
        "train": {"type": "BicubicDataset", "dataroot_gt": "train", "gt_size": 8, "batch_size_per_gpu": 4},
        "val": {"name": "held", "type": "BicubicDataset", "dataroot_gt": "val"},
    },
    "network_g": ATD,
    "train": {
        "total_iter": 8,
        "ema_decay": 0.8,
        "optim_g": {"type": "AdamW", "lr": 0.002},
        "scheduler": {"type": "MultiStepLR", "milestones": [5], "gamma": 0.5},
        "warmup_iter": 3,
        "pixel_opt": {"type": "CharbonnierLoss", "eps": 1e-4},
    },
    "val": {"val_freq": 4, "metrics": {"psnr": {"type": "psnr", "crop_border": 2, "test_y_channel": True}}},
    "logger": {"print_freq": 1, "save_checkpoint_freq": 4, "use_tb_logger": False},
    "dist_params": {"timeout": 120},
}
# Everything that an exact resume has to carry.
EVERYTHING = {
    "datasets.train.gt_size": 16,
    "datasets.train.iters": [3, 5],
    "datasets.train.gt_sizes": [8, 16],
    "datasets.train.mini_batch_sizes": [4, 3],
    "train.mixing_augs": {"mixup": True, "use_identity": True},
    "train.use_grad_clip": True,
    "val.val_freq": 2,
}
PATIENCE = 240  # seconds before a process counts as hung


def make_images(folder, count, seed):
    """Smooth waves, made by formula so that they are the same everywhere."""
    rows, columns, channels = np.indices((24, 28, 3))
    for number in range(count):
        k = seed + number
        waves = np.sin(rows * (0.1 + 0.03 * k) + channels + k) * np.cos(columns * (0.5 - 0.02 * k) - channels)
        write_image(Path(folder, f"{number}.png"), np.rint(128 + 100 * waves).astype(np.uint8))


def edited(changes):
    """The options above with dotted keys replaced; None removes a key."""
    options = deepcopy(OPTIONS)
    for key, value in changes.items():
        *parents, last = key.split(".")
        block = options
        for parent in parents:
            block = block.setdefault(parent, {})
        block[last] = deepcopy(value)
        if value is None:
            del block[last]
    return options


class Run:
    """An option file in the working directory, and what running it leaves behind."""

    def __init__(self, name="run", changes=None):
        self.name, self.file, self.root = name, f"{name}.yml", Path("experiments", name)
        Path(self.file).write_text(yaml.safe_dump(edited({"name": name, **(changes or {})}), sort_keys=False))

    def train(self, *flags):
        launch.train(["-opt", self.file, *flags])
        return self

    def test(self, *flags):
        launch.test(["-opt", self.file, *flags])
        return self

    def weights(self, label="latest"):
        """The file's content, but for the scores that tell the best weights from a numbered copy."""
        content = read_torch_file(self.root / "models" / f"net_g_{label}.pth")
        return {key: value for key, value in content.items() if key != "best"}

    def state(self, step):
        return read_torch_file(self.root / "training_states" / f"{step}.state")

    def steps(self):
        return sorted(int(path.stem) for path in self.root.glob("training_states/*.state"))

    def log(self):
        return "".join(path.read_text() for path in sorted(self.root.glob("*.log")))

    def start(self, *flags, ranks=1, job="train", prepare=None):
        """The run in `ranks` forked processes. Each calls `prepare(rank)` first."""
        port = free_port()

        def main(rank):
            if ranks > 1:
                os.environ.update(loopback_environment(port), RANK=str(rank), WORLD_SIZE=str(ranks))
            if prepare:
                prepare(rank)
            getattr(self, job)(*flags, *(["--launcher", "pytorch"] if ranks > 1 else []))

        return Processes(main, ranks)


def loopback_environment(port):
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": interface}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Processes:
    """Forks, which are spared the seconds that importing BasicSR takes. Each leads its own process group."""

    def __init__(self, main, count):
        self.outputs = [Path(f"output_{number}.txt") for number in range(count)]
        context = multiprocessing.get_context("fork")
        self.processes = [context.Process(target=self._run, args=(main, number)) for number in range(count)]
        for process in self.processes:
            process.start()
            os.setpgid(process.pid, process.pid)  # here too, so that the group exists before any kill

    def _run(self, main, number):
        os.setpgid(0, 0)
        sys.stdout = sys.stderr = self.outputs[number].open("w", buffering=1)
        code = 0
        try:
            main(number)
        except SystemExit as stop:
            code = stop.code
        except AtdsrError as error:
            print(f"error: {error}")
            code = 1
        except BaseException:
            traceback.print_exc()
            code = 1
        sys.exit(code)

    def wait(self):
        """The exit codes."""
        try:
            for process in self.processes:
                process.join(PATIENCE)
                assert process.exitcode is not None, f"hangs:\n{self.output()}"
        finally:
            self.kill()
        return [process.exitcode for process in self.processes]

    def succeed(self):
        assert not any(self.wait()), self.output()

    def kill(self):
        for process in self.processes:
            if process.is_alive():
                os.killpg(process.pid, signal.SIGKILL)
            process.join()

    def output(self):
        return "\n".join(path.read_text() for path in self.outputs)


def assert_same(first, second, tolerance=0.0):
    """Nested tensors and plain values are equal, by default bit for bit."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key], tolerance)
    elif isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(first, torch.Tensor):
        torch.testing.assert_close(first, second, rtol=0, atol=tolerance)
    else:
        assert first == second


def distance(first, second):
    return max(float((first[name] - second[name]).abs().max()) for name in first)
