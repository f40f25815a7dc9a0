"""Real processes, on loopback."""

import csv
import math
import os
import signal
import subprocess
import sys
from functools import partialmethod
from pathlib import Path

import pytest
import torch

from atdsr.errors import AtdsrError
from atdsr.plugin import distributed
from atdsr.plugin.failures import explained
from atdsr.training import validation
from tests.training.custom import NormNet
from tests.training.runs import (
    EVERYTHING,
    PATIENCE,
    Processes,
    Run,
    assert_same,
    distance,
    free_port,
    loopback_environment,
)

ROUNDING = 1e-5
MIXED = {"train.mixing_augs": {"mixup": True}, "train.use_grad_clip": True}
HALF = MIXED | {"datasets.train.batch_size_per_gpu": 2}


def on_rank(rank, step, action):
    return lambda model, now: (model.opt["rank"], now) == (rank, step) and action(model)


def terminate(_):
    os.kill(os.getpid(), signal.SIGTERM)


def test_two_ranks_accumulation_and_one_batch_give_the_same_weights():
    whole = Run("whole", MIXED).train()
    accumulated = Run("accumulated", HALF | {"train.accumulation_steps": 2}).train()
    # As in the authors' files, which must run without a GPU too.
    two = Run(
        "two", HALF | {"num_gpu": 2, "dist_params.backend": "gloo" if torch.cuda.is_available() else "nccl"}
    )
    two.start("--local-rank=0", ranks=2).succeed()
    assert_same(accumulated.weights(), whole.weights(), ROUNDING)
    assert_same(two.weights(), whole.weights(), ROUNDING)
    assert distance(Run("half", HALF).train().weights()["params"], whole.weights()["params"]) > 100 * ROUNDING


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_signal_to_one_rank_stops_all_and_they_resume_bit_for_bit(ranks, before_step):
    changes = EVERYTHING | {"datasets.train.num_worker_per_gpu": 1}
    straight, run = Run("straight", changes), Run("run", changes)
    straight.start(ranks=ranks).succeed()
    before_step(on_rank(1, 3, terminate))
    assert run.start(ranks=ranks).wait() == [143] * ranks
    assert run.steps() == [3]
    before_step(None)
    run.start("--auto_resume", ranks=ranks).succeed()
    assert_same(run.weights(), straight.weights())


@pytest.mark.parametrize(("first", "second", "batch"), [(2, 1, 2), (2, 3, 2), (1, 2, 1)])
def test_another_number_of_ranks_continues_the_same_stream(first, second, batch, before_step):
    whole = Run("whole", MIXED | {"datasets.train.batch_size_per_gpu": first * batch}).train()
    run = Run("run", MIXED | {"datasets.train.batch_size_per_gpu": batch})
    before_step(on_rank(0, 3, terminate))
    run.start(ranks=first).wait()
    before_step(None)
    run.start("--auto_resume", ranks=second).succeed()
    assert run.state(8)["samples"] == 8 * first * batch
    assert_same(run.weights(), whole.weights(), ROUNDING)


def test_one_ranks_non_finite_step_is_skipped_by_all(register, before_step):
    before_step(on_rank(1, 3, lambda model: model.gt.fill_(math.nan)))
    network = {"network_g": {"type": register("ARCH", NormNet)}, "train.pixel_opt": {"type": "L1Loss"}}
    run = Run("run", network | {"logger.save_checkpoint_freq": 1})
    run.start(ranks=2).succeed()
    assert_same(run.weights(3), run.weights(2) | {"iter": 3})
    assert all(weight.isfinite().all() for weight in run.weights()["params_ema"].values())


