"""Everything that there is to learn on a GPU, in parts of under eight minutes, the most informative first.

    python scripts/check_gpu.py [PART...] [--results FOLDER] [--rehearse]

Each part's output is shown, and written as it comes to a file of its own. A part that runs out of time is
stopped, and what it has written stands.
"""

import argparse
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import torch

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 460
# Each part's module with its arguments, and those that make it tiny.
PARTS = {
    "tests": ("pytest tests/gpu -v --tb=short -n 4", "-n 0 -k test_more_windows"),
    "speed": ("benchmarks.gpu", "--rehearse"),
    "training": ("benchmarks.training --batch 8 --iterations 200", "--rehearse"),
    "compiled": ("benchmarks.gpu --compiled", "--rehearse"),
}


def stop(process: subprocess.Popen[str]) -> None:
    print(f"\nStopped after {SECONDS} s.", flush=True)
    for own in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            own.kill()


def run(arguments: list[str], log: Path) -> bool:
    command, environment = [sys.executable, "-m", *arguments], os.environ | {"PYTHONUNBUFFERED": "1"}
    with (
        log.open("w", buffering=1) as file,
        subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process,
    ):
        timer = threading.Timer(SECONDS, stop, [process])
        timer.daemon = True
        timer.start()
        for line in process.stdout or ():
            print(line, end="", flush=True)
            file.write(line)
        timer.cancel()
    return process.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--results", type=Path, default=Path("results/gpu"))
    parser.add_argument("--rehearse", action="store_true", help="tiny cases, which a CPU can run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if not (arguments.rehearse or torch.cuda.is_available()):
        sys.exit("No GPU can be used. `atdsr doctor` may say why.")
    arguments.results.mkdir(parents=True, exist_ok=True)
    unfinished = []
    for name in arguments.parts or PARTS:
        print(f"\n## {name}", flush=True)
        full, tiny = PARTS[name]
        if not run(f"{full} {tiny * arguments.rehearse}".split(), arguments.results / f"{name}.txt"):
            unfinished.append(name)
    sys.exit(f"Failed or stopped: {', '.join(unfinished)}" if unfinished else 0)


if __name__ == "__main__":
    main()
