"""The error that users can act on, and the phrases that its messages share."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

_MOST_LISTED = 20


class AtdsrError(ValueError):
    """Bad input or a failed job. Commands print its message, which names the file or key, and exit."""


def nearest(word: object, known: Iterable[str]) -> str:
    """The end of a message about `word`: the nearest known word, or else all of them."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(str(word).lower(), by_folded, n=1)
    if matches:
        return f"did you mean '{by_folded[matches[0]]}'?"
    return f"expected one of: {', '.join(sorted(by_folded.values()))}"


def refuse_if_any(problems: Sequence[str], heading: str) -> None:
    """Report many faults in one message."""
    if not problems:
        return
    lines = [f"{heading}:", *problems[:_MOST_LISTED]]
    if len(problems) > _MOST_LISTED:
        lines.append(f"and {len(problems) - _MOST_LISTED} more")
    raise AtdsrError("\n  ".join(lines))


def describe_fault(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, to follow the name of its key."""
    kind, given = fault["type"], fault["input"]
    if kind == "missing":
        return "is required"
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    if kind == "union_tag_invalid":
        known = [tag.strip("' ") for tag in fault["ctx"]["expected_tags"].split(",")]
        return f"unknown type '{fault['ctx']['tag']}'; {nearest(fault['ctx']['tag'], known)}"
    if kind == "union_tag_not_found":
        return "needs a type"
    if kind in ("model_type", "dict_type", "model_attributes_type"):
        return f"should be a block of keys, not {given!r}"
    message = fault["msg"].removeprefix("Input ").split(", unable to")[0].replace("a valid", "a")
    return f"{message.replace('a integer', 'an integer').replace('a array', 'a list')}, not {given!r}"
