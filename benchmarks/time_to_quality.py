"""How long stock BasicSR with spandrel's ATD, and `atdsr train`, take to reach one score on Set14.

    OMP_NUM_THREADS=1 python -m benchmarks.time_to_quality

docs/reproduce.md has the plan and the data. Runs go under ./experiments, and finished ones are not repeated.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, stdev

ROOT = Path(__file__).parents[1]
SEEDS = (0, 1, 2)
RATES = (1e-3, 3e-3, 1e-2)
_STEP = re.compile(r"(.{23}).*iter: *([\d,]+), lr")
_SCORE = re.compile(r"# psnr: ([\d.]+)")


@dataclass
class Run:
    step_seconds: float  # the median, which leaves out start-up and validation
    scores: dict[int, float]

    @property
    def last_score(self) -> float:
        return self.scores[max(self.scores)]


def read(log: Path) -> Run:
    times, scores = {}, {}
    for line in log.read_text().splitlines():
        if step := _STEP.match(line):
            times[int(step[2].replace(",", ""))] = datetime.fromisoformat(step[1]).timestamp()
        elif score := _SCORE.search(line):
            scores[max(times)] = float(score[1])
    return Run(median((times[end] - times[start]) / (end - start) for start, end in pairwise(times)), scores)


def train(recipe: str, seed: int, rate: float | None = None, *, stock: bool = False) -> Run:
    name = f"evidence_speed_{'stock' if stock else recipe}_{rate or 'muon'}_{seed}"
    folder, path = Path("experiments", name), ROOT / "options/train/evidence" / f"speed_{recipe}.yml"
    if not (folder / "models/net_g_latest.pth").exists():
        changes = [f"name={name}", f"manual_seed={seed}", *([f"train:optim_g:lr={rate}"] if rate else [])]
        module = "benchmarks.spandrel_training" if stock else "atdsr.train"
        command = [sys.executable, "-m", module, "-opt", str(path), "--force_yml", *changes]
        subprocess.run(command, check=True)
    return read(max(folder.glob("*.log")))


def main() -> None:
    by_rate = {rate: train("authors", SEEDS[0], rate, stock=True).last_score for rate in RATES}
    rate = max(RATES, key=by_rate.__getitem__)
    sides = {
        "stock BasicSR with spandrel": [train("authors", seed, rate, stock=True) for seed in SEEDS],
        "ours, same settings": [train("authors", seed, rate) for seed in SEEDS],
        "ours, our settings": [train("best", seed) for seed in SEEDS],
    }
    target = fmean(run.last_score for run in next(iter(sides.values())))
    print(f"The baseline by learning rate: {by_rate}. The score to reach is {target:.3f} dB.")
    print("| | last score | steps to reach it | seconds a step | seconds |\n" + "| --- " * 5 + "|")
    for name, runs in sides.items():
        curve = {step: fmean(run.scores[step] for run in runs) for step in runs[0].scores}
        steps = next((step for step, score in curve.items() if score >= target), None)
        each, last = fmean(run.step_seconds for run in runs), [run.last_score for run in runs]
        reached = f"{steps or f'over {max(curve)}'} | {each:.3f} | {(steps or max(curve)) * each:.0f}"
        print(f"| {name} | {fmean(last):.3f} ± {stdev(last):.3f} | {reached} |")


if __name__ == "__main__":
    main()