def test_only_running_statistics_are_sent_before_each_step(register, before_step):
    before_step(lambda model, _: print(f"sends buffers: {model.stepper.net.will_sync_module_buffers()}"))
    for network, sends in (({}, False), ({"network_g": {"type": register("ARCH", NormNet)}}, True)):
        job = Run(f"run_{sends}", network | {"train.total_iter": 1}).start(ranks=2)
        job.succeed()
        assert job.output().count(f"sends buffers: {sends}") == 2


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_dead_rank_ends_the_others(ranks, before_step):
    before_step(on_rank(1, 6, lambda _: os.kill(os.getpid(), signal.SIGKILL)))
    run = Run("run")
    job = run.start(ranks=ranks)
    assert job.wait() == [1, -signal.SIGKILL, 1][:ranks]
    assert job.output().count("error: another process of the run has ended") == ranks - 1
    assert "Traceback" not in job.output()
    assert run.steps() == [4]


@pytest.mark.parametrize(("ranks", "shares"), [(2, [2, 1]), (4, [1, 1, 1, 0])])
def test_a_test_is_sharded_and_gives_the_single_process_scores(ranks, shares, monkeypatch):
    changes = {"path.pretrain_network_g": str(Run("trained").train().root / "models/net_g_8.pth")}
    Run("single", changes).test()
    original = validation.run_network

    def counted(*args, **kwargs):
        print("restoring")
        return original(*args, **kwargs)

    monkeypatch.setattr(validation, "run_network", counted)
    job = Run("sharded", changes | {"val.save_img": True}).start(ranks=ranks, job="test")
    job.succeed()
    assert [output.read_text().count("restoring\n") for output in job.outputs] == shares
    assert Path("results/sharded/held.csv").read_text() == Path("results/single/held.csv").read_text()
    assert len(list(Path("results/sharded/visualization/held").iterdir())) == 3


def test_sharded_validation_scores_the_weights_that_are_saved(register):
    network = {"network_g": {"type": register("ARCH", NormNet)}}
    run = Run("run", network)
    run.start(ranks=2).succeed()
    Run("single", network | {"path.pretrain_network_g": str(run.root / "models/net_g_8.pth")}).test()

    def scores(path):
        return [row["psnr"] for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())]

    assert scores(run.root / "validation/held_8.csv") == scores(Path("results/single/held.csv"))


SMALL_U = {"type": "ATDUNet", "preset": "atd_u_tiny", "embed_dim": 8, "depths": [1] * 4}
NETWORKS = {
    "atd": {},
    "atd cvpr": {"network_g.category_size": 8},
    "atd tpami": {"network_g.category_size": 8, "network_g.dim_ffn_td": 2},
    "atd-u": {"network_g": SMALL_U},
    "atd-u tpami": {
        "network_g": SMALL_U | {"edition": "tpami", "category_size": [8] * 4, "dim_ffn_td": [2] * 4}
    },
    "akdt": {"network_g": {"type": "AKDT", "preset": "akdt_tiny", "dim": 8, "global_dilations": []}},
}
NOISE = {"scale": 1, "datasets.train.type": "GaussianNoiseDataset", "datasets.train.sigma_range": 25}


# ATD covers ATD-U's layer. Tracing it again at each level of the U is too slow for every run of the suite.
@pytest.mark.parametrize(
    ("name", "compiled"),
    [(name, False) for name in NETWORKS]
    + [(name, True) for name in NETWORKS if not name.startswith("atd-u")],
)
def test_every_network_trains_under_ddp_with_checkpointing(name, compiled, monkeypatch):
    # Dynamo traces as usual. Generating kernels would take minutes.
    monkeypatch.setattr(torch.nn.Module, "compile", partialmethod(torch.nn.Module.compile, backend="eager"))
    changes = NETWORKS[name] | (NOISE if "network_g" in NETWORKS[name] else {})
    # With fewer pixels at the bottom of a U, its gradients are mostly float32's rounding.
    changes |= {"datasets.train.gt_size": 24, "datasets.val": None, "val": None, "train.total_iter": 3}
    whole = Run("whole", changes).train()
    halves = {"datasets.train.batch_size_per_gpu": 1, "train.accumulation_steps": 2}
    run = Run("run", changes | halves | {"network_g.use_checkpoint": True, "compile": compiled})
    run.start(ranks=2).succeed()
    ours, theirs = (each.state(3)["optimizers"][0]["state"] for each in (run, whole))
    assert ours.keys() == theirs.keys()
    for key in ours:
        torch.testing.assert_close(ours[key]["exp_avg"], theirs[key]["exp_avg"], rtol=1e-3, atol=1e-6)


