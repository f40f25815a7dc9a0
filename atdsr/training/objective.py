"""The losses of a run, from BasicSR's registry."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from urllib.error import URLError

import torch
from basicsr.losses import build_loss
from basicsr.utils import USMSharp
from basicsr.utils.registry import LOSS_REGISTRY
from torch import Tensor, nn

from atdsr.errors import AtdsrError, nearest
from atdsr.options.training import LossOptions, TrainOptions


class Term(nn.Module):
    """One loss block of the option file."""

    def __init__(self, key: str, options: LossOptions) -> None:
        super().__init__()
        self.loss = _build(key, options)
        self.sharpen = USMSharp() if options.sharpen_gt else None

    def truth(self, gt: Tensor) -> Tensor:
        if self.sharpen is None:
            return gt
        if min(gt.shape[2:]) <= (reach := self.sharpen.radius // 2):
            raise AtdsrError(f"datasets.train.gt_size: sharpen_gt needs more than {reach}")
        return self.sharpen(gt.contiguous())


def _build(key: str, options: LossOptions) -> nn.Module:
    if options.type not in LOSS_REGISTRY:
        advice = nearest(options.type, LOSS_REGISTRY.keys())
        raise AtdsrError(f"train.{key}.type: no loss is registered as {options.type!r}; {advice}")
    try:
        return build_loss(options.model_dump(exclude={"sharpen_gt"}))
    except (TypeError, ValueError, NotImplementedError) as error:
        raise AtdsrError(f"train.{key}: {error}") from error
    except URLError as error:
        raise AtdsrError(f"train.{key}: {_offline_advice(options)} ({error.reason})") from error


def _offline_advice(options: LossOptions) -> str:
    if options.type != "PerceptualLoss":
        return "something that it needs cannot be fetched"
    from torchvision.models import get_model_weights

    url = get_model_weights(getattr(options, "vgg_type", "vgg19")).IMAGENET1K_V1.url
    folder = Path(torch.hub.get_dir(), "checkpoints")
    return f"VGG's weights cannot be fetched. Save {url} in {folder}, which TORCH_HOME can move"


class Objective(nn.Module):
    """Gives each term under the name that it is logged by. Training minimises their sum."""

    def __init__(self, options: TrainOptions) -> None:
        super().__init__()
        self.terms = nn.ModuleDict()
        blocks = [
            ("pixel_opt", "pix", options.pixel_opt),
            ("perceptual_opt", "percep", options.perceptual_opt),
        ]
        for number, loss in enumerate(options.losses):
            blocks.append((f"losses.{number}", loss.type.removesuffix("Loss").lower(), loss))
        for number, (key, name, block) in enumerate(blocks, start=-2):
            if block is not None:
                term = self.terms[f"l_{name}_{number}" if f"l_{name}" in self.terms else f"l_{name}"] = Term(
                    key, block
                )
                if getattr(term.loss, "needs_ema", False) and not options.ema_decay:
                    raise AtdsrError(f"train.{key}: {block.type} needs train.ema_decay")

    def forward(self, output: Tensor, gt: Tensor, ema_output: Callable[[], Tensor]) -> dict[str, Tensor]:
        values, ema_output = {}, cache(ema_output)
        for name, term in self.terms.items():
            assert isinstance(term, Term)
            extras = [ema_output()] if getattr(term.loss, "needs_ema", False) else []
            value = term.loss(output, term.truth(gt), *extras)
            if isinstance(value, tuple):  # BasicSR's perceptual loss gives a style loss too
                values[name], values["l_style" if name == "l_percep" else f"{name}_style"] = value
            else:
                values[name] = value
        return {name: value for name, value in values.items() if value is not None}
