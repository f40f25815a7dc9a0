"""What tiles and lower precision cost a trained model, in dB of PSNR against a whole float32 pass.

python scripts/measure_tiling.py MODEL CLEAN_FOLDER [--sigma 25 | --quality 10] [--tiles 128 256] [--mosaic 3]

A model that enlarges gets bicubic inputs and is scored on luma. Benchmark images are too small for the
default budget to cut them, so --mosaic joins several into one. Fails if the default tiles lose 0.03 dB.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import atdsr
from atdsr.imaging.color import drop_alpha, quantize, swap_red_blue, to_channels, to_float, to_uint8
from atdsr.imaging.degrade import add_test_noise, compress_jpeg
from atdsr.imaging.files import find_images, read_image
from atdsr.imaging.metrics import psnr
from atdsr.imaging.resize import shrink, trim_to_multiple
from atdsr.inference.devices import choose_device
from atdsr.inference.pixels import PixelRestorer, Settings

MOST_LOSS_DB = 0.03


def clean_images(folder: Path, channels: int, across: int) -> Iterator[np.ndarray]:
    paths = find_images(folder)
    for start in range(0, len(paths) - across**2 + 1, across**2):
        group = [read_image(path).pixels for path in paths[start : start + across**2]]
        height, width = np.min([pixels.shape[:2] for pixels in group], axis=0)
        group = [to_channels(to_uint8(drop_alpha(pixels))[:height, :width], channels) for pixels in group]
        yield np.vstack([np.hstack(group[row * across : (row + 1) * across]) for row in range(across)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sigma", type=float, default=25, help="noise for a model that keeps the size")
    parser.add_argument("--quality", type=int, help="JPEG quality, in place of noise")
    parser.add_argument("--tiles", type=int, nargs="*", default=[128, 256])
    parser.add_argument("--precisions", nargs="*", default=["bf16"])
    parser.add_argument("--mosaic", type=int, default=1, metavar="N", help="join N x N images")
    parser.add_argument("--limit", type=int, default=10**6, help="the most images, or mosaics, to score")
    arguments = parser.parse_args()
    net = atdsr.load(arguments.model).to(choose_device())
    scale = net.config.scale
    ways = {"whole": Settings(memory_gb=1e6), "default": Settings()}
    ways |= {f"--tile {tile}": Settings(tile=tile) for tile in arguments.tiles}
    ways |= {f"--precision {name}": Settings(memory_gb=1e6, precision=name) for name in arguments.precisions}

    scores, tiled = defaultdict(list), defaultdict(int)
    images = clean_images(arguments.folder, net.config.in_channels, arguments.mosaic)
    for _, clean in zip(range(arguments.limit), images, strict=False):
        clean = trim_to_multiple(clean, scale)
        if scale > 1:
            degraded = to_float(shrink(clean, scale))
        elif arguments.quality:
            degraded = to_float(np.atleast_3d(compress_jpeg(clean, arguments.quality)))
        else:
            degraded = add_test_noise(clean, arguments.sigma)
        for name, settings in ways.items():
            result, was_tiled = PixelRestorer(net, settings)(degraded)
            pair = swap_red_blue(quantize(result)), swap_red_blue(clean)
            scores[name].append(psnr(*pair, crop_border=scale if scale > 1 else 0, test_y_channel=scale > 1))
            tiled[name] += was_tiled
    if not scores:
        sys.exit(f"{arguments.folder}: too few images")

    losses = {name: np.subtract(scores["whole"], values) for name, values in scores.items()}
    print(f"| {arguments.model} | images tiled | PSNR | mean loss | worst loss |\n" + "| --- " * 5 + "|")
    for name, loss in losses.items():
        figures = f"{np.mean(scores[name]):.3f} | {loss.mean():.4f} | {loss.max():.4f}"
        print(f"| {name} | {tiled[name]} of {len(loss)} | {figures} |")
    sys.exit(0 if losses["default"].mean() < MOST_LOSS_DB else f"the default loses {MOST_LOSS_DB} dB or more")


if __name__ == "__main__":
    main()
