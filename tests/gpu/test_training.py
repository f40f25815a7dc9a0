import os
import subprocess
import sys

import pytest
import torch

from atdsr.training.validation import Validator
from tests.gpu import HAS_GPU, cases
from tests.training.runs import PATIENCE, Run, assert_same, free_port, loopback_environment

# Plain Adam steps by the gradient's sign, which rounding can flip; a large eps makes the step smooth.
SMOOTH = {"train.optim_g": {"type": "AdamW", "lr": 0.1, "eps": 1.0}}


@pytest.mark.parametrize(
    "setting", cases({}, {"train.use_tf32": False}, {"train.use_bf16": True}, {"train.use_fp16": True})
)
def test_a_gpu_trains_as_a_cpu_does(setting):
    on_cpu = Run("cpu", SMOOTH).train()
    on_gpu = Run("gpu", SMOOTH | {"num_gpu": 1} | setting).train()
    assert_same(on_gpu.weights()["params"], on_cpu.weights()["params"], 5e-3)


@pytest.mark.parametrize("allowed", [True, False])
def test_only_training_may_use_tf32(allowed, before_step, monkeypatch):
    def switches():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    before, seen, run_one = switches(), set(), Validator._run_one
    before_step(lambda *_: seen.add(("step", *switches())))
    monkeypatch.setattr(Validator, "_run_one", lambda *own: seen.add(("score", *switches())) or run_one(*own))
    Run("run", {"num_gpu": 1} | ({} if allowed else {"train.use_tf32": False})).train()
    assert seen == {("step", allowed, allowed), ("score", False, False)}
    assert switches() == before


@pytest.mark.parametrize("ranks", [1, 2] if torch.cuda.device_count() > 1 else [1])
def test_ranks_train_as_one_process_does(ranks):
    alone = Run("alone", SMOOTH | {"num_gpu": 1}).train()
    run = Run("ranks", SMOOTH | {"num_gpu": ranks, "datasets.train.batch_size_per_gpu": 4 // ranks})
    port = free_port()
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*torchrun, "-m", "atdsr.train", "-opt", run.file, "--launcher", "pytorch"]
    subprocess.run(command, env=os.environ | loopback_environment(port), timeout=PATIENCE, check=True)
    assert_same(run.weights()["params"], alone.weights()["params"], 1e-3)


def test_inductor_with_checkpointing_trains_as_eager_code_does():
    # For a CPU, each layer takes most of a minute to compile.
    small = {} if HAS_GPU else {"network_g.depths": [1], "network_g.dictionary": "none"}
    settings = SMOOTH | small | {"num_gpu": 1}
    eager = Run("eager", settings).train()
    compiled = Run("compiled", settings | {"compile": True, "network_g.use_checkpoint": True}).train()
    assert_same(compiled.weights()["params"], eager.weights()["params"], 5e-3)
