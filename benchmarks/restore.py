"""What users wait for: `atdsr restore` on a folder of mixed sizes, its start-up, and the exported graph.

    python -m benchmarks.restore [folder] [startup] [onnx] [--preset atd_light_cvpr] [--shrink 1]

The baseline is the loop that a spandrel user writes (benchmarks/spandrel_loop.py), with the same weights,
threads, precision and allocator settings. Commands are timed as whole processes.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from skimage import data

from atdsr import archs
from atdsr.allocator import reuse_freed_memory
from atdsr.checkpoints import save_checkpoint
from atdsr.imaging.files import read_image, write_image
from atdsr.imaging.metrics import psnr
from atdsr.inference.export import to_onnx
from benchmarks.network_cases import Case, build
from benchmarks.networks import alternate

FOLDER_SIZES = [(120, 160), (97, 143), (200, 150), (64, 64), (181, 251), (75, 210)]
ONNX_SIZES = [(90, 110), (170, 230)]
TABLES = ("folder", "startup", "onnx")


def row(name: str, theirs: float, ours: float) -> None:
    print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.2f}x |", flush=True)


def time_commands(name: str, net: archs.Restorer, sizes: list[tuple[int, int]]) -> None:
    with tempfile.TemporaryDirectory() as root:
        model, inputs, theirs, ours = (Path(root, part) for part in ("net.pth", "in", "theirs", "ours"))
        save_checkpoint(model, {"params": net.state_dict()}, net.config.network_g())
        for number, (height, width) in enumerate(sizes):
            write_image(inputs / f"{number}.jpg", data.astronaut()[:height, 100 : 100 + width])
        commands = [
            ["benchmarks.spandrel_loop", model, inputs, theirs],
            ["atdsr", "restore", inputs, "-m", model, "-o", ours, "--overwrite"],
        ]
        seconds = alternate(
            [
                lambda command=command: subprocess.check_call(
                    [sys.executable, "-m", *command], stdout=subprocess.DEVNULL
                )
                for command in commands
            ]
        )
        # The results differ a little, because spandrel's sort is not stable on a CPU.
        agreement = min(
            psnr(read_image(path).pixels, read_image(theirs / path.name).pixels) for path in ours.iterdir()
        )
        row(f"{name}; results agree to {agreement:.0f} dB", *seconds)


def time_onnx(net: archs.Restorer, baseline: torch.nn.Module, sizes: list[tuple[int, int]]) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Otherwise its idle threads spin on the cores while the other side is timed.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(to_onnx(net), options, providers=["CPUExecutionProvider"])
    for height, width in sizes:
        image = np.random.default_rng(0).random((1, 3, height, width), np.float32)
        with torch.no_grad():
            theirs, graph, ours = alternate(
                [
                    lambda image=image: baseline(torch.from_numpy(image)),
                    lambda image=image: session.run(None, {"input": image}),
                    lambda image=image: net(torch.from_numpy(image)),
                ]
            )
        row(f"{width}x{height} on the CPU, ours in ONNX Runtime", theirs, graph)
        row(f"{width}x{height} on the CPU, ours in PyTorch", theirs, ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}")
    parser.add_argument("--preset", default="atd_light_cvpr", choices=["atd_light_cvpr", "atd_cvpr"])
    parser.add_argument("--shrink", type=int, default=1, help="divide the images' sides by this, up to 8")
    arguments = parser.parse_args()
    tables, case = arguments.tables or TABLES, Case(arguments.preset, (0, 0))
    folder_sizes, onnx_sizes = (
        [(height // arguments.shrink, width // arguments.shrink) for height, width in sizes]
        for sizes in (FOLDER_SIZES, ONNX_SIZES)
    )
    reuse_freed_memory()
    net = build(case, "ours").eval()
    print(
        f"| `{case.preset}` x4, {torch.get_num_threads()} threads | spandrel | ours | speed-up |\n"
        + "| --- " * 4
        + "|"
    )
    if "folder" in tables:
        time_commands(f"a folder of {len(folder_sizes)} sizes", net, folder_sizes)
    if "startup" in tables:
        time_commands("start-up: one 16x16 image", net, [(16, 16)])
    if "onnx" in tables:
        time_onnx(net, build(case, "baseline").eval(), onnx_sizes)


if __name__ == "__main__":
    main()
