"""Peak memory of restoring on a CPU (Linux). Each figure comes from a process of its own.

python scripts/check_restore_memory.py              `atdsr restore` on a 12-megapixel photo stays under 3 GB
python scripts/check_restore_memory.py --estimate   the bytes per pixel that tiling assumes, and the real ones
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from skimage import data

from atdsr import archs, networks
from atdsr.checkpoints import save_checkpoint
from atdsr.imaging.files import read_header, write_image
from atdsr.inference.budget import CPU_MEMORY_GB, GIB, bytes_per_pixel

LIMIT_BYTES = 3e9
PHOTO_PRESETS = ["atd_light", "atd_light_cvpr", "atd_light_tpami", "akdt"]
# The command reports its own peak, because the one that its parent is told starts from the parent's.
_ATDSR = """
import atexit, atdsr.cli.main
atexit.register(lambda: print(open("/proc/self/status").read()))
atdsr.cli.main.main()
"""


def network(preset: str, shallow: bool) -> archs.Restorer:
    keys = networks.resolve(preset).network_g()
    if keys["type"] == "ATD":
        keys |= {"upscale": 4} | ({"depths": [2], "num_heads": keys["num_heads"][:1]} if shallow else {})
    elif shallow:
        keys |= (
            {"depths": [2, 1, 1, 1]}
            if "depths" in keys
            else {"num_blocks": [1] * 4, "num_refinement_blocks": 1}
        )
    return networks.build(keys)


def restore_peak(net: archs.Restorer, height: int, width: int, *flags: str) -> int:
    """The most bytes that the command held at once."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_checkpoint(folder / "net.pth", {"params": net.state_dict()}, net.config.network_g())
        write_image(
            folder / "photo.jpg",
            np.tile(data.astronaut(), (height // 512 + 1, width // 512 + 1, 1))[:height, :width],
        )
        command = ["restore", "photo.jpg", "-m", "net.pth", "-o", "out", "--device", "cpu", *flags]
        output = subprocess.check_output([sys.executable, "-c", _ATDSR, *command], cwd=folder, text=True)
        if read_header(folder / "out/photo.png").width != width * net.config.scale:
            sys.exit("the result has the wrong size")
    return 1024 * int(output.split("VmHWM:")[1].split()[0])


def check_photo(presets: list[str], megapixels: float, shallow: bool) -> bool:
    height = round(math.sqrt(megapixels * 1e6 * 3 / 4))
    width = height * 4 // 3
    print(f"| {width}x{height} | time | peak |\n| --- | --- | --- |")
    peaks = []
    for preset in presets:
        start = time.perf_counter()
        peaks.append(restore_peak(network(preset, shallow), height, width))
        print(f"| {preset} | {time.perf_counter() - start:.0f} s | {peaks[-1] / 1e9:.2f} GB |", flush=True)
    return max(peaks) < LIMIT_BYTES


def check_estimate(presets: list[str], memory_gb: float, shallow: bool) -> bool:
    print("| preset | largest whole image | assumed bytes/pixel | measured | share |\n" + "| --- " * 5 + "|")
    shares = []
    for preset in presets:
        net = network(preset, shallow)
        assumed, multiple = bytes_per_pixel(net, net.config.scale), net.config.size_multiple
        side = max(1, math.isqrt(int(memory_gb * GIB) // assumed) // multiple) * multiple
        whole = ("--memory-gb", "1000")
        measured = (restore_peak(net, side, side, *whole) - restore_peak(net, 1, 1)) / (
            side**2 - multiple**2 or 1
        )
        shares.append(measured / assumed)
        print(f"| {preset} | {side}x{side} | {assumed} | {measured:.0f} | {shares[-1]:.2f} |", flush=True)
    return max(shares) <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("presets", nargs="*", help="ATD's run at x4")
    parser.add_argument("--estimate", action="store_true")
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--memory-gb", type=float, default=CPU_MEMORY_GB, help="for --estimate")
    parser.add_argument("--shallow", action="store_true", help="whole width but few layers: far quicker")
    arguments = parser.parse_args()
    if arguments.estimate:
        passed = check_estimate(
            arguments.presets or list(archs.PRESETS), arguments.memory_gb, arguments.shallow
        )
    else:
        passed = check_photo(arguments.presets or PHOTO_PRESETS, arguments.megapixels, arguments.shallow)
    sys.exit(0 if passed else "over the limit")


if __name__ == "__main__":
    main()
