"""Training on a GPU, and through NCCL where there are two."""

import os
import subprocess
import sys

import pytest
import torch

from tests.training.runs import PATIENCE, Run, assert_same, free_port, loopback_environment

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Plain Adam steps by the gradient's sign, which rounding can flip; a large eps makes the step smooth.
SMOOTH = {"train.optim_g": {"type": "AdamW", "lr": 0.1, "eps": 1.0}}


@pytest.mark.parametrize(
    "setting", [{}, {"train.use_bf16": True}, {"train.use_fp16": True}, {"compile": True}]
)
def test_a_gpu_trains_as_a_cpu_does(setting):
    on_cpu = Run("cpu", SMOOTH).train()
    on_gpu = Run("gpu", SMOOTH | {"num_gpu": 1} | setting).train()
    assert_same(on_gpu.weights()["params"], on_cpu.weights()["params"], 5e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_as_one_does():
    one = Run("one", SMOOTH | {"num_gpu": 1}).train()
    two, port = Run("two", SMOOTH | {"num_gpu": 2, "datasets.train.batch_size_per_gpu": 2}), free_port()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*torchrun, "-m", "atdsr.train", "-opt", two.file, "--launcher", "pytorch"]
    subprocess.run(command, env=os.environ | loopback_environment(port), timeout=PATIENCE, check=True)
    assert_same(two.weights()["params"], one.weights()["params"], 1e-3)
