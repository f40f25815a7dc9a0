"""The tables of docs/options.md, made from the schema that checks the files."""

import dataclasses
import inspect
from collections.abc import Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from atdsr import archs, networks
from atdsr.data.options import DATASET_OPTIONS, DatasetOptions
from atdsr.imaging.degradations import STEPS, Degradation
from atdsr.options.files import to_yaml
from atdsr.options.problems import models_in
from atdsr.options.schema import Options
from atdsr.options.translation import ALIASES

MARKER = "<!-- The rest is generated: python scripts/write_options_page.py -->\n"

_KINDS = {bool: "true, false", int: "integer", float: "number", str: "text"}
_HEADER = ("key", "value", "default", "meaning")


def with_current_tables(page: str) -> str:
    sections = [*_blocks(Options, "Top level", ""), *_datasets(), *_degradations(), *_networks(), _aliases()]
    return f"{page.partition(MARKER)[0]}{MARKER}\n" + "\n".join(sections)


def _section(
    title: str, text: str, rows: Iterable[tuple[str, ...]], header: tuple[str, ...] = _HEADER
) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows)]
    table = "".join(lines) if lines[2:] else ""
    return "\n".join(filter(None, [f"## {title}\n", text and f"{text}\n", table]))


def _blocks(
    model: type[BaseModel], title: str, prefix: str, fields: dict[str, FieldInfo] | None = None
) -> Iterator[str]:
    fields = model.model_fields if fields is None else fields
    rows = [
        (f"`{key}`", _kind(field.annotation), _default(field), field.description or "")
        for key, field in fields.items()
    ]
    yield _section(title, inspect.cleandoc(model.__doc__ or ""), rows)
    described = []
    for key, field in fields.items():
        for inner in models_in(field.annotation):
            if inner not in described and inner is not Degradation:
                described.append(inner)
                location = prefix + key + (".NAME" if key == "metrics" else "")
                is_choice = field.discriminator is not None
                variant = f" of type {_kind(inner.model_fields['type'].annotation)}" if is_choice else ""
                yield from _blocks(inner, f"`{location}`{variant}", f"{location}.")


def _datasets() -> Iterator[str]:
    yield from _blocks(DatasetOptions, "`datasets.NAME`", "datasets.NAME.")
    shared = DatasetOptions.model_fields
    for name, model in DATASET_OPTIONS.items():
        own = {
            key: field
            for key, field in model.model_fields.items()
            if key != "type" and (key not in shared or field.description != shared[key].description)
        }
        yield from _blocks(model, f"`datasets.NAME` of type `{name}`", "datasets.NAME.", own)


def _degradations() -> Iterator[str]:
    shared = Degradation.model_fields
    yield from _blocks(Degradation, "`datasets.NAME.degradations`: every step", "")
    for name, step in STEPS.items():
        own = {key: field for key, field in step.model_fields.items() if key not in shared}
        if step.__module__.startswith("atdsr."):
            yield next(_blocks(step, f"Step `{name}`", "", own))


def _networks() -> Iterator[str]:
    for name, config in networks.CONFIGS.items():
        presets = _names(preset for preset, keys in archs.PRESETS.items() if keys["type"] == name)
        text = (
            f"`preset` is one of {presets}; the keys beside it override it. "
            f"Accepted with no effect: {_names(config.inert_keys)}."
        )
        rows = [
            (f"`{field.name}`", _kind(field.type), _value(field.default), field.metadata["doc"])
            for field in dataclasses.fields(config)
        ]
        yield _section(f"`network_g` of type `{name}`", text, rows)


def _aliases() -> str:
    rows = []
    for alias in ALIASES:
        notes = ["Only in a run of `RestorationModel`."] * alias.stock
        notes += [f"`{key}` is accepted with no effect." for key in alias.unread]
        notes += [f"`val.{key}` defaults to {_value(value)}." for key, value in alias.val.items()]
        rows.append((f"`{alias.theirs}`", f"`{alias.ours}`", " ".join(notes)))
    text = "These type names are translated. The authors' keys are in the tables above, as they spell them."
    return _section("The authors' types", text, rows, ("theirs", "ours", "note"))


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _default(field: FieldInfo) -> str:
    return "required" if field.is_required() else "" if field.default_factory else _value(field.default)


def _value(value: Any) -> str:
    plain = list(value) if isinstance(value, tuple) else value
    return "" if value is None else f"`{to_yaml([plain]).strip()[1:-1]}`"


def _kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_kind(member) for member in arguments if member is not NoneType))
    if origin is Literal:
        return ", ".join(map(_value, arguments))
    if origin in (list, tuple):
        return "pair" if origin is tuple and ... not in arguments else "list"
    return _KINDS.get(annotation, "block")
