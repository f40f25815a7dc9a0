"""From an option file to the plain, checked dict that BasicSR's pipelines get."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from atdsr import networks
from atdsr.data.options import DATASET_OPTIONS
from atdsr.errors import AtdsrError, nearest
from atdsr.options import contradictions
from atdsr.options.files import OptionFile, read_options
from atdsr.options.problems import Location, Problems
from atdsr.options.schema import Options, RunOptions
from atdsr.options.training import MetricOptions
from atdsr.options.translation import (
    ALIASES,
    MODEL,
    OUR_TYPES,
    Registered,
    block_at,
    blocks_under,
    translate,
    typed_blocks,
)

# What changes a run's result, and BasicSR's own models never read. Each has the value that asks for nothing.
_OUR_MODELS_KEYS = {
    "compile": False,
    "train.use_bf16": False,
    "train.use_fp16": False,
    "train.use_tf32": True,
    "train.use_grad_clip": False,
    "train.accumulation_steps": 1,
    "train.losses": [],
    "train.mixing_augs.mixup": False,
    "datasets.train.gt_sizes": [],
    **{f"train.{loss}_opt.sharpen_gt": False for loss in ("pixel", "perceptual", "gan")},
}


def load_options(
    path: str | Path,
    overrides: Iterable[str] = (),
    is_train: bool = True,
    *,
    registered: Registered | None = None,
    resuming: bool = False,
    check_paths: bool = True,
) -> dict[str, Any]:
    """Resolve `base:` and overrides, translate the authors' names, check, and fill in defaults.

    Only the blocks that our types read are checked. One error names every problem found.
    With `resuming`, the weights that the run began from need no longer exist.
    """
    registered = registered or Registered()
    file = read_options(path, overrides)
    values = file.values
    translate(values, registered)
    our_model = registered.is_ours("model", values.get("model_type"))
    problems = Problems()

    _drop_unused(file, is_train=is_train, our_model=our_model)
    _check_type_names(values, registered, problems)
    network = _resolve_network(values, registered, problems)
    _fill_datasets(values, network, registered, problems)
    if our_model:
        options = problems.validate(Options, values, ())
    else:
        options = _shared_keys(values, registered, problems)

    # Contradictions are sought even among faulty options, so that one attempt shows them all.
    contradictions.check_parts(options or values, problems, is_train=is_train, our_model=our_model)
    if check_paths:
        contradictions.check_paths(options or values, registered, problems, resuming=resuming)
    problems.raise_any(path)
    assert options is not None
    return _with_paths_expanded(options)


def _drop_unused(file: OptionFile, *, is_train: bool, our_model: bool) -> None:
    values = file.values
    if isinstance(values.get("datasets"), dict):
        values["datasets"] = {
            phase: block for phase, block in values["datasets"].items() if block is not None
        }
    if not our_model:
        return
    for key in file.anchors:
        # A key that only holds anchors may have any name that is not a real key or a slip of one.
        if not get_close_matches(key, Options.model_fields, cutoff=0.8):
            values.pop(key, None)
    for key in Options.model_fields.keys() & values.keys():
        if values[key] is None:
            del values[key]
    if not is_train:  # A training file, given weights, is tested on its validation sets.
        values.pop("train", None)
        values.pop("network_d", None)
        if isinstance(values.get("datasets"), dict):
            values["datasets"].pop("train", None)
    if not is_train or any(at[1] != "train" for at, _ in blocks_under(values, "datasets")):
        values.setdefault("val", {})


def _check_type_names(values: dict[str, Any], registered: Registered, problems: Problems) -> None:
    our_model = registered.is_ours("model", values.get("model_type"))
    for typed in typed_blocks(values):
        location = (*typed.location, typed.key)
        if (
            typed.location[:1] == ("network_g",)
            or typed.kind == "dataset"
            or (typed.kind == "arch" and our_model)
        ):
            if not isinstance(typed.name, str):
                problems.add(location, "is required")
        elif typed.kind != "model" and not our_model:
            continue  # Another model may build these blocks in its own way.
        if isinstance(typed.name, str) and typed.kind in registered.others:
            theirs = [alias.theirs for alias in ALIASES if alias.kind == typed.kind]
            known = [*OUR_TYPES.get(typed.kind, ()), *theirs, *registered.others[typed.kind]]
            # BasicSR falls back on a name with its own suffix.
            if typed.name not in known and f"{typed.name}_basicsr" not in known:
                problems.add(location, f"unknown {typed.kind} '{typed.name}'; {nearest(typed.name, known)}")


def _resolve_network(values: dict[str, Any], registered: Registered, problems: Problems) -> Any:
    """Complete `network_g` and `scale`, and return the network's configuration if it is one of ours."""
    block, scale = values.get("network_g"), values.get("scale")
    if not isinstance(block, dict):
        return None
    if not registered.is_ours("arch", block.get("type")):
        if scale is None and isinstance(block.get("upscale"), int):
            values["scale"] = block["upscale"]
        elif scale is None and registered.is_ours("model", values.get("model_type")):
            problems.add(["scale"], "is required for this network")
        return None
    if block["type"] == "ATD" and isinstance(scale, int):
        block.setdefault("upscale", scale)
    try:
        network = networks.resolve(block)
    except AtdsrError as error:
        problems.add(["network_g"], str(error))
        return None
    values["network_g"] = network.network_g()
    if scale is None:
        values["scale"] = network.scale
    elif scale != network.scale:
        subject = "network_g.upscale is" if block["type"] == "ATD" else f"{block['type']} has a scale of"
        problems.add(["scale"], f"is {scale!r}, but {subject} {network.scale}")
    return network


