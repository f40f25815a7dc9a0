"""`atdsr restore`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from atdsr.allocator import keep_few_plans
from atdsr.cli.models import Overrides, Overwrite, ParamKey, check_output, open_with
from atdsr.errors import AtdsrError


@contextmanager
def _importing() -> Iterator[None]:
    """Searching torch's modules for garbage, as they load and again at exit, is a fifth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def restore(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Images, or folders of them.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for the results, or one input's file.")
    ],
    models: Annotated[
        list[str] | None,
        Option(
            "--model", "-m", metavar="MODEL", help="A checkpoint or bundled weights. Several run in turn."
        ),
    ] = None,
    scale: Annotated[
        float | None, Option(help="The result's size over the input's. It can choose the model.")
    ] = None,
    width: Annotated[int | None, Option(help="The result's width, in place of --scale.")] = None,
    height: Annotated[int | None, Option(help="The result's height, in place of --scale.")] = None,
    strength: Annotated[float, Option(help="How much of the change to keep, from 0 to 1.")] = 1,
    format: Annotated[
        Literal["png", "jpg", "webp", "tiff"] | None, Option(help="The results' format.", show_default="png")
    ] = None,
    quality: Annotated[
        int | None, Option(help="Of JPEG and WebP, from 1 to 100.", show_default="JPEG 95, WebP lossless")
    ] = None,
    strip_metadata: Annotated[
        bool, Option("--strip-metadata", help="Keep only the colour information.")
    ] = False,
    keep_gps: Annotated[
        bool, Option("--keep-gps", help="Copy the position at which a photo was taken.")
    ] = False,
    input_bits: Annotated[
        int | None, Option(help="How many bits 16-bit files really use, such as 12.")
    ] = None,
    page: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a before and after page.")
    ] = None,
    overwrite: Overwrite = False,
    skip_existing: Annotated[
        bool, Option("--skip-existing", help="Leave out images that have their result, to continue a run.")
    ] = False,
    self_ensemble: Annotated[
        bool, Option("--self-ensemble", help="Average the eight flips and turns: better, 8 times slower.")
    ] = False,
    memory_gb: Annotated[
        float | None,
        Option(
            help="The network's memory budget. Larger images go in tiles.", show_default="2, or half a GPU"
        ),
    ] = None,
    tile: Annotated[
        int | None, Option(help="The side of a tile in input pixels, in place of the budget.")
    ] = None,
    precision: Annotated[
        Literal["tf32", "fp32", "bf16", "fp16"], Option(help="Number format. On a CPU, tf32 is fp32.")
    ] = "tf32",
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:1, mps; by default a GPU if there is one.")
    ] = None,
    overrides: Overrides = None,
    param_key: ParamKey = None,
) -> None:
    """Enlarge, denoise or repair images of any size."""
    if overwrite and skip_existing:
        raise AtdsrError("--overwrite and --skip-existing contradict each other")
    if (overrides or param_key) and not models:
        raise AtdsrError("--set and --param-key need a model (-m)")
    if page:
        if page.suffix.lower() != ".html":
            raise AtdsrError(f"--page: {page} does not end in .html")
        check_output(page, overwrite)
    keep_few_plans()
    with _importing():
        from atdsr.inference.chain import Chain, Link, Settings
        from atdsr.inference.devices import choose_device
        from atdsr.inference.folders import FileSettings, restore_files
        from atdsr.inference.pixels import PixelRestorer
        from atdsr.inference.sizes import Size

    size, device = Size(scale, width, height), str(choose_device(device))
    settings = Settings(
        memory_gb=memory_gb, tile=tile, self_ensemble=self_ensemble, precision=precision, device=device
    )
    files = FileSettings(
        existing="overwrite" if overwrite else "skip" if skip_existing else "fail",
        format=format,
        quality=quality,
        strip_metadata=strip_metadata,
        keep_gps=keep_gps,
    )
    links = [
        Link(open_with(model, overrides, param_key).net.to(device), settings, model) for model in models or ()
    ]
    restorer = PixelRestorer(Chain(links, size, settings), strength, input_bits)
    outcome = restore_files(restorer, inputs, output, files, progress=True)
    for note in outcome.notes():
        typer.echo(note, err=True)
    typer.echo(outcome.summary(output))
    if page and outcome.written:
        from atdsr.evaluation.comparing import write_restoration_page

        write_restoration_page(page, outcome.written)
        typer.echo(f"Open {page} in a browser.")
    outcome.raise_for_failures()
