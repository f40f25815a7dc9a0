"""The losses of a run, from BasicSR's registry."""

from basicsr.losses import build_loss
from basicsr.utils.registry import LOSS_REGISTRY
from torch import Tensor, nn

from atdsr.errors import AtdsrError
from atdsr.options.training import LossOptions, TrainOptions


def _build(key: str, options: LossOptions | None) -> nn.Module | None:
    if options is None:
        return None
    if options.type not in LOSS_REGISTRY:
        known = ", ".join(sorted(LOSS_REGISTRY.keys()))
        raise AtdsrError(f"train.{key}.type: no loss is registered as {options.type!r}. There are: {known}")
    try:
        return build_loss(options.model_dump())
    except (TypeError, ValueError) as error:
        raise AtdsrError(f"train.{key}: {error}") from error


class Objective(nn.Module):
    """Gives each term under the name that BasicSR logs it by. Training minimises their sum."""

    def __init__(self, options: TrainOptions) -> None:
        super().__init__()
        self.pixel = _build("pixel_opt", options.pixel_opt)
        self.perceptual = _build("perceptual_opt", options.perceptual_opt)

    def forward(self, output: Tensor, gt: Tensor) -> dict[str, Tensor]:
        if output.shape != gt.shape:  # a loss would broadcast one channel against three, and train on
            raise AtdsrError(
                f"network_g gives {list(output.shape[1:])} where the ground truth is "
                f"{list(gt.shape[1:])}. Check scale, gt_size and the number of channels"
            )
        terms = {}
        if self.pixel is not None:
            terms["l_pix"] = self.pixel(output, gt)
        if self.perceptual is not None:
            terms["l_percep"], terms["l_style"] = self.perceptual(output, gt)
        return {name: term for name, term in terms.items() if term is not None}
