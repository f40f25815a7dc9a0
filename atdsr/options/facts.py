"""What `atdsr info` reports of a checkpoint, a preset or an option file."""

from pathlib import Path
from typing import Any

from atdsr import archs, networks
from atdsr.checkpoints import open_model, spandrel
from atdsr.checkpoints.detection import describe, spelt_out
from atdsr.checkpoints.registered import build_any
from atdsr.errors import AtdsrError
from atdsr.networks.counting import MACS_SIDE, cost_of
from atdsr.options.files import read_options


def facts_of(name: str, param_key: str | None, overrides: dict[str, Any]) -> dict[str, Any]:
    if name in archs.PRESETS and not Path(name).is_file():
        net = networks.build(name, **overrides)
        facts: dict[str, Any] = {"preset": name} | _network_facts(net)
        sources = dict.fromkeys(facts["network_g"], "preset")
    elif Path(name).suffix.lower() in (".yml", ".yaml"):
        net = build_any(_network_block(name) | overrides)
        facts = {"file": name} | _network_facts(net)
        sources = dict.fromkeys(facts["network_g"], "option file")
    else:
        model = open_model(name, param_key=param_key, **overrides)
        facts = {"file": str(model.path), "weights": model.param_key or "bare"} | _network_facts(model.net)
        sources = dict(model.sources)
    sources |= {key: "override" for key in overrides if sources.get(key) != "tensors"}
    facts["network_g"] = {key: value for key, value in facts["network_g"].items() if key in sources}
    return facts | {"sources": {key: sources[key] for key in facts["network_g"]}}


def _network_block(path: str) -> dict[str, Any]:
    values = read_options(path, ()).values
    block = values.get("network_g")
    if not isinstance(block, dict) or "type" not in block:
        raise AtdsrError(f"{path}: has no network_g with a type")
    return {"upscale": values["scale"]} | block if block["type"] == "ATD" and values.get("scale") else block


def _network_facts(net: archs.Restorer) -> dict[str, Any]:
    config, settings = net.config, net.built_from or spelt_out(net.config)
    parameters, macs = cost_of(net)
    return {
        "network": settings["type"] if net.built_from else describe(config),
        "type": settings["type"],
        "edition": getattr(config, "edition", None),
        "scale": config.scale,
        "channels": config.in_channels,
        "parameters": parameters,
        "macs": macs,
        "macs_input_side": MACS_SIDE,
        "spandrel": None if net.built_from else spandrel.verdict(config),
        "network_g": settings,
    }
