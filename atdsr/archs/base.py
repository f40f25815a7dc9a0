"""The contract that all the networks keep."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from atdsr.errors import AtdsrError


class Restorer(nn.Module):
    """Takes batch x channels x height x width images in 0..1, of any size, and returns them restored."""

    config: Any  # has `type`, `scale`, `in_channels`, `size_multiple` and `margin`
    repeats_edge: ClassVar[bool] = True
    built_from: dict[str, Any] | None = None  # the `network_g` of a class that is not ours
    like_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Follows the weights' type. The image keeps its own, so that a cast network loses no levels of it.
        self.register_buffer("like_weights", torch.zeros(()), persistent=False)

    def restore_padded(self, image: Tensor) -> Tensor:
        """The network itself, on an image whose sides are multiples of `config.size_multiple`."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        config = self.config
        fits = (
            image.ndim == 4 and image.shape[1] == config.in_channels and all(size > 0 for size in image.shape)
        )
        if not (fits and image.is_floating_point()):
            raise AtdsrError(
                f"{config.type} takes floats of shape batch x {config.in_channels} x height x width, "
                f"not {image.dtype} of shape {tuple(image.shape)}"
            )
        margin, scale = 0 if self.training else config.margin, config.scale
        padded = mirror_pad(image, config.size_multiple, repeat_edge=self.repeats_edge, margin=margin)
        result = self.restore_padded(padded)[:, :, margin * scale :, margin * scale :]
        result = result[:, :, : image.shape[2] * scale, : image.shape[3] * scale]
        return result.to(image.dtype).contiguous()

    def network_g(self) -> dict[str, Any]:
        """The option block that builds this network again."""
        return self.built_from or self.config.network_g() | {"type": type(self).__name__}

    def compile_blocks(self, **options: Any) -> None:
        """Compile the repeated layers in place, which leaves the names of the weights alone."""
        for module in self.modules():
            if isinstance(module, Layer):
                # Anew for each size: left to make sizes symbolic, Inductor fails on the windows.
                module.compile(**{"dynamic": False} | options)


class Layer(nn.Module):
    """The repeated unit of a network: what is compiled, and what checkpointing recomputes."""


def run(layer: nn.Module, *inputs: Any, recompute: bool) -> Any:
    return checkpoint(layer, *inputs, use_reentrant=False) if recompute and layer.training else layer(*inputs)


def mirror_pad(image: Tensor, multiple: int, *, repeat_edge: bool, margin: int = 0) -> Tensor:
    """Mirror `margin` pixels around an image, and more down and right, up to the multiple."""
    for axis in (2, 3):
        size = image.shape[axis]
        position = torch.arange(
            (size + 2 * margin + multiple - 1) // multiple * multiple, device=image.device
        )
        turn = position.new_zeros(()) + (2 * size - 1 if repeat_edge else 2 * size - 2)
        position = (position - margin) % (turn + 1 if repeat_edge else turn.clamp(min=1))
        image = image.index_select(axis, torch.minimum(position, turn - position))
    return image
