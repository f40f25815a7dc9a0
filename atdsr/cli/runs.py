"""The commands that take option files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from atdsr.cli.models import Overwrite, check_output

# The flags of `train` and `test` are BasicSR's, and are parsed where its pipelines get them.
PASS_THROUGH: dict[str, Any] = {
    "add_help_option": False,
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
}


def train(context: typer.Context) -> None:
    """Train a network from an option file: -opt FILE."""
    from atdsr.plugin import launch

    launch.train(context.args)


def test(context: typer.Context) -> None:
    """Test a network from an option file: -opt FILE."""
    from atdsr.plugin import launch

    launch.test(context.args)


def recipes() -> None:
    """List the option files that come with the package. `-opt` and `base:` find them from any folder."""
    from atdsr.options.recipes import listing

    for name, purpose in listing():
        typer.echo(f"{name:<56}{purpose}")


def samples(
    options: Annotated[Path, typer.Option("-opt", metavar="FILE", help="A training option file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG to write.")],
    count: Annotated[int, typer.Option(min=1, max=1000, help="How many samples.")] = 24,
    overwrite: Overwrite = False,
) -> None:
    """Draw a run's first training samples, each input beside its ground truth."""
    from atdsr.data.samples import sample_sheet
    from atdsr.imaging.files import write_image
    from atdsr.options import load_options

    check_output(output, overwrite)
    write_image(output, sample_sheet(load_options(options, check_paths=False), count))
    typer.echo(f"Wrote {output}.")
