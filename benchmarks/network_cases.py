"""What the network benchmark runs: the cases, and how each side is built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal
from unittest import mock

import spandrel
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from atdsr import archs, networks
from atdsr.fast import accelerating
from atdsr.inference.devices import computes_in

Side = Literal["ours", "baseline", "plain"]


@dataclass(frozen=True)
class Case:
    preset: str
    size: tuple[int, int]
    batch: int = 1
    training: bool = False
    at_best: bool = False  # each side runs compiled and not, and its quicker way counts
    use_checkpoint: bool = False
    half: bool = False  # in bfloat16, where the device has it
    blocks: int | None = None  # of ATD's, if not all

    def __str__(self) -> str:
        height, width = self.size
        notes = {"training step": self.training, "bfloat16": self.half, "at best": self.at_best}
        notes[f"{self.blocks} block"] = self.blocks is not None
        return ", ".join(
            [f"`{self.preset}` {self.batch}x{height}x{width}", *(note for note, on in notes.items() if on)]
        )


CPU_TIMES = [
    Case("atd_light_cvpr", (128, 128)),
    Case("atd_cvpr", (64, 64)),
    Case("akdt", (256, 256)),
    *(Case(preset, (128, 128)) for preset in ("atd_light", "atd_light_tpami", "atd_u", "atd_u_tpami")),
    *(Case(preset, (64, 64)) for preset in ("atd", "atd_tpami")),
    Case("atd_light_cvpr", (64, 64), batch=2, training=True),
    Case("atd_light", (64, 64), batch=2, training=True),
    Case("akdt", (128, 128), batch=2, training=True),
]
CPU_SIZES = [
    Case("atd_light_cvpr", (45, 70)),
    Case("atd_light_cvpr", (350, 470)),
    Case("atd_cvpr", (170, 240)),
    Case("akdt", (75, 100)),
    Case("akdt", (700, 940)),
]
CPU_HALF = [*CPU_TIMES[:3], *CPU_TIMES[-2:]]
CPU_BEST = [Case("atd_light_cvpr", (128, 128), at_best=True), Case("akdt", (256, 256), at_best=True)]
CPU_MEMORY = [
    Case("atd_light_cvpr", (256, 256)),
    Case("akdt", (512, 512)),
    *(case for case in CPU_TIMES if case.training),
]
# One sample of each recipe's first stage.
RECIPES = [
    Case(preset, (side, side), training=True)
    for preset, side in (("atd_light", 64), ("atd", 64), ("atd_u", 128), ("akdt", 128))
]


def build(case: Case, side: Side) -> nn.Module:
    torch.manual_seed(0)
    overrides: dict[str, Any] = {"upscale": 4} if archs.PRESETS[case.preset]["type"] == "ATD" else {}
    if case.blocks:
        config = networks.resolve(case.preset)
        overrides |= {key: getattr(config, key)[: case.blocks] for key in ("depths", "num_heads")}
    net = networks.build(case.preset, use_checkpoint=case.use_checkpoint, **overrides)
    if side == "ours":
        return net
    if side == "baseline" and case.preset.endswith("cvpr"):
        return as_spandrel(net)
    plain = networks.build_plain(net.config.network_g())
    plain.load_state_dict(net.state_dict())
    return plain


def as_spandrel(ours: Any) -> nn.Module:
    net = spandrel.ModelLoader().load_from_state_dict(ours.state_dict()).model
    for module in net.modules():
        if hasattr(module, "category_size"):  # which spandrel can only guess
            module.category_size = ours.config.category_size
    return _with_kept_mask(net)


def _with_kept_mask(net: Any) -> nn.Module:
    """spandrel builds its windows' mask on the CPU in every pass, which would be unfair to count on a GPU."""
    make, masks = net.calculate_mask, {}

    def kept(size: list[int]) -> torch.Tensor:
        if tuple(size) not in masks:
            masks[tuple(size)] = make(size).to(net.conv_first.weight.device)
        return masks[tuple(size)]

    net.calculate_mask = kept
    return net


def operations(case: Case) -> int:
    """Our multiplications and additions in products and convolutions, counted on PyTorch's own path."""
    with torch.device("meta"):
        net, image = build(case, "ours"), torch.empty(case.batch, 3, *case.size)
    with FlopCounterMode(display=False) as counter, mock.patch.object(accelerating._Fast, "runs_fast"):
        output = net(image)
        if case.training:
            output.sum().backward()
    return counter.get_total_flops()


def _compile(net: nn.Module) -> None:
    """Layer by layer where there are layers: spandrel's whole network is one huge graph otherwise."""
    if isinstance(net, archs.Restorer):
        net.compile_blocks()
        return
    layers = [module for module in net.modules() if type(module).__name__ == "ATDTransformerLayer"]
    for module in layers or [net]:
        module.compile()


def prepare(case: Case, side: Side, device: torch.device, *, compiled: bool = False) -> Callable[[], None]:
    """One inference, or one training step with AdamW, ready to be timed."""
    net = build(case, side).to(device).train(case.training)
    image = torch.rand(case.batch, 3, *case.size, device=device)
    half = case.half and computes_in(device, torch.bfloat16)
    if half and not case.training:
        net, image = net.bfloat16(), image.bfloat16()
    if compiled:
        _compile(net)
    optimizer = torch.optim.AdamW(net.parameters(), 1e-6, fused=True) if case.training else None

    def run() -> None:
        with torch.autocast(device.type, torch.bfloat16, half), torch.set_grad_enabled(case.training):
            output = net(image)
        if optimizer is not None:
            output.float().abs().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return run
