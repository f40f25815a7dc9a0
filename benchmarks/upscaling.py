"""`atdsr restore --scale 4` on JPEGs and a large photograph: the time outside the network, and a peer.

    python -m benchmarks.upscaling [--peer realesr-general-x4v3.safetensors] [--images 200] [--megapixels 12]

Commands are timed as whole processes. The peer runs in benchmarks/spandrel_loop.py.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.data import photograph

# The command, which also reports its seconds inside networks and its peak memory.
_MEASURED = """
import atexit, time, atdsr.cli.main
from atdsr.archs import Restorer
forward, spent = Restorer.forward, []
def timed(net, image):
    start = time.perf_counter()
    result = forward(net, image)
    spent.append(time.perf_counter() - start)
    return result
Restorer.forward = timed
atexit.register(lambda: print(sum(spent), open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
atdsr.cli.main.main()
"""


def run(*arguments: str | Path) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *arguments], text=True)
    return time.perf_counter() - start, output


def restore(name: str, inputs: Path, flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as output:
        seconds, text = run("-c", _MEASURED, "restore", inputs, "-o", output, *flags)
    inside, peak = map(float, text.split()[-2:])
    print(
        f"| {name} | {seconds:.1f} s | {1 - inside / seconds:.1%} | {peak * 1024 / 1e9:.2f} GB |", flush=True
    )
    return seconds


def web_folder(folder: Path, count: int) -> Path:
    folder.mkdir()
    rng, mosaic = np.random.default_rng(0), photograph(1200, 1200, 0)
    for number in range(count):
        (height, width), (top, left) = rng.integers((200, 250), (400, 550)), rng.integers(600, size=2)
        Image.fromarray(mosaic[top : top + height, left : left + width]).save(
            folder / f"{number}.jpg", quality=80
        )
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--peer", type=Path, help="weights for spandrel, to time beside ours on 12 of the JPEGs"
    )
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--flags", default="--scale 4", help="for `atdsr restore`, such as a chain")
    arguments = parser.parse_args()
    flags = arguments.flags.split()
    print(f"| {arguments.flags} | time | outside the network | peak |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as name:
        if arguments.peer:
            few = web_folder(Path(name, "few"), 12)
            ours = restore("12 JPEGs", few, flags)
            theirs, _ = run("-m", "benchmarks.spandrel_loop", arguments.peer, few, Path(name, "theirs"))
            print(
                f"| the same by the peer; ours takes {ours / theirs:.2f} of that | {theirs:.1f} s | | |",
                flush=True,
            )
        if arguments.images:
            restore(f"{arguments.images} JPEGs", web_folder(Path(name, "web"), arguments.images), flags)
        if height := round(math.sqrt(arguments.megapixels * 1e6 * 3 / 4)):
            Image.fromarray(photograph(height, height * 4 // 3, 0)).save(Path(name, "large.jpg"), quality=92)
            restore(f"{height * 4 // 3}x{height}", Path(name, "large.jpg"), flags)


if __name__ == "__main__":
    main()
