"""Running BasicSR's pipelines in this process, under the working directory."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from atdsr.errors import AtdsrError
from atdsr.plugin.arguments import parse_arguments


def train(argv: Sequence[str] | None = None) -> None:
    """Train with BasicSR's flags, such as `["-opt", "run.yml"]`; by default those of the command line."""
    _run("train", argv)


def test(argv: Sequence[str] | None = None) -> None:
    """Test, with the same flags."""
    _run("test", argv)


def _run(job: str, argv: Sequence[str] | None) -> None:
    args = parse_arguments(argv, is_train=job == "train", prog=f"atdsr {job}")
    _require_basicsr()
    from atdsr.plugin.entry import parse_options, undo_patches
    from atdsr.plugin.failures import explained
    from atdsr.plugin.logs import reset_logger
    from atdsr.plugin.pipeline import close_batches

    pipeline = vars(import_module(f"basicsr.{job}"))
    before = pipeline["parse_options"]
    pipeline["parse_options"] = lambda root, is_train: parse_options(root, is_train, args, pipeline)
    try:
        pipeline[f"{job}_pipeline"](str(Path.cwd()))
    except RuntimeError as error:
        if plain := explained(error):
            raise plain from error
        raise
    finally:
        close_batches()
        pipeline["parse_options"] = before
        undo_patches(pipeline)
        reset_logger()  # Closes the run's log file.


def _require_basicsr() -> None:
    if find_spec("basicsr") is None:
        remedy = (
            "which cannot be built on Python 3.13 or newer: install atdsr under Python 3.11 or 3.12"
            if sys.version_info >= (3, 13)
            else "which is not installed: pip install basicsr==1.4.2"
        )
        raise AtdsrError(f"training and testing need BasicSR 1.4.2, {remedy}")
    basicsr = import_module("basicsr")
    from atdsr.plugin import registrations

    if not registrations.is_supported():
        raise AtdsrError(
            f"training and testing need BasicSR {registrations.SUPPORTED_VERSION}, but "
            f"{basicsr.__path__[0]} is another version: run from a directory without it, or uninstall it"
        )
