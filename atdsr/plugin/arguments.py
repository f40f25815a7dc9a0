"""The flags of BasicSR's train and test commands."""

import argparse
from collections.abc import Sequence
from typing import Any

from atdsr.imports import IMPORT_HELP

_DESCRIPTIONS = {True: "Train a network from an option file.", False: "Test a network from an option file."}


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: str | None = None) -> None:
        if getattr(namespace, self.dest) is not self.default:
            advice = "; to combine files, list them under `base:`" if self.dest == "opt" else ""
            parser.error(f"{option_string} is given twice{advice}")
        setattr(namespace, self.dest, value)


def parse_arguments(
    argv: Sequence[str] | None, *, is_train: bool, prog: str | None = None
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=prog, description=_DESCRIPTIONS[is_train])
    parser.add_argument("-opt", required=True, action=_Once, metavar="FILE", help="the option file")
    parser.add_argument(
        "--launcher",
        action=_Once,
        choices=["none", "pytorch", "slurm"],
        default="none",
        help="what started the processes of a distributed run; torchrun is 'pytorch'",
    )
    parser.add_argument("--auto_resume", action="store_true", help="continue from the newest saved state")
    parser.add_argument(
        "--check", action="store_true", help="only check the file and its data; write nothing"
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE_OR_FILE",
        help=IMPORT_HELP,
    )
    parser.add_argument("--debug", action="store_true", help="log every step; save and validate every 8")
    parser.add_argument(
        "--force_yml",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY:KEY=VALUE",
        help="override options, such as train:total_iter=1000",
    )
    # torch.distributed.launch passes this, in a spelling that depends on its version.
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)
    return parser.parse_args(argv)


def peek_arguments() -> argparse.Namespace:
    """The option file and overrides on the command line, which is left for BasicSR's parser to judge."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-opt", nargs="?")
    parser.add_argument("--force_yml", nargs="*", action="extend", default=[])
    parser.add_argument("--import", dest="imports", action="append", default=[])
    return parser.parse_known_args()[0]
