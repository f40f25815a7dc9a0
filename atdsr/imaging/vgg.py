"""VGG16's convolutions with their ImageNet weights, which the perceptual scores compare images by."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import safetensors
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.parts import to_pixels, to_planes
from atdsr.errors import AtdsrError
from atdsr.fast.ops import convolve_3x3

FOLDER_VARIABLE = "ATDSR_WEIGHTS"
_REPOSITORY, _REMOTE_NAME, _LOCAL_NAME = "timm/vgg16.tv_in1k", "model.safetensors", "vgg16.safetensors"
# The numbers that torchvision gives each stage's convolutions.
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


def weights_file() -> Path:
    """From the user's folder if one is named, and otherwise fetched once into Hugging Face's cache."""
    remedy = f"Save https://huggingface.co/{_REPOSITORY}/resolve/main/{_REMOTE_NAME} as {_LOCAL_NAME}"
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, _LOCAL_NAME).expanduser()
        if not path.is_file():
            raise AtdsrError(f"{path}: no such file. {remedy} in that folder, or unset {FOLDER_VARIABLE}")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(_REPOSITORY, _REMOTE_NAME), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(_REPOSITORY, _REMOTE_NAME))
    except Exception as error:  # the errors of its HTTP client have no base class in common with its own
        raise AtdsrError(
            f"LPIPS and DISTS need VGG16's weights, which could not be fetched ({type(error).__name__}). "
            f"{remedy} in a folder, and set {FOLDER_VARIABLE} to that folder"
        ) from error


@cache
def _read(path: Path) -> dict[str, Tensor]:
    names = [f"{number}.{part}" for stage in _STAGES for number in stage for part in ("weight", "bias")]
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            return {name.replace(".", "_"): file.get_tensor(f"features.{name}").clone() for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise AtdsrError(f"{path}: is not VGG16's weights: {error}") from error


class VGG16(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        statistics = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        for name, tensor in (_read(weights_file()) | {"mean": statistics[0], "std": statistics[1]}).items():
            laid_out = tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
            self.register_buffer(name, laid_out, persistent=False)

    def stages(self, image: Tensor, pool: Callable[[Tensor], Tensor]) -> Iterator[Tensor]:
        """The five stages' maps of grey or RGB images in 0..1, each half the size of the one before."""
        x = ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        for index, stage in enumerate(_STAGES):
            x = pool(x) if index else x
            for number in stage:
                weight, bias = (self.get_buffer(f"{number}_{part}") for part in ("weight", "bias"))
                x = F.relu(to_planes(convolve_3x3(to_pixels(x).to(weight.dtype).contiguous(), weight, bias)))
            yield x
