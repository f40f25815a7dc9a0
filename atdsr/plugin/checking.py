"""`--check`: everything that a run would open and build, with nothing trained or written."""

from typing import Any

from basicsr.archs import build_network
from basicsr.models import build_model

from atdsr.data.stream import BatchPlan, SampleStream, stages_of
from atdsr.plugin.pipeline import build_set


def check_run(opt: dict[str, Any], *, our_model: bool) -> str:
    """What was found. The first fault is raised."""
    lines = []
    for key, block in opt["datasets"].items():
        dataset = build_set(key, block)
        if key == "train" and our_model:
            SampleStream(dataset, BatchPlan(stages_of(block), 1), opt["manual_seed"])[1]
        else:
            dataset[0]
        lines.append(f"datasets.{key}: {len(dataset)} images")
    net = build_model(opt).net_g if our_model else build_network(opt["network_g"])
    count = sum(weight.numel() for weight in net.parameters())
    return "\n".join([*lines, f"network_g: {type(net).__name__}, {count:,} parameters", "No problems found."])
