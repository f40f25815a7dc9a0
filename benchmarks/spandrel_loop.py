"""The baseline of benchmarks.restore: `python -m benchmarks.spandrel_loop MODEL IN_DIR OUT_DIR`."""

import sys
from pathlib import Path

import cv2
import spandrel
import torch

from atdsr.allocator import reuse_freed_memory


def main(model_path: Path, inputs: Path, output: Path) -> None:
    reuse_freed_memory()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = spandrel.ModelLoader(device).load_from_file(model_path).eval()
    output.mkdir(exist_ok=True)
    for path in sorted(inputs.iterdir()):
        image = torch.from_numpy(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)).to(device)
        result = model(image.permute(2, 0, 1)[None] / 255)[0].permute(1, 2, 0)
        pixels = (result * 255).round().byte().cpu().numpy()
        cv2.imwrite(str(output / f"{path.stem}.png"), cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
