"""Reading an option file: safe YAML, `base:` files and command-line overrides."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from atdsr.errors import AtdsrError
from atdsr.options import recipes, strangers
from atdsr.options.translation import REPEATABLE_KEYS

MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 100_000

# YAML 1.1 reads 2e-4 and 1.5e3 as text; YAML 1.2, and everyone who types them, as numbers.
_EXPONENT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
# `name: 007` and `dataroot_gt: 2024-05-01` mean what was typed, not 7 and a date.
_TEXT_KEY = re.compile(r"name|suffix|base|dataroot_\w+")
# YAML 1.1 reads 0500 as 320 and 1:30 as 90, and [100,000] as a list of 100 and 0.
_MISREAD_INTEGER = re.compile(r"[-+]?0[\d_]+|.*:.*")
# Where a point parts the thousands, 250.000 steps are not 250.
_MISREAD_FLOAT = re.compile(r"[1-9]\d{0,2}\.000")
_TAG = "tag:yaml.org,2002:"
_GUESSED_TAGS = {_TAG + kind for kind in ("int", "float", "bool", "timestamp")}


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for index, (key, value) in enumerate(node.value):
            if not isinstance(key, yaml.ScalarNode) or key.tag == _TAG + "merge":
                continue
            if key.value in seen and key.value not in REPEATABLE_KEYS:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
            if _TEXT_KEY.fullmatch(key.value) and value.tag in _GUESSED_TAGS:
                value = yaml.ScalarNode(_TAG + "str", value.value)
            node.value[index] = (yaml.ScalarNode(_TAG + "str", key.value), value)
        return node

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        if _MISREAD_INTEGER.fullmatch(node.value):
            problem = (
                f"{node.value} is ambiguous: write a number without commas, colons or leading zeros, "
                "and text in quotes"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_yaml_int(node)

    def construct_yaml_float(self, node: yaml.ScalarNode) -> float:
        if _MISREAD_FLOAT.fullmatch(node.value):
            problem = f"{node.value} is ambiguous: write {node.value[:-4]} or {node.value.replace('.', '')}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_yaml_float(node)

    def construct_undefined(self, node: yaml.Node) -> Any:
        problem = f"the tag {node.tag.replace(_TAG, '!!')} is not allowed: an option file holds only data"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Iterable[Any]) -> yaml.SequenceNode:
        return self.represent_sequence(_TAG + "seq", data, flow_style=True)


_Loader.add_constructor(None, _Loader.construct_undefined)
_Loader.add_constructor(_TAG + "int", _Loader.construct_yaml_int)
_Loader.add_constructor(_TAG + "float", _Loader.construct_yaml_float)
_Dumper.add_representer(list, _Dumper.represent_list)
for _class in (_Loader, _Dumper):
    _class.add_implicit_resolver(_TAG + "float", _EXPONENT, list("-+0123456789."))


@dataclass
class OptionFile:
    values: dict[str, Any]
    anchors: set[str]
    """Top-level keys that hold YAML anchors, and so may exist only to be repeated elsewhere."""


def to_yaml(values: Any) -> str:
    """Text that reads back as `values`."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def read_options(path: str | Path, overrides: Iterable[str] = ()) -> OptionFile:
    """The file on top of its `base:` files, with overrides such as `train:total_iter=100` applied."""
    file = _read_with_bases(recipes.locate(path), ())
    strangers.refuse_by_keys(Path(path), file.values)
    for override in overrides:
        keys, value = parse_override(override)
        _set(file.values, keys, value)
    return file


def parse_override(override: str) -> tuple[list[str], Any]:
    path, equals, text = override.partition("=")
    keys = [key.strip() for key in path.split(":")]
    if not equals or not all(keys):
        raise AtdsrError(f"--force_yml {override}: expected KEY:KEY=VALUE, such as train:total_iter=1000")
    text = text.strip()
    if text.lower() in ("", "~", "none", "null"):
        return keys, None
    # Only what is quoted, bracketed, tagged or one word is YAML, so that a path may hold '#', ': ' or '*'.
    is_word = re.fullmatch(r"[-+.\w]+", text) and not _TEXT_KEY.fullmatch(keys[-1])
    if is_word or text.startswith(("'", '"', "[", "{", "!!")):
        return keys, _parse(text, f"--force_yml {override}")[0]
    return keys, text


