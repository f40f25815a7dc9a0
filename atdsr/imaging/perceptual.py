"""LPIPS (Zhang et al., 2018; version 0.1 on VGG16) and DISTS (Ding et al., 2020). Lower is better.

The learnt channel weights are torchmetrics' files. Its own functions fetch VGG16 where they please, and
hold every map of the whole image at once.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import distribution
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from atdsr.fast.tensors import tf32
from atdsr.imaging.color import swap_red_blue, to_channels
from atdsr.imaging.metrics import cropped_pair
from atdsr.imaging.vgg import VGG16

SMALLEST_SIDE = 16
# No map sees further than the margin, so tiles give the whole image's score.
_TILE, _MARGIN = 1024, 112

max_pool = partial(F.max_pool2d, kernel_size=2)


@cache
def _learnt(name: str) -> dict[str, Tensor]:
    path = distribution("torchmetrics").locate_file(f"torchmetrics/functional/image/{name}")
    return torch.load(str(path), map_location="cpu", weights_only=True)


def lpips_map(stage: int, first: Tensor, second: Tensor) -> Tensor:
    """One stage's distance at each place: batch x height x width."""
    weights = _learnt("lpips_models/vgg.pth")[f"lin{stage}.model.1.weight"].flatten().to(first.device)
    first, second = (F.normalize(x.permute(0, 2, 3, 1).float(), dim=-1, eps=1e-10) for x in (first, second))
    return (first - second).square() @ weights


def _energy_pool(x: Tensor) -> Tensor:
    taps = x.new_tensor([0.25, 0.5, 0.25])
    window = taps.outer(taps).expand(x.shape[1], 1, 3, 3)
    return (F.conv2d(x.square(), window, stride=2, padding=1, groups=x.shape[1]) + 1e-12).sqrt()


def _images(img: np.ndarray, img2: np.ndarray, crop_border: int, input_order: str) -> list[Tensor]:
    pair = cropped_pair(img, img2, crop_border, input_order, SMALLEST_SIDE)
    floats = (image.astype(np.float32) / (65535 if image.dtype == np.uint16 else 255) for image in pair)
    return [torch.from_numpy(swap_red_blue(to_channels(x, 3))).permute(2, 0, 1)[None] for x in floats]


def _maps(images: list[Tensor], pool: Callable[[Tensor], Tensor]) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Pieces of both images' maps, with their stage, that together cover each map once."""
    # A run on a CPU must not wake a GPU.
    device = "cuda" if torch.cuda.is_initialized() else "cpu"
    vgg = VGG16().to(device)
    for corner in product(*(range(0, side, _TILE) for side in images[0].shape[2:])):
        rows, columns = (slice(max(start - _MARGIN, 0), start + _TILE + _MARGIN) for start in corner)
        stages = (vgg.stages(image[..., rows, columns].to(device), pool) for image in images)
        for stage, (first, second) in enumerate(zip(*stages, strict=True)):
            top, left = (min(start, _MARGIN) >> stage for start in corner)
            inside = np.s_[..., top : top + (_TILE >> stage), left : left + (_TILE >> stage)]
            yield stage, first[inside], second[inside]


@torch.no_grad()
@tf32(allowed=False)
def lpips(img: np.ndarray, img2: np.ndarray, crop_border: int = 0, input_order: str = "HWC") -> float:
    """Learned perceptual image patch similarity. Images are as `psnr` takes them."""
    sums, counts = np.zeros(5), np.zeros(5)
    for stage, first, second in _maps(_images(img, img2, crop_border, input_order), max_pool):
        distances = lpips_map(stage, first, second)
        sums[stage] += distances.sum().item()
        counts[stage] += distances.numel()
    return float((sums / counts).sum())


def _moments(first: Tensor, second: Tensor) -> Tensor:
    """For each channel, the sums of 1, x, y, x² + y² and xy."""
    total = torch.zeros(5, first.shape[1], dtype=torch.float64)
    for x, y in zip(first.split(16, dim=2), second.split(16, dim=2), strict=True):
        x, y = x.double(), y.double()
        total[0] += x[0, 0].numel()
        total[1:] += torch.stack([term.sum(dim=(0, 2, 3)) for term in (x, y, x * x + y * y, x * y)]).cpu()
    return total


@torch.no_grad()
@tf32(allowed=False)
def dists(img: np.ndarray, img2: np.ndarray, crop_border: int = 0, input_order: str = "HWC") -> float:
    """Deep image structure and texture similarity, at the images' own size."""
    images = _images(img, img2, crop_border, input_order)
    sums = {-1: _moments(*images)}
    for stage, first, second in _maps(images, _energy_pool):
        sums[stage] = _moments(first, second) + sums.get(stage, 0)
    total = torch.cat(list(sums.values()), dim=1)
    x, y, squares, products = total[1:] / total[0]
    texture = (2 * x * y + 1e-6) / (x * x + y * y + 1e-6)
    structure = (2 * (products - x * y) + 1e-6) / (squares - x * x - y * y + 1e-6)
    alpha, beta = (_learnt("dists_models/weights.pt")[name].flatten().double() for name in ("alpha", "beta"))
    return float(1 - (alpha @ texture + beta @ structure) / (alpha.sum() + beta.sum()))
