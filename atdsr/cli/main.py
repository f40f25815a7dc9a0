"""The `atdsr` command. Each subcommand imports its work when it runs, so `--help` stays quick."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from atdsr.allocator import reuse_freed_memory
from atdsr.cli import compare, data, demo, doctor, init, models, restore, runs
from atdsr.errors import AtdsrError
from atdsr.imports import IMPORT_HELP, import_all

app = typer.Typer(
    help="Train, test and run the ATD and AKDT image-restoration networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _with_import(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(imports: list[str] | None, **arguments: Any) -> None:
        import_all(imports or ())
        command(**arguments)

    option = Annotated[list[str] | None, typer.Option("--import", metavar="MODULE_OR_FILE", help=IMPORT_HELP)]
    extra = Parameter("imports", Parameter.KEYWORD_ONLY, default=None, annotation=option)
    run.__dict__["__signature__"] = Signature([*signature(command).parameters.values(), extra])
    run.__annotations__ = command.__annotations__ | {"imports": option}
    return run


for _command in (
    restore.restore,
    demo.demo,
    init.init,
    runs.recipes,
    runs.train,
    runs.test,
    data.prepare,
    runs.samples,
    data.score,
    compare.compare,
    models.info,
    models.explain,
    models.export,
    models.blend,
    doctor.doctor,
):
    if _command in (runs.train, runs.test):
        app.command(**runs.PASS_THROUGH)(_command)
    else:
        app.command()(_with_import(_command))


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