def _set(values: dict[str, Any], keys: list[str], value: Any) -> None:
    for depth, key in enumerate(keys[:-1], start=1):
        if values.get(key) is None:
            if value is None:
                return
            values[key] = {}
        values = values[key]
        if not isinstance(values, dict):
            raise AtdsrError(f"--force_yml {':'.join(keys)}: {':'.join(keys[:depth])} has no keys")
    if value is None:
        values.pop(keys[-1], None)
    else:
        values[keys[-1]] = value


def _read_with_bases(path: Path, readers: tuple[Path, ...]) -> OptionFile:
    strangers.refuse_by_name(path)
    if path.resolve() in [reader.resolve() for reader in readers]:
        raise AtdsrError(f"{readers[-1]}: base: {path} leads back to this file")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        subject = f"{readers[-1]}: base: {path}" if readers else path
        raise AtdsrError(f"{subject}: cannot be read: {error.strerror}") from error
    if len(content) > MAX_FILE_BYTES:
        raise AtdsrError(f"{path}: is over {MAX_FILE_BYTES:,} bytes, so it is not an option file")
    values, anchors = _parse(content, str(path))
    if not isinstance(values, dict):
        raise AtdsrError(f"{path}: is not an option file, which has lines such as 'name: my_run'")

    merged: dict[str, Any] = {}
    for base in recipes.bases_of(path, values.pop("base", None)):
        inherited = _read_with_bases(base, (*readers, path))
        merged = _merge(merged, inherited.values)
        anchors |= inherited.anchors
    return OptionFile(_merge(merged, values), anchors)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    # The keys of one type of scheduler, dataset or network mean nothing to another.
    if "type" in base and changes.get("type", base["type"]) != base["type"]:
        return changes
    merged = dict(base)
    for key, value in changes.items():
        if value is None and key in merged:
            del merged[key]
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def _parse(content: str | bytes, source: str) -> tuple[Any, set[str]]:
    try:
        return _Unaliased(source).copy(yaml.load(content, _Loader)), _anchored_keys(content)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        context = f"{error.context}, " if error.context else ""
        raise AtdsrError(f"{source}: {line}{context}{error.problem}{_invisible_cause(error)}") from error
    except yaml.reader.ReaderError as error:
        raise AtdsrError(
            f"{source}: is not UTF-8 text: {error.reason} at position {error.position}"
        ) from error
    except RecursionError as error:
        raise AtdsrError(f"{source}: is nested too deeply, or a block contains itself") from error
    except AtdsrError:
        raise
    except (ValueError, KeyError) as error:  # PyYAML lets these through for `!!float fast` or `!!bool 2`.
        raise AtdsrError(f"{source}: has a value that does not fit its tag: {error}") from error


def _invisible_cause(error: yaml.MarkedYAMLError) -> str:
    """Text pasted from a web page has spaces that are none to YAML, which then fails somewhere later."""
    before, found, _ = (getattr(error.problem_mark, "buffer", None) or "").partition("\N{NO-BREAK SPACE}")
    line = before.count("\n") + 1
    return f"; line {line} has a no-break space, which YAML takes for a letter" if found else ""


class _Unaliased:
    """Copies a document so that no two blocks are one object, up to a size that aliases cannot multiply."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._count = 0

    def copy(self, value: Any) -> Any:
        self._count += 1
        if self._count > MAX_VALUES:
            raise AtdsrError(f"{self._source}: holds over {MAX_VALUES:,} values")
        if isinstance(value, dict):
            return {key: self.copy(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.copy(item) for item in value]
        return value


def _anchored_keys(content: str | bytes) -> set[str]:
    """The top-level keys that have an anchor on or inside their value."""
    keys: set[str] = set()
    depth = nodes = 0
    key = ""
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.NodeEvent):
            if depth == 1:
                key = getattr(event, "value", "") if nodes % 2 == 0 else key
                nodes += 1
            if event.anchor and not isinstance(event, yaml.AliasEvent):
                keys.add(key)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return keys
