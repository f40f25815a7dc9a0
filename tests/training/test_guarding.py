"""What must not silently spoil a run: a second run, a changed yardstick, a log that cannot be written."""

import errno
import shutil
import time
from pathlib import Path

import pytest

from atdsr.errors import AtdsrError
from atdsr.training.best import BestScores
from tests.training.runs import PATIENCE, Run, assert_same, make_images


@pytest.mark.parametrize("flags", [(), ("--auto_resume",)])
def test_a_live_run_refuses_a_second_and_a_killed_one_does_not(before_step, flags):
    def wait(_, step):
        if step == 6:
            Path("waiting").touch()
            time.sleep(PATIENCE)

    before_step(wait)
    run = Run("run", {"datasets.train.num_worker_per_gpu": 1})
    live, deadline = run.start(), time.monotonic() + PATIENCE
    before_step(None)
    try:
        while not Path("waiting").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        with pytest.raises(AtdsrError, match="another run is using this folder"):
            run.train(*flags)
        assert run.steps() == [4] and not list(Path("experiments").glob("*archived*"))
        live.processes[0].kill()  # and not its loader's worker
        live.processes[0].join(1)
        assert run.train("--auto_resume").steps() == [4, 8]
    finally:
        live.kill()


@pytest.mark.parametrize("change", ["images", "metric"])
@pytest.mark.parametrize("rate", [0.002, 2.0], ids=["better", "worse"])
def test_best_means_best_on_the_present_set_and_metric(change, rate, monkeypatch):
    note = BestScores._note
    with monkeypatch.context() as patch:  # a score that nothing will reach again

        def flattered(best, report, step):
            improved = note(best, report, step)
            best.records["held"]["psnr"]["val"] = 99.0
            return improved

        patch.setattr(BestScores, "_note", flattered)
        Run("run", {"train.total_iter": 4}).train()
    changes = {"train.optim_g.lr": rate}
    if change == "images":
        shutil.rmtree("val")
        make_images("val", 3, seed=5)
    else:
        changes["val.metrics"] = {"psnr": {"type": "psnr"}}
    run = Run("run", changes).train("--auto_resume")
    assert_same(run.weights("best"), run.weights(8 if rate < 1 else 4))


def test_curves_that_cannot_be_written_do_not_end_the_run():
    from tensorboard.summary.writer.record_writer import RecordWriter

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    job = Run("run", {"logger.use_tb_logger": True}).start(
        prepare=lambda _: setattr(RecordWriter, "write", full)
    )
    job.succeed()
    assert "Traceback" not in job.output() and job.output().count("will have a gap") == 1


def test_check_opens_everything_and_writes_nothing(capsys):
    run = Run()
    before = sorted(Path().rglob("*"))
    with pytest.raises(SystemExit, match="0"):
        run.train("--check")
    assert "datasets.train: 5 images" in capsys.readouterr().out and sorted(Path().rglob("*")) == before
