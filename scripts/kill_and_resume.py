"""Kill a training run with SIGKILL at random moments, and check that it still ends bit for bit.

    python -m scripts.kill_and_resume [--kills 50] [--ranks 1] [--seed 0]

The run saves at every step, so that many kills land in the middle of a save.
"""

import argparse
import contextlib
import random
import signal
import tempfile
import time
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
        if tally.kills % 5 == 4:  # while it starts up and reads the last checkpoint
            time.sleep(draw.uniform(0, 0.2))
        else:
            _wait_for_step(run, job, tally.steps + draw.randint(1, 3))
            time.sleep(draw.uniform(0, 0.05))
        job.kill()
        assert set(job.wait()) <= {-signal.SIGKILL, 1}, job.output()  # 1: a rank saw another die first
        tally.kills += 1
        newest = max(run.steps(), default=0)
        assert newest >= tally.steps, f"step {tally.steps} was saved, but only {newest} is left"
        tally.steps = newest
        unfinished = [
            *run.root.glob(f"*/.*{PARTIAL_SUFFIX}"),
            *run.root.glob(f"models/net_g_{newest + 1}.pth"),
        ]
        tally.in_mid_save += bool(unfinished)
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


def _wait_for_step(run: Run, job: Processes, step: int) -> None:
    deadline = time.monotonic() + PATIENCE
    while max(run.steps(), default=0) < step:
        if time.monotonic() > deadline or not all(process.is_alive() for process in job.processes):
            job.kill()
            raise AssertionError(f"the run did not reach step {step}:\n{job.output()}")
        time.sleep(0.005)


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
