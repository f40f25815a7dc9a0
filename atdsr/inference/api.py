"""`atdsr.restore`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from atdsr.archs import Restorer
from atdsr.checkpoints import load
from atdsr.errors import AtdsrError
from atdsr.inference.devices import choose_device
from atdsr.inference.folders import Existing, Outcome, restore_files
from atdsr.inference.pixels import PixelRestorer, Precision, Settings

Net = Restorer | str | Path
Paths = str | Path | Sequence[str | Path]


@overload
def restore(net: Net, image: np.ndarray, **settings: Any) -> np.ndarray: ...
@overload
def restore(net: Net, image: Paths, output: str | Path, **settings: Any) -> Outcome: ...
def restore(  # type: ignore[misc]
    net: Net,
    image: np.ndarray | Paths,
    output: str | Path | None = None,
    *,
    memory_gb: float | None = None,
    tile: int | None = None,
    self_ensemble: bool = False,
    precision: Precision = "fp32",
    existing: Existing = "fail",
    progress: bool = True,
) -> np.ndarray | Outcome:
    """Restore an array, or files and folders into the folder `output`.

    An array is grey, RGB or either with alpha, channels last, of uint8, uint16 or floats from 0 to 1; the
    result is of the same kind. With files, any that failed are raised together once the rest are done.

    `net` runs on the device that it is on. A checkpoint's path runs on the GPU if there is one.
    """
    if isinstance(net, str | Path):
        net = load(net).to(choose_device())
    settings = Settings(memory_gb=memory_gb, tile=tile, self_ensemble=self_ensemble, precision=precision)
    restorer = PixelRestorer(net, settings)
    if isinstance(image, str | Path):
        image = [image]
    if not isinstance(image, Sequence):
        if output is not None:
            raise AtdsrError("an array is returned, not saved; `output` is for files and folders")
        return restorer(image)[0]
    if output is None or not all(isinstance(path, str | Path) for path in image):
        raise AtdsrError("give one NumPy array, or files and folders with an `output` folder")
    outcome = restore_files(restorer, image, output, existing=existing, progress=progress)
    outcome.raise_for_failures()
    return outcome
