"""Reporting many bad files in one message."""

from collections.abc import Sequence

from atdsr.errors import AtdsrError

_MOST_LISTED = 20


def refuse_if_any(problems: Sequence[str], heading: str) -> None:
    if not problems:
        return
    lines = [f"{heading}:", *problems[:_MOST_LISTED]]
    if len(problems) > _MOST_LISTED:
        lines.append(f"and {len(problems) - _MOST_LISTED} more")
    raise AtdsrError("\n  ".join(lines))
