"""The contract that all the networks keep."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from atdsr.archs.config import NetworkConfig
from atdsr.archs.ops import mirror_pad, recomputed
from atdsr.errors import AtdsrError


class Restorer(nn.Module):
    """Takes batch x channels x height x width images in 0..1, of any size, and returns them restored."""

    config: NetworkConfig
    repeats_edge: ClassVar[bool] = True

    def restore_padded(self, image: Tensor, dtype: torch.dtype) -> Tensor:
        """The network itself, on a channels-last image of a size it can take. `dtype` is the weights'."""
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
        padded = mirror_pad(image, config.size_multiple, repeat_edge=self.repeats_edge)
        result = self.restore_padded(padded.permute(0, 2, 3, 1).contiguous(), next(self.parameters()).dtype)
        result = result.permute(0, 3, 1, 2)
        result = result[:, :, : image.shape[2] * config.scale, : image.shape[3] * config.scale]
        return result.to(image.dtype).contiguous()

    def compile_blocks(self, **options: Any) -> None:
        """Compile the repeated layers in place, which leaves the names of the weights alone."""
        for module in self.modules():
            if isinstance(module, Layer):
                module.compile(**options)


class Layer(nn.Module):
    """The repeated unit of a network: what is compiled, and what checkpointing recomputes."""

    def run(self, recompute: bool, *inputs: Any) -> Any:
        return recomputed(self, *inputs) if recompute else self(*inputs)


class Recordable(nn.Module):
    """A module that can show its inner maps, by filling `record` while that is not None."""

    record: dict[str, Any] | None = None


@contextmanager
def recording(net: nn.Module) -> Iterator[dict[str, dict[str, Any]]]:
    """Collect the inner maps of the last forward pass, by module name. Maps cover the padded image.

    ATD's dictionary attention gives `similarity` (batch x height x width x tokens) and `category`.
    AKDT's noise estimators give `response` (batch x height x width x channels) and `shares` by dilation.
    """
    modules = {name: module for name, module in net.named_modules() if isinstance(module, Recordable)}
    records: dict[str, dict[str, Any]] = {name: {} for name in modules}
    for name, module in modules.items():
        module.record = records[name]
    try:
        yield records
    finally:
        for module in modules.values():
            module.record = None
