"""Signals, full disks and dying processes."""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

import pytest
import torch

from atdsr.errors import AtdsrError
from atdsr.plugin.failures import print_errors_plainly
from atdsr.training import stopping, validation
from scripts.kill_and_resume import kill_and_resume
from tests.training.runs import Run, assert_same

WORKERS = {"datasets.train.num_worker_per_gpu": 2}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_job_saves_and_exits(number, before_step):
    before_step(lambda model, step: step == 2 and os.killpg(os.getpid(), number))
    run = Run("run", WORKERS)
    job = run.start()
    assert job.wait() == [128 + number], job.output()
    assert run.steps() == [2]
    assert "Continue with --auto_resume" in job.output()
    assert "Traceback" not in job.output()


def test_a_signal_does_not_wait_for_validation(monkeypatch):
    restored, original = [], validation.run_network

    def run_network(*args, **kwargs):
        restored.append(os.kill(os.getpid(), signal.SIGTERM))
        return original(*args, **kwargs)

    monkeypatch.setattr(validation, "run_network", run_network)
    run = Run("run", {"val.val_freq": 3})
    with pytest.raises(SystemExit):
        run.train()
    assert (len(restored), run.steps(), run.state(3)["best"]) == (1, [3], {})


def test_only_a_later_second_ctrl_c_stops_at_once(monkeypatch):
    request, handler = stopping.StopRequest(), signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(stopping, "INSIST_AFTER_SECONDS", 1e9)
    with request.listening():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        monkeypatch.setattr(stopping, "INSIST_AFTER_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("unwritable", ["models/net_g_8.pth", "training_states/8.state"])
def test_a_failed_save_fails_the_run_and_spares_the_earlier_one(unwritable, ranks, before_step):
    straight = Run("straight", {"num_gpu": ranks}).train()

    def fill_disk(model, step):
        if step == 5:
            limit = (straight.root / unwritable).stat().st_size - 1000
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    before_step(fill_disk)
    run = Run("run", {"num_gpu": ranks})
    job = run.start(ranks=ranks)
    assert job.wait() == [1] * ranks
    assert job.output().count(f"{unwritable}: cannot be written") == ranks
    assert run.steps() == [4]
    before_step(None)
    assert_same(run.train("--auto_resume").weights(), straight.weights(), 0 if ranks == 1 else 1e-5)


def test_a_dead_worker_ends_the_run(before_step):
    before_step(lambda model, step: step == 2 and multiprocessing.active_children()[0].kill())
    # PyTorch raises from a signal handler, and inside a log call `logging` would print that error itself.
    silent = dict.fromkeys(["logger.print_freq", "logger.save_checkpoint_freq", "val.val_freq"], 10000)
    job = Run("run", WORKERS | silent | {"train.total_iter": 10000}).start()
    assert job.wait() == [1]
    assert "error: a loader process died" in job.output()
    assert "Traceback" not in job.output()


@pytest.mark.parametrize(("dies", "raised"), [(True, AtdsrError), (False, ConnectionResetError)])
def test_a_broken_connection_is_blamed_on_a_worker_only_if_one_died(dies, raised, monkeypatch):
    def hang_up(batches):
        if dies:
            batches._workers[0].kill()
        raise ConnectionResetError

    # Without PyTorch's own watch on the workers, which usually wins this race.
    monkeypatch.setattr("torch.utils.data._utils.signal_handling._set_worker_pids", lambda *_: None)
    monkeypatch.setattr("torch.utils.data._utils.signal_handling._remove_worker_pids", lambda *_: None)
    monkeypatch.setattr("torch.utils.data.dataloader._MultiProcessingDataLoaderIter.__next__", hang_up)
    with pytest.raises(raised, match="a loader process died" if dies else None):
        Run("run", WORKERS).train()


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), AtdsrError, "Lower datasets.train.batch_size"),
        (RuntimeError("a bug"), RuntimeError, "^a bug$"),
    ],
)
def test_a_lack_of_memory_gets_advice_and_a_bug_keeps_its_traceback(failure, raised, message, before_step):
    def fail(model, step):
        raise failure

    before_step(fail)
    with pytest.raises(raised, match=message):
        Run("run").train()


def test_the_stock_commands_report_a_dead_worker_in_one_message(monkeypatch, capsys):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    print_errors_plainly()
    sys.excepthook(RuntimeError, RuntimeError("DataLoader worker (pid(s) 7) exited unexpectedly"), None)
    assert capsys.readouterr().err.startswith("error: a loader process died")


def test_a_damaged_image_costs_no_finished_step():
    changes = {"datasets.train.use_shuffle": False, "datasets.train.batch_size_per_gpu": 1}
    straight, image = Run("straight", changes).train(), Path("train/3.png")
    whole = image.read_bytes()
    image.write_bytes(whole[: len(whole) // 2])
    run = Run("run", changes)
    with pytest.raises(AtdsrError, match=r"3\.png"):
        run.train()
    assert run.steps() == [3]
    image.write_bytes(whole)
    assert_same(run.train("--auto_resume").weights(), straight.weights())


def test_a_damaged_image_ends_the_run_with_its_name():
    os.truncate("train/2.png", Path("train/2.png").stat().st_size // 2)
    job = Run("run", WORKERS | {"datasets.train.prefetch_mode": "cpu"}).start()
    assert job.wait() == [1]
    assert "2.png" in job.output().splitlines()[-1]
    assert "Traceback" not in job.output()


def test_a_failed_run_leaves_no_workers_or_handlers_behind(before_step):
    def fail(model, step):
        raise AtdsrError("no good")

    before_step(fail)
    handler, children = signal.getsignal(signal.SIGTERM), set(multiprocessing.active_children())
    with pytest.raises(AtdsrError) as kept:  # its traceback keeps the loop's frames alive
        Run("run", WORKERS).train()
    assert str(kept.value) == "no good"
    assert signal.getsignal(signal.SIGTERM) is handler
    assert set(multiprocessing.active_children()) <= children


def test_a_run_killed_at_random_moments_ends_bit_for_bit():
    assert kill_and_resume(kills=4, seed=0).kills == 4
