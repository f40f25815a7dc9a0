"""Reading and writing checkpoint files, in every layout that trainers save."""

import io
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from atdsr.checkpoints.locating import bundled_models, locate
from atdsr.errors import AtdsrError
from atdsr.files import atomic_write

Weights = Mapping[str, Tensor]

# Where trainers put the weights, best first.
PARAM_KEYS = ("params_ema", "params-ema", "params", "state_dict")
_SETTINGS_KEYS = ("network_g", "metadata")
# DistributedDataParallel adds the first to the front of a name; torch.compile adds the second at any depth.
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    weights: dict[str, Tensor]
    param_key: str | None  # None if the file holds the tensors bare
    settings: dict[str, Any]  # our `network_g` or traiNNer-redux's `metadata`; empty if it has neither
    is_ours: bool = False  # the settings are a whole `network_g`


def read_torch_file(path: str | Path) -> Any:
    """Load tensors and plain values onto the CPU. Anything else is refused, since it could run code."""
    try:
        with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                return torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:  # damaged bytes raise nearly every type there is
                raise AtdsrError(f"{path}: {_why_unreadable(error)}") from error
    except OSError as error:
        raise AtdsrError(f"{path}: cannot be read: {error.strerror}") from error


def _why_unreadable(error: Exception) -> str:
    if found := re.search(r"GLOBAL (\S+)", str(error)):
        return f"holds a Python object ({found[1]}), which is not loaded because that could run code"
    return "is damaged or is not a PyTorch checkpoint (an incomplete download, or a Git LFS pointer?)"


def write_torch_file(path: str | Path, content: Any) -> None:
    """`torch.save` that replaces `path` in one step, or raises and leaves it as it was."""
    # Writing straight to the file would turn "no space left" into an opaque RuntimeError.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_checkpoint(path: str | Path, param_key: str | None = None) -> Checkpoint:
    """Read the weights under `param_key`, or else the best that the file has: EMA before raw."""
    path = locate(path)
    if path.is_dir():
        raise AtdsrError(f"{path}: is a folder; give one .pth or .safetensors file")
    if not path.is_file():
        names = ", ".join(bundled_models())
        raise AtdsrError(f"{path}: no such file" + (f", and the bundled models are {names}" if names else ""))
    content, header = _read_safetensors(path) if _is_safetensors(path) else _read_pth(path)
    groups = [key for key in (param_key, *PARAM_KEYS) if isinstance(content.get(key), Mapping)]
    if param_key not in (None, *PARAM_KEYS, *groups):
        raise AtdsrError(f"{path}: has no weights under {param_key!r}")
    used = groups[0] if groups else None
    weights = {
        _WRAPPERS.sub("", str(name)): tensor
        for name, tensor in (content[used] if groups else content).items()
        if isinstance(tensor, Tensor)
    }
    if not weights:
        found = ", ".join(map(str, list(content)[:8])) or "nothing"
        raise AtdsrError(f"{path}: holds no weights, bare or under {', '.join(PARAM_KEYS)}; found {found}")
    key = next((key for key in _SETTINGS_KEYS if isinstance(header.get(key), Mapping) and header[key]), None)
    settings = dict(header[key]) if key else {}
    return Checkpoint(
        path, weights, used, settings, key == "network_g" and isinstance(settings.get("type"), str)
    )


def _is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _read_pth(path: Path) -> tuple[Mapping[Any, Any], Any]:
    content = read_torch_file(path)
    if not isinstance(content, Mapping):
        raise AtdsrError(f"{path}: holds a {type(content).__name__}, not named weights")
    return content, content


def _read_safetensors(path: Path) -> tuple[Mapping[Any, Any], Any]:
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            content, header = {name: file.get_tensor(name) for name in file.offset_keys()}, file.metadata()
    except (OSError, safetensors.SafetensorError) as error:
        raise AtdsrError(f"{path}: cannot be read as safetensors: {error}") from error
    settings = {}
    for key in _SETTINGS_KEYS:
        with suppress(json.JSONDecodeError):  # other tools keep free text under such names
            settings[key] = json.loads((header or {}).get(key, ""))
    return content, settings


def save_checkpoint(
    path: str | Path, groups: Mapping[str, Weights], network_g: Mapping[str, Any], **extras: Any
) -> None:
    """Save `{"params": ..., "params_ema": ...}` in BasicSR's layout, with the network's settings beside them.

    A `.safetensors` file has room for one set of weights, and gets the best one. It keeps no `extras`.
    """
    path = Path(path)
    # Through JSON, so that the file holds only what every safe loader accepts.
    settings = json.dumps(dict(network_g))
    on_cpu = {
        key: {_WRAPPERS.sub("", name): tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
        for key, weights in groups.items()
    }
    if not _is_safetensors(path):
        write_torch_file(path, {**on_cpu, "network_g": json.loads(settings), **extras})
        return
    best = next(on_cpu[key] for key in PARAM_KEYS if key in on_cpu)
    unshared = {name: tensor.clone() for name, tensor in best.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(unshared, metadata={"format": "pt", "network_g": settings}))
