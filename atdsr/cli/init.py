"""`atdsr init`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from atdsr.errors import AtdsrError
from atdsr.files import atomic_write


def init(
    task: Annotated[
        str, Option(metavar="photo|sr|denoise|jpeg|paired", help="What the network learns to undo.")
    ],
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
    scale: Annotated[
        int | None, Option(min=1, help="Default: 4 for `photo`; 2 for `sr`; measured for `paired`.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="MODEL", help="Fine-tune this checkpoint, which also gives the network.")
    ] = None,
    grey: Annotated[bool, Option("--grey", help="Train a one-channel network.")] = False,
    name: Annotated[str | None, Option(help="The run's name.")] = None,
) -> None:
    """Print a commented option file for your own images."""
    from atdsr.options.starter import starter_options

    files = starter_options(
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
    (_, first), *later = files.items()
    for run, text in later:
        path = Path(f"{run}.yml")
        if path.name != f"{run}.yml":
            raise AtdsrError(f"--name: must be a plain folder name, not {name!r}")
        if path.exists() and path.read_bytes() != text.encode():
            raise AtdsrError(f"{path}: exists, and the second stage would replace it; choose another --name")
        with atomic_write(path) as file:
            file.write(text.encode())
        print(f"Wrote the second stage, a GAN, to {path}.", file=sys.stderr)
    sys.stdout.buffer.write(first.encode())  # An option file is UTF-8 whatever the terminal's encoding.
