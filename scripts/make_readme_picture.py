"""Write docs/before_after.png: details of docs/rocket.jpg, enlarged by Lanczos's filter and by `photo-x4`."""

from pathlib import Path

from PIL import Image, ImageDraw

import atdsr
from atdsr.imaging.files import read_image

DOCS = Path(__file__).parents[1] / "docs"
SIDE, GAP, MARGIN = 68, 6, 16
CORNERS = [(288, 120), (168, 290), (286, 340)]


def main() -> None:
    photo, step = read_image(DOCS / "rocket.jpg").pixels, 4 * SIDE + GAP
    sheet = Image.new("RGB", (len(CORNERS) * step - GAP, 2 * step - GAP), "white")
    for column, (left, top) in enumerate(CORNERS):
        detail = photo[top - MARGIN : top + SIDE + MARGIN, left - MARGIN : left + SIDE + MARGIN]
        for row, caption in enumerate(["Lanczos", "photo-x4"]):
            enlarged = atdsr.restore("photo-x4", detail, strength=row)
            panel = Image.fromarray(enlarged[4 * MARGIN : -4 * MARGIN, 4 * MARGIN : -4 * MARGIN])
            ImageDraw.Draw(panel).text(
                (6, 4), caption, "white", font_size=16, stroke_width=2, stroke_fill="black"
            )
            sheet.paste(panel, (column * step, row * step))
    sheet.save(DOCS / "before_after.png", optimize=True)


if __name__ == "__main__":
    main()
