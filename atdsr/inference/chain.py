"""The networks of a run, each with its settings."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Literal, get_args

import torch
from torch import Tensor

from atdsr.archs import Restorer
from atdsr.checkpoints import load
from atdsr.errors import AtdsrError
from atdsr.fast.keeping import Keeper
from atdsr.fast.tensors import tf32
from atdsr.inference import sizes
from atdsr.inference.bands import Rows
from atdsr.inference.blending import Span
from atdsr.inference.devices import autocast_type, choose_device
from atdsr.inference.tiling import OVERLAP, Step, Tiling, evaluating, network_step, run_in_tiles

Precision = Literal["tf32", "fp32", "bf16", "fp16"]
Net = Restorer | str | Path
_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
# What the rows between the networks may take in all.
_BAND_BYTES = 400 << 20
_SHARE_BESIDE_BANDS = 0.7  # of the budget, for the network itself


@dataclass(frozen=True, kw_only=True)
class Settings:
    memory_gb: float | None = None
    tile: int | None = None
    self_ensemble: bool = False
    precision: Precision = "tf32"
    device: str | None = None  # for the networks that are given by name


class Link:
    def __init__(self, net: Net, settings: Settings, name: str | None = None) -> None:
        if isinstance(net, str | Path):
            name, net = str(net), load(net).to(choose_device(settings.device))
        if not isinstance(net, Restorer):
            raise AtdsrError(f"expected a network from atdsr.load or atdsr.build, not a {type(net).__name__}")
        if settings.precision not in get_args(Precision):
            raise AtdsrError(f"precision must be one of {get_args(Precision)}, not {settings.precision!r}")
        if net.config.in_channels not in (1, 3):
            raise AtdsrError(
                f"the network takes {net.config.in_channels} channels, which is neither grey nor colour"
            )
        self.net, self.settings, self.scale, self.name = (
            net,
            settings,
            net.config.scale,
            name or type(net).__name__,
        )
        self.tiling = Tiling.for_network(net, self.scale, settings.memory_gb, settings.tile)
        self._keeper = Keeper()
        self.device = next(net.parameters()).device
        self.dtype = autocast_type(
            self.device, _AUTOCAST.get(settings.precision), logging.getLogger(__name__)
        )

    def tiles(self, height: int, width: int, band_bytes: int) -> tuple[list[Span], list[Span]]:
        tiling = self.tiling
        if height * width > tiling.max_pixels and not self.settings.tile:
            tiling = replace(tiling, max_pixels=math.ceil(tiling.max_pixels * _SHARE_BESIDE_BANDS))
        return tiling.plan(height, width, max(band_bytes // (12 * width * self.scale**2), 4 * OVERLAP))

    def __call__(self, tile: Tensor) -> Tensor:
        step = _adapted(
            network_step(self.net, self_ensemble=self.settings.self_ensemble),
            self.net.config.in_channels,
            tile.shape[1],
        )
        if self.dtype is not None:
            step = torch.autocast(self.device.type, self.dtype)(step)
        if self.device.type == "cuda":
            step = tf32(allowed=self.settings.precision != "fp32")(step)
        with evaluating(self.net), self._keeper.keeping():
            # Whole, unless a GPU runs out of memory.
            return run_in_tiles(step, tile, self.scale, replace(self.tiling, max_pixels=2**62))[0]


def _adapted(step: Step, takes: int, given: int) -> Step:
    """Colour stays colour and grey stays grey, whichever the network was made for."""
    if takes == given:
        return step
    if takes == 1:
        return lambda image: torch.cat([step(channel) for channel in image.split(1, dim=1)], dim=1)
    return lambda image: step(image.expand(-1, 3, -1, -1)).mean(dim=1, keepdim=True)


@dataclass(frozen=True)
class Route:
    """One picture's way through a chain."""

    stages: list[tuple[Link, tuple[list[Span], list[Span]]]]
    size: tuple[int, int]

    @property
    def is_tiled(self) -> bool:
        return any(len(rows) * len(columns) > 1 for _, (rows, columns) in self.stages)

    def follow(self, image: Rows, on_progress: Callable[[float], None]) -> Rows:
        total, done = sum(len(rows) * len(columns) for _, (rows, columns) in self.stages), count(1)

        def counted(link: Link, tile: Tensor) -> Tensor:
            result = link(tile)
            on_progress(next(done) / total)
            return result

        for link, tiles in self.stages:
            image = image.restored(partial(counted, link), link.scale, tiles)
        return image.resized(self.size, "lanczos")


class Chain:
    """Checks its networks and settings once, before any image is read. With no network, the size chooses."""

    def __init__(self, nets: Sequence[Net | Link], size: sizes.Size, settings: Settings) -> None:
        if not nets and size == sizes.Size():
            raise AtdsrError("give a model (-m), or a size (--scale, --width or --height)")
        self.size, self.links = size, [net if isinstance(net, Link) else Link(net, settings) for net in nets]
        self._bundled = cache(partial(Link, settings=settings))
        if not nets:
            self._links_for(size.scale or 2)

    def _links_for(self, factor: float | None) -> list[Link]:
        if not self.links:
            return [self._bundled(name) for name in sizes.photo_models(factor or 1)]
        return [self.links[place] for place in sizes.passes([link.scale for link in self.links], factor)]

    def result_size(self, height: int, width: int) -> tuple[int, int]:
        own = math.prod(link.scale for link in self.links)
        return sizes.scaled(height, width, self.size.factor(height, width) or own)

    def route(self, height: int, width: int) -> Route:
        size, links, stages = (
            self.result_size(height, width),
            self._links_for(self.size.factor(height, width)),
            [],
        )
        for link in links:
            sizes.scaled(height, width, link.scale)
            stages.append((link, link.tiles(height, width, _BAND_BYTES // len(links))))
            height, width = height * link.scale, width * link.scale
        return Route(stages, size)
