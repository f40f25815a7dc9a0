"""Kill a training run with SIGKILL at random moments, and check that it still ends bit for bit.

    python -m scripts.kill_and_resume [--kills 50] [--ranks 1] [--seed 0]

The run saves at every step, and a quarter of the kills aim at the middle of a save.
"""

import argparse
import contextlib
import random
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

from atdsr.checkpoints import read_torch_file
from atdsr.files import PARTIAL_SUFFIX
from tests.training.runs import EVERYTHING, PATIENCE, Processes, Run, assert_same, make_images


@dataclass
class Tally:
    kills: int = 0
    in_mid_save: int = 0
    steps: int = 0


def kill_and_resume(kills: int, seed: int, ranks: int = 1) -> Tally:
    """Works in the current directory, which has the folders `train` and `val`. Raises if anything is lost."""
    draw, tally = random.Random(seed), Tally()
    changes = EVERYTHING | {
        "train.total_iter": 10**6,
        "logger.save_checkpoint_freq": 1,
        "logger.keep_checkpoints": 3,
        "datasets.train.num_worker_per_gpu": 1,
    }
    run = Run("killed", changes)
    while tally.kills < kills:
        job = run.start("--auto_resume", ranks=ranks)
        _wait_for_a_moment(run, job, tally, draw)
        job.kill()
        assert set(job.wait()) <= {-signal.SIGKILL, 1}, job.output()  # 1: a rank saw another die first
        tally.kills += 1
        newest = _newest(run)
        assert newest >= tally.steps, f"step {tally.steps} was saved, but only {newest} is left"
        tally.in_mid_save += newest > tally.steps and _is_saving(run)  # not an earlier kill's traces
        tally.steps = newest
        for path in [*run.root.glob("models/*.pth"), *run.root.glob("training_states/*.state")]:
            read_torch_file(path)

    tally.steps += 3
    changes["train.total_iter"] = tally.steps
    Run("killed", changes).start("--auto_resume", ranks=ranks).succeed()
    straight = Run("straight", changes)
    straight.start(ranks=ranks).succeed()
    assert "Cannot resume" not in run.log()
    for label in ("latest", "best"):
        assert_same(run.weights(label), straight.weights(label))
    assert_same(run.state(tally.steps), straight.state(tally.steps))
    return tally


def _newest(run: Run) -> int:
    return max(run.steps(), default=0)


def _is_saving(run: Run) -> bool:
    """Whether a file is half written, or weights still lack their state."""
    partial = any(any(run.root.glob(f"{name}/.*{PARTIAL_SUFFIX}")) for name in ("models", "training_states"))
    return partial or (run.root / f"models/net_g_{_newest(run) + 1}.pth").exists()


def _wait_for_a_moment(run: Run, job: Processes, tally: Tally, draw: random.Random) -> None:
    """In turn: inside a save, anywhere in a step (twice), and while the run starts up."""
    if tally.kills % 4 == 3:
        time.sleep(draw.uniform(0, 0.3))
        return
    step = tally.steps + draw.randint(1, 2)
    _wait_until(lambda: _newest(run) >= step, job)
    if tally.kills % 4 == 0:
        _wait_until(lambda: _is_saving(run), job)
        time.sleep(draw.uniform(0, 0.002))
    else:
        start = time.monotonic()
        _wait_until(lambda: _newest(run) > step, job)
        time.sleep(draw.uniform(0, 2 * (time.monotonic() - start)))


def _wait_until(condition: Callable[[], bool], job: Processes) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline or not all(process.is_alive() for process in job.processes):
            job.kill()
            raise AssertionError(f"the run has stalled or ended:\n{job.output()}")
        time.sleep(0.001)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    import basicsr  # noqa: F401 (once here, instead of in every fork)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_images("train", 5, seed=0)
        make_images("val", 3, seed=10)
        tally = kill_and_resume(args.kills, args.seed, args.ranks)
    print(
        f"{tally.kills} kills, {tally.in_mid_save} of them in mid-save. After {tally.steps} steps the "
        "weights, EMA, best checkpoint and optimiser equal an uninterrupted run's, bit for bit."
    )


if __name__ == "__main__":
    main()
