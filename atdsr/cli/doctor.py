"""`atdsr doctor`."""

import typer

from atdsr.errors import refuse_if_any


def doctor() -> None:
    """Show versions, devices and kernels, and what is wrong with the install."""
    from atdsr.plugin.doctor import examine

    facts, problems = examine()
    for name, fact in facts.items():
        typer.echo(f"{name + ':':<10}{fact}")
    refuse_if_any(problems, "this install has problems")
    typer.echo("No problems found.")
