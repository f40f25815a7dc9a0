"""The size of a result, and the models that lead to it."""

import math
from dataclasses import dataclass

from atdsr.errors import AtdsrError

# Enlarging by this little, a filter does as well as another pass of a model.
_MOST_BY_FILTER = 1.25
MAX_RESULT_PIXELS = 2_000_000_000


@dataclass(frozen=True)
class Size:
    scale: float | None = None
    width: int | None = None
    height: int | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) > 1:
            raise AtdsrError(f"give one of scale, width and height, not {' and '.join(given)}")
        for name, value in given.items():
            if not 0 < value < MAX_RESULT_PIXELS or (name != "scale" and value % 1):
                kind = "number" if name == "scale" else "whole number"
                raise AtdsrError(f"{name} must be a positive {kind}, not {value}")

    def factor(self, height: int, width: int) -> float | None:
        return self.width / width if self.width else self.height / height if self.height else self.scale


def scaled(height: int, width: int, factor: float) -> tuple[int, int]:
    """Rounded to the nearest pixel, with halves going up."""
    rows, columns = (max(math.floor(side * factor + 0.5), 1) for side in (height, width))
    if rows * columns > MAX_RESULT_PIXELS:
        limit = f"{MAX_RESULT_PIXELS // 10**6} megapixels"
        raise AtdsrError(f"its result, {columns}x{rows}, would be over the limit of {limit}")
    return rows, columns


def photo_models(factor: float) -> list[str]:
    """The bundled models that enlarge by about `factor`."""
    doublings = max(math.ceil(math.log2(factor / _MOST_BY_FILTER)), 1)
    return ["photo-x4"] * (doublings // 2) + ["photo-x2"] * (doublings % 2)


def passes(scales: list[int], factor: float | None) -> list[int]:
    """Places in a chain of these scales, in the order run. The last that enlarges runs as often as needed."""
    order = list(range(len(scales)))
    enlarging = [place for place in order if scales[place] > 1]
    while factor and enlarging and math.prod(scales[place] for place in order) * _MOST_BY_FILTER < factor:
        order.insert(enlarging[-1], enlarging[-1])
    return order
