"""`atdsr.restore`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from atdsr.errors import AtdsrError
from atdsr.inference.chain import Chain, Net, Precision, Settings
from atdsr.inference.folders import FileSettings, restore_files
from atdsr.inference.outcome import Outcome
from atdsr.inference.outputs import Existing
from atdsr.inference.pixels import PixelRestorer
from atdsr.inference.sizes import Size

Nets = Net | list[Net] | tuple[Net, ...] | None
Paths = str | Path | Sequence[str | Path]


@overload
def restore(net: Nets, image: np.ndarray, **settings: Any) -> np.ndarray: ...
@overload
def restore(net: Nets, image: Paths, output: str | Path, **settings: Any) -> Outcome: ...
def restore(  # type: ignore[misc]
    net: Nets,
    image: np.ndarray | Paths,
    output: str | Path | None = None,
    *,
    scale: float | None = None,
    width: int | None = None,
    height: int | None = None,
    strength: float = 1,
    input_bits: int | None = None,
    format: str | None = None,
    quality: int | None = None,
    strip_metadata: bool = False,
    keep_gps: bool = False,
    memory_gb: float | None = None,
    tile: int | None = None,
    self_ensemble: bool = False,
    precision: Precision = "tf32",
    device: str | None = None,
    existing: Existing = "fail",
    progress: bool = True,
) -> np.ndarray | Outcome:
    """Restore an array, or files and folders into `output`. docs/restore.md has the settings.

    An array is grey, RGB or either with alpha, channels last, of uint8, uint16 or floats from 0 to 1; the
    result is of the same kind. With files, any that failed are raised together once the rest are done.

    `net` is a network, a checkpoint's path, a bundled name, a list of those to run in turn, or None to
    let the size choose. A network runs where it is; the others on `device`, by default a GPU if there is one.
    """
    nets = [] if net is None else net if isinstance(net, list | tuple) else [net]
    settings = Settings(
        memory_gb=memory_gb, tile=tile, self_ensemble=self_ensemble, precision=precision, device=device
    )
    restorer = PixelRestorer(Chain(nets, Size(scale, width, height), settings), strength, input_bits)
    files = FileSettings(
        existing=existing, format=format, quality=quality, strip_metadata=strip_metadata, keep_gps=keep_gps
    )
    if isinstance(image, str | Path):
        image = [image]
    if not isinstance(image, Sequence):
        if output is not None or format or quality:
            raise AtdsrError(
                "an array is returned, not saved; `output`, `format` and `quality` are for files"
            )
        return restorer(image)
    if output is None or not all(isinstance(path, str | Path) for path in image):
        raise AtdsrError("give one NumPy array, or files and folders with an `output` folder")
    outcome = restore_files(restorer, image, Path(output), files, progress=progress)
    for note in outcome.notes():
        logging.getLogger(__name__).warning(note)
    outcome.raise_for_failures()
    return outcome
