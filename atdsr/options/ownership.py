"""Whether an option file is ours to load, or a run that must keep BasicSR's own behaviour."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from atdsr.data.options import as_list
from atdsr.errors import AtdsrError
from atdsr.options import recipes
from atdsr.options.translation import OUR_TYPES, Registered, typed_blocks


def names_our_types(path: str | Path, overrides: Iterable[str], registered: Registered) -> bool:
    """Look only at type names, so that whatever else stock BasicSR accepts in a file passes unjudged."""
    try:
        documents = _documents(recipes.locate(path), set())
    except (AtdsrError, OSError, yaml.YAMLError, RecursionError):
        return True  # Stock BasicSR would fail too, and we can say why.
    names = [(typed.kind, typed.name) for document in documents for typed in typed_blocks(document)]
    for keys, _, value in (override.partition("=") for override in overrides):
        if keys.strip().endswith("type"):
            names += [(kind, value.strip()) for kind in OUR_TYPES]
    if not any(kind == "model" and name for kind, name in names):
        return True  # Likewise: it cannot run without a model_type.
    return any(registered.claims(kind, name) for kind, name in names)


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text whatever its tag, and follows `<<:` merges."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        for merged in as_list(mapping.pop("<<", None)):
            mapping = {**merged, **mapping} if isinstance(merged, dict) else mapping
        return mapping


def _documents(path: Path, seen: set[Path]) -> list[dict[str, Any]]:
    seen.add(path.resolve())
    document = yaml.load(path.read_text(encoding="utf-8", errors="replace"), _TextLoader)
    if not isinstance(document, dict):
        return []
    documents = [document]
    for base in recipes.bases_of(path, document.get("base")):
        if base.is_file() and base.resolve() not in seen:
            documents += _documents(base, seen)
    return documents