def _fill_datasets(values: dict[str, Any], network: Any, registered: Registered, problems: Problems) -> None:
    for location, block in list(blocks_under(values, "datasets")):
        if not registered.is_ours("dataset", block.get("type")):
            continue
        block.setdefault("name", location[1])
        if network is not None:
            _match_channels(block, network.in_channels, location, problems)
        # The phase and the scale decide which keys a block needs. The pipeline sets both again.
        context = {"phase": location[1].split("_")[0], "scale": values.get("scale") or 1}
        filled = problems.validate(DATASET_OPTIONS[block["type"]], block | context, location)
        if filled is not None:
            values["datasets"][location[1]] = {key: filled[key] for key in filled if key not in context}


def _match_channels(block: dict[str, Any], channels: int, location: Location, problems: Problems) -> None:
    key = "color" if block.get("color") else "in_ch"
    given = 1 if key == "color" else block.setdefault("in_ch", channels)
    if given != channels:
        problems.add([*location, key], f"is {block[key]!r}, but network_g takes {channels} channel(s)")


def _shared_keys(values: dict[str, Any], registered: Registered, problems: Problems) -> dict[str, Any] | None:
    """The options of another model's run, in which only the keys that we read are checked."""
    for location, block in blocks_under(values, "val", "metrics"):
        if registered.is_ours("metric", block.get("type")):
            problems.validate(MetricOptions, block, location)
    if str(values.get("model_type")).removesuffix("_basicsr") in registered.stock_models:
        for key, neutral in _OUR_MODELS_KEYS.items():
            *parents, last = key.split(".")
            if block_at(values, *parents).get(last) not in (None, neutral):
                problems.add(
                    [key], f"would be ignored by {values['model_type']}; it needs model_type: {MODEL}"
                )
    shared = {key: values[key] for key in RunOptions.model_fields if values.get(key) is not None}
    checked = problems.validate(RunOptions, shared, ())
    if checked is None:
        return None
    filled = {key: checked[key] for key in ("num_gpu", "manual_seed")}
    return values | filled | {"path": values.get("path") or {}}


def _with_paths_expanded(options: dict[str, Any]) -> dict[str, Any]:
    for _, block, key in contradictions.named_paths(options):
        block[key] = contradictions.expand_home(block[key])
    return options
