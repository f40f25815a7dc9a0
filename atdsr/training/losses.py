"""The losses that restoration trainers use and BasicSR lacks. Each takes images in 0..1."""

import torch
import torch.nn.functional as F
from basicsr.losses.loss_util import get_refined_artifact_map
from torch import Tensor, nn

from atdsr.errors import AtdsrError
from atdsr.imaging.perceptual import SMALLEST_SIDE, lpips_map, max_pool
from atdsr.imaging.vgg import VGG16
from atdsr.inference.devices import computes_in

_SSIM_WINDOW = 11
_SSIM_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


class _Weighted(nn.Module):
    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def _require_side(self, image: Tensor, smallest: int) -> None:
        if min(image.shape[2:]) < smallest:
            raise AtdsrError(f"datasets.train.gt_size: {type(self).__name__} needs at least {smallest}")


class RMSELoss(_Weighted):
    """Each image's root mean square error. It weighs images as L1 does, and their pixels as PSNR does."""

    def forward(self, output: Tensor, gt: Tensor) -> Tensor:
        return self.loss_weight * ((output - gt).square().mean(dim=(1, 2, 3)) + 1e-6).sqrt().mean()


class MSSSIMLoss(_Weighted):
    """One minus multi-scale SSIM, on as many of its five scales as the patch has room for."""

    def forward(self, output: Tensor, gt: Tensor) -> Tensor:
        from torchmetrics.functional.image import multiscale_structural_similarity_index_measure as ms_ssim

        self._require_side(gt, _SSIM_WINDOW)
        count = sum(min(gt.shape[2:]) // factor >= _SSIM_WINDOW for factor in (1, 2, 4, 9, 16))
        weights = tuple(weight / sum(_SSIM_SCALE_WEIGHTS[:count]) for weight in _SSIM_SCALE_WEIGHTS[:count])
        # Cutting a negative similarity off at zero, the usual way, would leave no gradient.
        return self.loss_weight * (1 - ms_ssim(output, gt, data_range=1.0, betas=weights, normalize="simple"))


class FrequencyLoss(_Weighted):
    """L1 between the Fourier transforms, scaled so that it does not grow with the patch."""

    def forward(self, output: Tensor, gt: Tensor) -> Tensor:
        return self.loss_weight * torch.view_as_real(torch.fft.rfft2(output - gt, norm="ortho")).abs().mean()


class ColorLoss(_Weighted):
    """L1 between the means of squares of `size` pixels. It holds the colours and leaves detail free."""

    def __init__(self, loss_weight: float = 1.0, size: int = 8) -> None:
        super().__init__(loss_weight)
        self.size = size

    def forward(self, output: Tensor, gt: Tensor) -> Tensor:
        return self.loss_weight * F.avg_pool2d(output - gt, self.size, ceil_mode=True).abs().mean()


class LDLLoss(_Weighted):
    """Locally discriminative learning (Liang et al., 2022): L1 on what looks like a GAN's artefacts."""

    needs_ema = True

    def forward(self, output: Tensor, gt: Tensor, ema_output: Tensor) -> Tensor:
        with torch.no_grad():  # the map takes a root, whose gradient is infinite on a perfect patch
            artefacts = get_refined_artifact_map(gt, output, ema_output, 7)
        return self.loss_weight * (artefacts * (output - gt)).abs().mean()


class LPIPSLoss(_Weighted):
    """LPIPS on VGG16. With `bf16`, VGG16 runs in bfloat16 on devices that are fast at it."""

    def __init__(self, loss_weight: float = 1.0, bf16: bool = False) -> None:
        super().__init__(loss_weight)
        self.vgg, self.bf16 = VGG16(), bf16

    def forward(self, output: Tensor, gt: Tensor) -> Tensor:
        self._require_side(gt, SMALLEST_SIDE)
        if self.bf16 and computes_in(gt.device, torch.bfloat16):
            self.vgg.bfloat16()
        pairs = zip(self.vgg.stages(output, max_pool), self.vgg.stages(gt, max_pool), strict=True)
        distances = [lpips_map(stage, *pair).mean() for stage, pair in enumerate(pairs)]
        return self.loss_weight * torch.stack(distances).sum()


LOSSES = (RMSELoss, MSSSIMLoss, FrequencyLoss, ColorLoss, LDLLoss, LPIPSLoss)
