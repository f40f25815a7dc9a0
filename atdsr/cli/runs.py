"""`atdsr train` and `atdsr test`. Their flags are BasicSR's, and are parsed where its pipelines get them."""

from typing import Any

import typer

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
