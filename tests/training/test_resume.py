import os
import shutil
import signal
from pathlib import Path

import pytest

from atdsr.checkpoints import write_torch_file
from atdsr.errors import AtdsrError
from tests.training.custom import DrawnDataset, NormNet
from tests.training.runs import EVERYTHING, Run, assert_same, distance


def stop_at(step):
    return lambda model, now: now == step and os.kill(os.getpid(), signal.SIGTERM)


def interrupted(run, step, before_step, *flags):
    before_step(stop_at(step))
    with pytest.raises(SystemExit, match="143"):
        run.train(*flags)
    before_step(None)
    assert run.steps()[-1] == step
    return run


def assert_same_end(first, second):
    for label in ("latest", "best"):
        assert_same(first.weights(label), second.weights(label))
    for key in ("optimizers", "scaler", "samples", "best"):
        assert_same(first.state(8)[key], second.state(8)[key])


@pytest.mark.parametrize(
    "changes",
    [{}, {"train.optim_g": {"type": "MUON", "lr": [0.01, 0.002]}}, {"train.use_fp16": True}],
    ids=["adamw", "muon", "fp16"],
)
def test_stopped_at_every_step_a_run_ends_bit_for_bit(changes, before_step):
    straight = Run("straight", EVERYTHING | changes).train()
    for step in range(1, 9):
        run = Run("run", EVERYTHING | changes | {"datasets.train.num_worker_per_gpu": step % 3})
        interrupted(run, step, before_step, "--auto_resume")
    assert_same_end(run.train("--auto_resume"), straight)


def test_other_peoples_datasets_and_dropout_resume_bit_for_bit(register, before_step):
    changes = {
        "network_g": {"type": register("ARCH", NormNet)},
        "datasets.train": {"type": register("DATASET", DrawnDataset), "batch_size_per_gpu": 2},
    }
    interrupted(Run("run", changes), 5, before_step)
    run = Run("run", changes | {"datasets.train.num_worker_per_gpu": 2}).train("--auto_resume")
    assert_same_end(run, Run("straight", changes).train())


def test_a_drawn_seed_is_kept(before_step):
    run = interrupted(Run("run", {"manual_seed": None}), 3, before_step).train("--auto_resume")
    seed = run.state(3)["settings"]["manual_seed"]
    assert_same_end(run, Run("straight", {"manual_seed": seed}).train())
    assert (
        distance(run.weights()["params"], Run("other", {"manual_seed": seed + 1}).train().weights()["params"])
        > 0
    )


@pytest.mark.parametrize("stop", [4, 5])
def test_the_best_score_survives_a_resume(stop, before_step):
    # The score rises, so with `lower` the first validation stays the best.
    changes = {"val.metrics.psnr.better": "lower", "train.total_iter": 9}
    run = interrupted(Run("run", changes), stop, before_step).train("--auto_resume")
    assert run.state(9)["best"]["held"]["psnr"]["iter"] == 4
    assert_same(run.weights("best"), run.weights(4))


def test_resuming_a_finished_run_changes_nothing_and_a_longer_one_goes_on():
    run = Run("run").train()
    finished = run.weights()
    assert_same(run.train("--auto_resume").weights(), finished)
    longer = {"train.total_iter": 10}
    assert_same(
        Run("run", longer).train("--auto_resume").weights(), Run("straight", longer).train().weights()
    )
    with pytest.raises(AtdsrError, match="total_iter: the run being resumed is past it, at step 10"):
        Run("run").train("--auto_resume")
    assert not list(Path("experiments").glob("*archived*"))


@pytest.mark.parametrize("damaged", ["training_states/8.state", "models/net_g_8.pth"])
@pytest.mark.parametrize("kept_bytes", [0, 3000])
def test_auto_resume_takes_the_newest_complete_checkpoint(damaged, kept_bytes):
    run = Run("run").train()
    finished = run.weights()
    os.truncate(run.root / damaged, kept_bytes)
    leftover = run.root / "validation/.0123.partial"
    leftover.touch()
    (run.root / "training_states/9 (copy).state").touch()
    run.train("--auto_resume")
    assert "Cannot resume from step 8" in run.log()
    assert "iter: 4." in run.log()
    assert_same(run.weights(8), finished)
    assert not leftover.exists()


def test_with_nothing_readable_the_run_is_not_restarted():
    run = Run("run").train()
    shutil.rmtree(run.root / "models")
    with pytest.raises(AtdsrError, match="no checkpoint to resume from"):
        run.train("--auto_resume")
    assert run.steps() == [4, 8]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"iter": 9, "epoch": 0}, "not a training state of RestorationModel"),
        ({"format_version": 2}, "version 2"),
    ],
)
def test_a_state_of_another_format_is_refused_not_skipped(state, message):
    run = Run("run").train()
    write_torch_file(run.root / "training_states/9.state", state)
    with pytest.raises(AtdsrError, match=message):
        run.train("--auto_resume")


def test_a_state_resumes_under_a_new_name():
    first = Run("first").train()
    branch = Run("branch", {"path.resume_state": str(first.root / "training_states/4.state")}).train()
    assert_same(branch.weights(), first.weights())
    assert (branch.steps(), first.steps()) == ([8], [4, 8])


def test_a_branch_has_best_weights_even_if_it_never_improves():
    changes = {"val.metrics.psnr.better": "lower"}
    first = Run("first", changes).train()
    branch = Run("branch", changes | {"path.resume_state": str(first.root / "training_states/4.state")})
    assert_same(branch.train().weights("best"), first.weights(4))


