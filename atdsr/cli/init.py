"""`atdsr init`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option


def init(
    task: Annotated[str, Option(metavar="sr|denoise|jpeg|paired", help="What the network learns to undo.")],
    data: Annotated[
        Path, Option(metavar="DIR", help="Clean images, or a folder with gt and lq, as `prepare` writes.")
    ],
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The network, such as atd_light, akdt or atd_tiny. Default: by the task."
        ),
    ] = None,
    lq: Annotated[Path | None, Option(metavar="DIR", help="For `paired`: the degraded images.")] = None,
    val: Annotated[
        Path | None, Option(metavar="DIR", help="Images to validate on, given as --data is.")
    ] = None,
    val_lq: Annotated[Path | None, Option(metavar="DIR", help="For `paired`: their degraded images.")] = None,
    scale: Annotated[int | None, Option(min=1, help="Default: 2 for `sr`; measured for `paired`.")] = None,
    weights: Annotated[
        str | None, Option(metavar="MODEL", help="Fine-tune this checkpoint, which also gives the network.")
    ] = None,
    grey: Annotated[bool, Option("--grey", help="Train a one-channel network.")] = False,
    name: Annotated[str | None, Option(help="The run's name.")] = None,
) -> None:
    """Print a commented option file for your own images."""
    from atdsr.options.starter import starter_options

    text = starter_options(
        task,
        data,
        preset=preset,
        lq=lq,
        val=val,
        val_lq=val_lq,
        scale=scale,
        weights=weights,
        grey=grey,
        name=name,
    )
    sys.stdout.buffer.write(text.encode())  # An option file is UTF-8 whatever the terminal's encoding.
