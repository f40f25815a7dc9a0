"""Export every network and edition to ONNX, and compare the graph with PyTorch at many sizes.

python scripts/check_onnx.py                 every preset, with two or three layers to a block
python scripts/check_onnx.py atd_light model.pth --full
"""

import argparse
import sys
import time
from pathlib import Path

import torch

import atdsr
from atdsr.archs import PRESETS, Restorer, resolve
from atdsr.inference.export import LEAST_PSNR, compare_with_pytorch, to_onnx

SIZES = [(1, 1), (1, 37), (16, 16), (23, 9), (64, 64), (131, 75)]


def network(name: str, full: bool) -> Restorer:
    if name not in PRESETS:
        return atdsr.load(Path(name))
    shallow = {
        "ATD": {"depths": [3, 2], "num_heads": resolve(name).network_g().get("num_heads", [])[:2]},
        "ATDUNet": {"depths": [2] * 4},
        "AKDT": {"num_blocks": [1] * 4, "num_refinement_blocks": 1},
    }
    torch.manual_seed(0)
    return atdsr.build(name, **({} if full else shallow[PRESETS[name]["type"]])).eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(PRESETS), help="presets or checkpoints")
    parser.add_argument("--full", action="store_true", help="build presets at their whole depth")
    arguments = parser.parse_args()
    print("| model | export | " + " | ".join(f"{width}x{height}" for height, width in SIZES) + " |")
    print("| --- " * (len(SIZES) + 2) + "|")
    passed = True
    for name in arguments.models:
        net, start = network(name, arguments.full), time.perf_counter()
        graph = to_onnx(net)
        seconds = time.perf_counter() - start
        scores = compare_with_pytorch(graph, net, SIZES).values()
        print(
            f"| {name} | {seconds:.0f} s | " + " | ".join(f"{psnr:.0f} dB" for psnr in scores) + " |",
            flush=True,
        )
        passed &= all(psnr >= LEAST_PSNR for psnr in scores)
    sys.exit(0 if passed else f"below {LEAST_PSNR:g} dB")


if __name__ == "__main__":
    main()