def test_going_back_sets_later_checkpoints_aside(before_step):
    run = Run("run").train()
    again = Run("run", {"path.resume_state": str(run.root / "training_states/4.state")})
    assert interrupted(again, 5, before_step).steps() == [4, 5]
    aside = {path.name for path in run.root.glob("superseded_*/*/*")}
    assert aside == {"8.state", "net_g_8.pth", "net_g_best.pth", "net_g_latest.pth"}
    assert "iter: 5." in again.train("--auto_resume").log()


def go_back(changes, step, before_step):
    """A finished run's best weights, and that run one step after going back to `step`."""
    run = Run("run", changes).train()
    best, state = run.weights("best"), run.root / f"training_states/{step}.state"
    return best, interrupted(Run("run", changes | {"path.resume_state": str(state)}), step + 1, before_step)


def test_going_back_brings_back_the_best_weights_of_that_time(before_step):
    abandoned, run = go_back({}, 4, before_step)
    assert abandoned["iter"] == 8
    assert_same(run.weights("best"), run.weights(4))
    assert run.state(5)["best"]["held"]["psnr"]["iter"] == 4
    assert not (run.root / "models/net_g_latest.pth").exists()


def test_going_back_keeps_best_weights_that_are_earlier(before_step):
    best, run = go_back({"val.val_freq": 2, "val.metrics.psnr.better": "lower"}, 4, before_step)
    assert best["iter"] == run.state(5)["best"]["held"]["psnr"]["iter"] == 2
    assert_same(run.weights("best"), best)


def test_going_back_forgets_a_best_score_whose_weights_were_overwritten(before_step):
    abandoned, run = go_back({"val.val_freq": 3}, 4, before_step)
    assert abandoned["iter"] == 8 and not (run.root / "models/net_g_best.pth").exists()
    assert run.state(5)["best"] == {} and "best scores start afresh" in run.log()
    assert_same(run.train("--auto_resume").weights("best"), abandoned)


def crashed(changes, step, before_step, *flags):
    before_step(lambda _, now: now == step and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Run("run", changes).train(*flags)
    before_step(None)
    return Run("run", changes)


def test_best_weights_from_just_before_a_crash_are_not_replaced_by_worse(before_step):
    best = crashed({"val.val_freq": 2}, 7, before_step).weights("best")
    run = Run("run", {"val.val_freq": 2, "train.optim_g.lr": 1e-6, "train.total_iter": 6}).train(
        "--auto_resume"
    )
    assert best["iter"] == run.state(6)["best"]["held"]["psnr"]["iter"] == 6
    assert_same(run.weights("best"), best)


def test_a_crash_after_a_new_best_changes_nothing(before_step):
    run = crashed(EVERYTHING, 7, before_step).train("--auto_resume")
    assert_same_end(run, Run("straight", EVERYTHING).train())


def test_going_back_to_the_newest_state_abandons_a_later_best(before_step):
    run = crashed({"val.val_freq": 2}, 7, before_step)
    again = Run("run", {"path.resume_state": str(run.root / "training_states/4.state")})
    assert_same(interrupted(again, 5, before_step).weights("best"), run.weights(4))
    assert [path.name for path in run.root.glob("superseded_*/*/*")] == ["net_g_best.pth"]


def test_an_edited_learning_rate_takes_effect_and_is_logged(before_step):
    interrupted(Run("run"), 4, before_step)
    log = (
        Run("run", {"train.optim_g.lr": 0.0007, "train.scheduler.milestones": [6]})
        .train("--auto_resume")
        .log()
    )
    assert "train.optim_g.lr was 0.002 and is 0.0007" in log
    assert "6, lr:(7.000e-04,)" in log
    assert "7, lr:(3.500e-04,)" in log


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network_g.embed_dim": 8}, "network_g: is not the network"),
        ({"train.optim_g.type": "Adam"}, "optim_g"),
    ],
)
def test_another_network_or_optimiser_is_refused(changes, message):
    Run("run").train()
    with pytest.raises(AtdsrError, match=message):
        Run("run", changes).train("--auto_resume")


def test_a_changed_training_set_is_logged(before_step):
    run = interrupted(Run("run"), 4, before_step)
    Path("train/0.png").unlink()
    assert "had 5 images and has 4" in run.train("--auto_resume").log()


def test_a_new_run_does_not_archive_the_weights_it_starts_from():
    run = Run("run").train()
    with pytest.raises(AtdsrError, match="would move aside"):
        Run("run", {"path.pretrain_network_g": str(run.root / "models/net_g_8.pth")}).train()
    assert run.steps() == [4, 8]


def test_a_fine_tuning_run_resumes_without_its_first_weights(before_step):
    shutil.copy(Run("source").train().root / "models/net_g_8.pth", "start.pth")
    changes = {"path.pretrain_network_g": "start.pth"}
    straight, run = Run("straight", changes).train(), interrupted(Run("run", changes), 3, before_step)
    Path("start.pth").unlink()
    assert_same_end(run.train("--auto_resume"), straight)


def test_pruning_is_opt_in_and_spares_the_best():
    often = {"logger.save_checkpoint_freq": 1, "val.metrics.psnr.better": "lower"}
    everything, pruned = (
        Run("all", often).train(),
        Run("pruned", often | {"logger.keep_checkpoints": 2}).train(),
    )
    assert (everything.steps(), pruned.steps()) == (list(range(1, 9)), [7, 8])
    kept = {path.stem.removeprefix("net_g_") for path in pruned.root.glob("models/*")}
    assert kept == {"7", "8", "best", "latest"}
    assert_same(pruned.weights("best"), everything.weights(4))
