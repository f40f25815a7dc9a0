"""Collecting what is wrong with an option file, so that one message names all of it."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from atdsr.errors import AtdsrError, describe_fault, nearest, refuse_if_any

Location = Sequence[str | int]


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The block types that an annotation mentions, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


class Problems:
    def __init__(self) -> None:
        self._lines: dict[str, None] = {}

    def add(self, location: Location, message: str) -> None:
        self._lines[f"{'.'.join(map(str, location))}: {message}" if location else message] = None

    def validate(self, schema: type[BaseModel], block: Any, location: Location) -> dict[str, Any] | None:
        """The block with its defaults filled in, or None once its faults are noted."""
        try:
            return schema.model_validate(block).model_dump(mode="json", by_alias=True)
        except ValidationError as error:
            by_key: dict[tuple[str | int, ...], dict[str, None]] = {}
            known = deepcopy(block)
            for fault in error.errors():
                keys = _keys_in_file(block, fault["loc"], missing=fault["type"] == "missing")
                by_key.setdefault(keys, {})[_describe(schema, fault)] = None
                if fault["type"] == "extra_forbidden" and keys:
                    reduce(getitem, keys[:-1], known).pop(keys[-1], None)
            # A value that fits no branch of a union fails once for each.
            for keys, messages in by_key.items():
                self.add([*location, *keys], "; or ".join(messages))
            if known != block:  # A block's own contradictions are sought only once all its keys pass.
                self.validate(schema, known, location)
            return None

    def raise_any(self, source: object) -> None:
        if len(self._lines) == 1:
            raise AtdsrError(f"{source}: {next(iter(self._lines))}")
        refuse_if_any(list(self._lines), f"{source} has {len(self._lines)} problems")


def _keys_in_file(block: Any, location: Location, *, missing: bool) -> tuple[str | int, ...]:
    """Pydantic's location without the names of union branches, which the user never wrote."""
    keys = []
    for position, key in enumerate(location, start=1):
        written = range(len(block)) if isinstance(block, list) else block
        if isinstance(written, dict | range) and key in written:
            block = block[key]
        elif not (missing and position == len(location)):
            continue
        keys.append(key)
    return tuple(keys)


def _describe(schema: type[BaseModel], fault: Any) -> str:
    if fault["type"] == "extra_forbidden":
        *parents, key = fault["loc"]
        return f"unknown key; {nearest(str(key), _keys_at(schema, parents))}"
    return describe_fault(fault)


def _keys_at(schema: type[BaseModel], location: Location) -> list[str]:
    models = [schema]
    for step in location:
        fields = [model.model_fields[str(step)] for model in models if step in model.model_fields]
        if fields:
            models = [inner for field in fields for inner in models_in(field.annotation)]
        else:  # A branch of a union, or a name that the user chose.
            models = [model for model in models if step in _tags(model)] or models
    return [field.alias or name for model in models for name, field in model.model_fields.items()]


def _tags(model: type[BaseModel]) -> tuple[Any, ...]:
    field = model.model_fields.get("type")
    return (model.__name__, *get_args(field.annotation if field else None))
