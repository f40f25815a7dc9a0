"""Restoring one array of pixels, whatever its channels and depth."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import cv2
import numpy as np
import torch
from torch import Tensor

from atdsr.archs import Restorer
from atdsr.errors import AtdsrError
from atdsr.imaging.color import drop_alpha, white_level
from atdsr.inference.devices import autocast_type
from atdsr.inference.tiling import Step, Tiling, evaluating, network_step, run_in_tiles

Precision = Literal["fp32", "bf16", "fp16"]
_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
_DEPTHS = (np.uint8, np.uint16, np.float16, np.float32, np.float64)


@dataclass(frozen=True, kw_only=True)
class Settings:
    memory_gb: float | None = None
    tile: int | None = None
    self_ensemble: bool = False
    precision: Precision = "fp32"


class PixelRestorer:
    """A network with its settings, which are checked once, before any image is read."""

    def __init__(self, net: Restorer, settings: Settings) -> None:
        if not isinstance(net, Restorer):
            raise AtdsrError(f"expected a network from atdsr.load or atdsr.build, not a {type(net).__name__}")
        if settings.precision not in get_args(Precision):
            raise AtdsrError(f"precision must be one of {get_args(Precision)}, not {settings.precision!r}")
        self.net, self.settings, self.scale = net, settings, net.config.scale
        self.tiling = Tiling.for_network(net, self.scale, settings.memory_gb, settings.tile)
        self.device = next(net.parameters()).device
        self.dtype = autocast_type(
            self.device, _AUTOCAST.get(settings.precision), logging.getLogger(__name__)
        )

    def __call__(
        self, image: np.ndarray, on_progress: Callable[[float], None] | None = None
    ) -> tuple[np.ndarray, bool]:
        """The restored image, of the kind that came in, and whether it was done in tiles."""
        pixels = np.atleast_3d(_checked(image))
        colour, white = torch.from_numpy(drop_alpha(pixels)), white_level(pixels.dtype)
        has_alpha = pixels.shape[2] > colour.shape[2]
        step = _adapted(self._step(), self.net.config.in_channels, colour.shape[2])

        def finish(block: Tensor) -> Tensor:
            # The sum is non-finite if any value is, and costs far less than a mask of them all.
            if not block.sum().isfinite():
                raise AtdsrError("the network's result is not finite; its weights or precision are at fault")
            block = block.clamp(0, 1)
            if has_alpha:
                block = torch.cat([block, torch.zeros_like(block[:, :1])], dim=1)  # room for it
            return (block if white == 1 else block.mul_(white).round_()).cpu().to(colour.dtype)

        with evaluating(self.net):
            result, tiled = run_in_tiles(
                lambda piece: step(piece.float() / white),
                colour.permute(2, 0, 1)[None],
                self.scale,
                self.tiling,
                finish,
                on_progress,
            )
        restored = result[0].permute(1, 2, 0).numpy()
        if has_alpha:
            restored[..., -1] = _enlarged_alpha(pixels[..., -1], self.scale)
        return (restored[..., 0] if image.ndim == 2 else restored), tiled

    def _step(self) -> Step:
        step = network_step(self.net, self_ensemble=self.settings.self_ensemble)
        return step if self.dtype is None else torch.autocast(self.device.type, self.dtype)(step)


def _checked(image: np.ndarray) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        raise AtdsrError(f"expected a NumPy array, not a {type(image).__name__}")
    if image.ndim not in (2, 3) or not image.size or np.atleast_3d(image).shape[2] > 4:
        raise AtdsrError(f"an image is height x width, with up to 4 channels last, not {image.shape}")
    if image.dtype.type not in _DEPTHS:
        raise AtdsrError(f"an image is uint8, uint16 or floats from 0 to 1, not {image.dtype}")
    # Unclipped noise takes floats past 0..1, but never this far.
    if image.dtype.kind == "f" and not -4 < image.min() <= image.max() < 4:
        raise AtdsrError(f"a float image runs from 0 to 1, not from {image.min():g} to {image.max():g}")
    # A copy, since torch takes no array that is reversed, read-only or in the other byte order.
    return image.astype(image.dtype.type, order="C")


def _adapted(step: Step, takes: int, given: int) -> Step:
    """Colour stays colour and grey stays grey, whichever the network was made for."""
    if takes == given:
        return step
    if takes == 1:
        return lambda image: torch.cat([step(channel) for channel in image.split(1, dim=1)], dim=1)
    if takes == 3:
        return lambda image: step(image.expand(-1, 3, -1, -1)).mean(dim=1, keepdim=True)
    raise AtdsrError(f"the network takes {takes} channels, which is neither grey nor colour")


def _enlarged_alpha(alpha: np.ndarray, scale: int) -> np.ndarray:
    """Bicubic, and integers as they are: in floats, a large photo's mask would outweigh the photo."""
    if scale == 1:
        return alpha
    is_float = alpha.dtype.kind == "f"
    source = alpha.astype(np.float32) if is_float else alpha
    enlarged = cv2.resize(source, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    return enlarged.clip(0, 1) if is_float else enlarged
