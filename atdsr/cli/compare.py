"""`atdsr compare`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from atdsr.cli.models import Overwrite
from atdsr.errors import AtdsrError


def compare(
    folders: Annotated[
        list[Path], Argument(help="Folders of results, runs or tests. The first is the baseline.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the page, tables and figures.")],
    gt: Annotated[Path | None, Option(help="The ground truth of the folders of results.")] = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", help="As in `atdsr score`. May be repeated.")
    ] = None,
    luma: Annotated[bool, Option("--luma", help="Score BT.601 luma.")] = False,
    crop_border: Annotated[int, Option(min=0, help="Pixels to leave out at each edge.")] = 0,
    scale: Annotated[int | None, Option(min=1, help="As in `atdsr score`.")] = None,
    image: Annotated[
        str | None, Option(help="The figure's image; by default where the scores differ most.")
    ] = None,
    crop: Annotated[
        tuple[int, int, int] | None,
        Option(metavar="X Y SIDE", help="The figure's box; by default where the models differ most."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Put several models' results side by side: a table, a figure and a page."""
    from atdsr.evaluation import comparing

    taken = [
        path for pattern in (comparing.PAGE_NAME, "table.*", "figure*.png") for path in output.glob(pattern)
    ]
    if taken and not overwrite:
        raise AtdsrError(f"{taken[0]}: exists (see --overwrite)")
    table = comparing.compare(
        folders,
        output,
        gt=gt,
        metrics=metrics or (),
        luma=luma,
        crop_border=crop_border,
        scale=scale,
        image=image,
        crop=crop,
    )
    if table.columns:
        typer.echo(table.markdown())
    typer.echo(f"Open {output / comparing.PAGE_NAME} in a browser.")