def test_two_torchrun_agents_are_two_nodes():
    whole, run, port = (
        Run("whole", MIXED).train(),
        Run("run", HALF | {"datasets.train.num_worker_per_gpu": 1}),
        free_port(),
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    agents = [
        subprocess.Popen(
            [*torchrun, f"--node-rank={node}", "-m", module, "-opt", run.file, "--launcher", "pytorch"],
            env=os.environ | loopback_environment(port),
        )
        for node, module in enumerate(["basicsr.train", "atdsr.train"])
    ]
    try:
        assert [agent.wait(PATIENCE) for agent in agents] == [0, 0]
    finally:
        for agent in agents:
            agent.terminate()
    assert_same(run.weights(), whole.weights(), ROUNDING)


def test_slurm_tasks_find_each_other():
    scontrol = Path("bin/scontrol").resolve()
    scontrol.parent.mkdir()
    scontrol.write_text(
        '#!/bin/sh\n[ "$*" = "show hostname node[1-2]" ] && printf "127.0.0.1\\n127.0.0.1\\n"\n'
    )
    scontrol.chmod(0o755)
    port = free_port()
    whole, run = Run("whole", MIXED).train(), Run("run", HALF | {"dist_params.port": port})

    def task(number):
        os.environ.update(
            SLURM_PROCID=str(number),
            SLURM_NTASKS="2",
            SLURM_NODELIST="node[1-2]",
            GLOO_SOCKET_IFNAME=loopback_environment(port)["GLOO_SOCKET_IFNAME"],
            PATH=str(scontrol.parent),
        )
        os.environ.pop("SLURM_STEP_NODELIST", None)
        run.train("--launcher", "slurm")

    Processes(task, 2).succeed()
    assert_same(run.weights(), whole.weights(), ROUNDING)


@pytest.mark.parametrize("gpus", [1, 2])
def test_every_rank_refuses_more_ranks_than_gpus(gpus, monkeypatch):
    for name, value in {
        "RANK": "0",
        "LOCAL_WORLD_SIZE": "3",
        "WORLD_SIZE": "3",
        **loopback_environment(1),
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(AtdsrError, match=f"has {gpus} GPU"):
        distributed.init_distributed("pytorch", {})


def test_nccls_own_reason_is_passed_on():
    error = torch.distributed.DistBackendError(
        "NCCL error in: a.cpp\nncclInvalidUsage\nLast error:\nDuplicate GPU"
    )
    assert str(explained(error)).endswith("NCCL: Duplicate GPU")


@pytest.mark.parametrize(
    ("backend", "has_nccl", "expected"),
    [(None, True, "nccl"), ("gloo", True, "gloo"), ("nccl", False, "gloo")],
)
def test_with_gpus_the_local_rank_picks_the_device(backend, has_nccl, expected, monkeypatch):
    calls = []
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    for name, value in {"RANK": "5", "LOCAL_RANK": "2", "WORLD_SIZE": "7", **loopback_environment(1)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda name, timeout: calls.append(name))
    distributed.init_distributed("pytorch", {"backend": backend})
    assert calls == [2, expected]


@pytest.mark.parametrize(
    ("launcher", "variable", "command"), [("pytorch", "RANK", "torchrun"), ("slurm", "SLURM_PROCID", "srun")]
)
def test_a_launcher_that_was_not_used_is_named(launcher, variable, command, monkeypatch):
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(AtdsrError, match=f"Start the run with {command}"):
        Run().train("--launcher", launcher)


def test_several_processes_without_a_launcher_are_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(AtdsrError, match="add --launcher pytorch"):
        Run().train()


def test_workers_can_be_spawned():
    run = Run("run", EVERYTHING | {"datasets.train.num_worker_per_gpu": 1})
    run.start(prepare=lambda _: torch.multiprocessing.set_start_method("spawn", force=True)).succeed()
    assert_same(run.weights(), Run("straight", EVERYTHING).train().weights())
