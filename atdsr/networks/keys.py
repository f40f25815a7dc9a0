"""From a preset's name or an option block to a checked configuration."""

import json
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from atdsr.archs import PRESETS, AKDTConfig, ATDConfig, ATDUNetConfig, NetworkConfig
from atdsr.errors import AtdsrError, describe_fault, nearest

CONFIGS: dict[str, type[NetworkConfig]] = {"ATD": ATDConfig, "ATDUNet": ATDUNetConfig, "AKDT": AKDTConfig}

_adapter: Any = cache(TypeAdapter)


def resolve(spec: str | Mapping[str, Any], /, **overrides: Any) -> Any:
    """Check a preset name or a `network_g` block, with overrides, without building the network."""
    keys = ({"preset": spec} if isinstance(spec, str) else dict(spec)) | overrides
    preset = keys.pop("preset", None)
    if preset is not None:
        if str(preset) not in PRESETS:
            raise AtdsrError(f"unknown preset {preset!r}; {nearest(preset, PRESETS)}")
        keys = PRESETS[preset] | keys
        if keys["type"] != PRESETS[preset]["type"]:
            raise AtdsrError(f"preset {preset!r} is of type {PRESETS[preset]['type']}, not {keys['type']}")
    kind = keys.pop("type", None)
    if str(kind) not in CONFIGS:
        raise AtdsrError(f"unknown network type {kind!r}; {nearest(kind, CONFIGS)}")
    return _checked(CONFIGS[kind], keys)


def _checked(config: type[NetworkConfig], keys: dict[str, Any]) -> NetworkConfig:
    known = [field.name for field in fields(config)]
    for key, value in keys.items():
        if key not in known and key not in config.inert_keys:
            raise AtdsrError(f"{config.type}: unknown key {key!r}; {nearest(key, known)}")
        if config.inert_keys.get(key) not in (None, value):
            raise AtdsrError(f"{config.type}: {key} can only be {config.inert_keys[key]!r}, not {value!r}")
    try:
        # As JSON, strictness takes a list for a tuple, and still neither "48" nor true for a number.
        return _adapter(config).validate_json(json.dumps(keys, default=repr), strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        subject = f"{config.type}: {fault['loc'][0]} " if fault["loc"] else ""
        raise AtdsrError(subject + describe_fault(fault)) from None
