"""Write docs/before_after.png: each bundled model on a detail of a CC0 photograph from scikit-image."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

import atdsr
from atdsr.imaging.color import quantize
from atdsr.imaging.degrade import add_test_noise, compress_jpeg
from atdsr.imaging.resize import shrink

SIDE, ZOOM, GAP = 128, 2, 6
TOP, LEFT = 224, 304


def pairs(photo: np.ndarray) -> list[tuple[str, np.ndarray, str, np.ndarray]]:
    small = shrink(photo, 4)
    bicubic = np.array(Image.fromarray(small).resize(photo.shape[1::-1], Image.Resampling.BICUBIC))
    noisy, compressed = quantize(add_test_noise(photo, 25)), compress_jpeg(photo, 10)
    return [
        ("bicubic x4", bicubic, "sr-x4", atdsr.restore("sr-x4", small)),
        ("noise, sigma 25", noisy, "denoise", atdsr.restore("denoise", noisy)),
        ("JPEG, quality 10", compressed, "dejpeg", atdsr.restore("dejpeg", compressed)),
    ]


def panel(caption: str, pixels: np.ndarray) -> Image.Image:
    detail = Image.fromarray(pixels[TOP : TOP + SIDE, LEFT : LEFT + SIDE])
    detail = detail.resize((SIDE * ZOOM,) * 2, Image.Resampling.NEAREST)
    ImageDraw.Draw(detail).text((6, 4), caption, "white", font_size=16, stroke_width=2, stroke_fill="black")
    return detail


def main() -> None:
    step = SIDE * ZOOM + GAP
    sheet = Image.new("RGB", (3 * step - GAP, 2 * step - GAP), "white")
    for column, (damage, before, model, after) in enumerate(pairs(data.coffee())):
        sheet.paste(panel(damage, before), (column * step, 0))
        sheet.paste(panel(model, after), (column * step, step))
    sheet.save(Path(__file__).parents[1] / "docs" / "before_after.png", optimize=True)


if __name__ == "__main__":
    main()
