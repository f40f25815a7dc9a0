"""The base of every network's configuration: typed keys, refused by name."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin

from atdsr.errors import AtdsrError


def setting(default: Any, doc: str, *, minimum: float = 1) -> Any:
    """A key with its line in the manual. `minimum` bounds its number, or each number of its list."""
    return field(default=default, metadata={"doc": doc, "minimum": minimum})


def suggestion(name: object, known: Iterable[str]) -> str:
    known = sorted(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"


@dataclass(frozen=True, kw_only=True)
class Config:
    type: ClassVar[str]
    # Keys of the authors' files that change nothing, with the one value each may have (None: any).
    inert_keys: ClassVar[Mapping[str, Any]] = {}

    use_checkpoint: bool = setting(False, "Recompute each layer in the backward pass, to save memory.")
    init: Literal["default", "identity"] = setting(
        "default", "`identity` starts the network as plain interpolation, which shortens small runs."
    )

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> Self:
        known = {item.name for item in fields(cls)}
        for key, value in keys.items():
            if key not in known and key not in cls.inert_keys:
                raise AtdsrError(f"{cls.type}: unknown key {key!r}; {suggestion(key, known)}")
            if cls.inert_keys.get(key) not in (None, value):
                raise AtdsrError(f"{cls.type}: {key} can only be {cls.inert_keys[key]!r}, not {value!r}")
        return cls(**{key: value for key, value in keys.items() if key in known})

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            minimum = item.metadata["minimum"]
            try:
                self._set(item.name, _convert(value, item.type, minimum))
            except TypeError:
                self.require(False, item.name, f"must be {_describe(item.type, minimum)}")

    def _set(self, key: str, value: Any) -> None:
        object.__setattr__(self, key, value)

    def require(self, holds: bool, key: str, rule: str) -> None:
        if not holds:
            raise AtdsrError(f"{self.type}: {key} {rule}, but is {_plain(getattr(self, key))!r}")

    def network_g(self) -> dict[str, Any]:
        """The option block that builds this network again."""
        values = {item.name: _plain(getattr(self, item.name)) for item in fields(self)}
        return {"type": self.type} | {key: value for key, value in values.items() if value is not None}


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _convert(value: Any, kind: Any, minimum: float) -> Any:
    """`value` as the annotation `kind` wants it, or a TypeError."""
    origin, members = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        for member in members:
            try:
                return _convert(value, member, minimum)
            except TypeError:
                continue
    elif origin is Literal:
        if value in members:
            return value
    elif origin is tuple:
        if isinstance(value, list | tuple):
            return tuple(_convert(item, members[0], minimum) for item in value)
    elif kind in (int, float):
        is_number = isinstance(value, int | kind) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and value >= minimum:
            return kind(value)
    elif isinstance(value, kind):
        return value
    raise TypeError


def _describe(kind: Any, minimum: float) -> str:
    origin, members = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        return " or ".join(_describe(member, minimum) for member in members if member is not NoneType)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, members))
    if origin is tuple:
        return f"a list, each item {_describe(members[0], minimum)}"
    if kind is bool:
        return "true or false"
    return f"{'an integer' if kind is int else 'a number'} of at least {minimum:g}"
