"""The `atdsr` command. Each subcommand imports its work when it runs, so `--help` stays quick."""

import sys

import typer

from atdsr.allocator import reuse_freed_memory
from atdsr.cli import data, demo, init, models, runs
from atdsr.errors import AtdsrError

app = typer.Typer(
    help="Train, test and run the ATD and AKDT image-restoration networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


app.command()(demo.demo)
app.command()(init.init)
app.command(**runs.PASS_THROUGH)(runs.train)
app.command(**runs.PASS_THROUGH)(runs.test)
app.command()(data.prepare)
app.command()(data.score)
app.command()(models.restore)
app.command()(models.info)
app.command()(models.explain)
app.command()(models.export)


def main() -> None:
    reuse_freed_memory()
    try:
        app(prog_name="atdsr")
    except AtdsrError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}")
