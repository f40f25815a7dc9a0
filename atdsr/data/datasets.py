"""The datasets. They take BasicSR's dataset block, and work under its own models too."""

import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import zip_longest
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch.utils.data import Dataset

from atdsr.data.alignment import Alignment
from atdsr.data.cache import DecodedCache
from atdsr.data.options import (
    BicubicOptions,
    DatasetOptions,
    DegradedOptions,
    GaussianNoiseOptions,
    JPEGOptions,
    PairedOptions,
    SyntheticOptions,
    as_list,
)
from atdsr.data.pairing import Pair, clean_images, find_pairs, listed_pairs, open_degraded
from atdsr.data.sources import open_source
from atdsr.errors import AtdsrError
from atdsr.imaging.color import quantize, to_channels, to_float, to_luma
from atdsr.imaging.degradations import degrade
from atdsr.imaging.degrade import add_noise, add_test_noise, compress_jpeg
from atdsr.imaging.drawings import draw_patch
from atdsr.imaging.pictures import turn_upright
from atdsr.imaging.resize import mirrored_region, shrink, shrink_region, trim_to_multiple

Options = TypeVar("Options", bound=DatasetOptions)
Synthetic = TypeVar("Synthetic", bound=SyntheticOptions)
Images = tuple[np.ndarray, np.ndarray]  # LQ and GT, as HxWxC

# The flips and rotations that (use_hflip, use_rot) allow, by their EXIF numbers.
_TURNS = {
    (False, False): (1,),
    (True, False): (1, 2),
    (False, True): (1, 4, 5, 8),
    (True, True): (1, 2, 3, 4, 5, 6, 7, 8),
}
_JPEG_BLOCK = 16  # with halved chroma


class RestorationDataset(Dataset[dict[str, Any]], ABC, Generic[Options]):
    """Items hold `lq` and `gt` as float CHW RGB, `lq_path` and `gt_path`.

    In training they are patches. Otherwise they are whole images, and also have a `name`.
    """

    options_class: type[Options]

    def __init__(self, opt: Mapping[str, Any]) -> None:
        self.opt = opt
        self.options = self.options_class.from_block(opt)
        self.scale = self.options.scale or 1
        self.pairs = self._find_pairs()
        cached = [image for pair in self.pairs for image in pair] if self.options.is_training else []
        self._cache = DecodedCache(
            cached, int(self.options.cache_gb * 1e9), self.options.num_worker_per_gpu, self.options.name
        )

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self.options.is_training and self.options.gt_size:
            # BasicSR gives `random` and NumPy the same seed in every epoch, but not torch.
            return self.sample(
                index, self.options.gt_size, np.random.default_rng(int(torch.randint(2**62, ())))
            )
        pair = self.pairs[index]
        return {**self._item(pair, *self._whole_images(pair)), "name": self._unique_name(index)}

    def sample(self, index: int, gt_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """A training item that depends on the arguments alone. Images smaller than the patch are mirrored."""
        if gt_size % self.scale:
            raise AtdsrError(f"gt_size: {gt_size} is not a multiple of the scale, {self.scale}")
        turns = _TURNS[self.options.use_hflip, self.options.use_rot]
        turn = turns[rng.integers(len(turns))]
        return self._item(
            self.pairs[index], *self._patches(self.pairs[index], gt_size // self.scale, turn, rng)
        )

    def _unique_name(self, index: int) -> str:
        """A relative name without extension, for tables and saved results, that no other item has."""
        stem = self.pairs[index].gt.stem
        return stem if self._stem_counts[stem.casefold()] == 1 else f"{stem}_{index}"

    @cached_property
    def _stem_counts(self) -> Counter[str]:
        return Counter(pair.gt.stem.casefold() for pair in self.pairs)

    @abstractmethod
    def _whole_images(self, pair: Pair) -> Images: ...

    @abstractmethod
    def _patches(self, pair: Pair, lq_size: int, turn: int, rng: np.random.Generator) -> Images: ...

    def _find_pairs(self) -> list[Pair]:
        """Without degraded files, each clean image is its own partner."""
        roots = zip_longest(as_list(self.options.dataroot_gt), as_list(self.options.meta_info_file))
        return [
            Pair(image, image) for root, names in roots for image in clean_images(open_source(root), names)
        ]

    def _convert(self, pixels: np.ndarray) -> np.ndarray:
        """To the channels that the network takes."""
        if self.options.color == "y":
            return to_luma(to_float(to_channels(pixels, 3)))
        return to_channels(pixels, self.options.in_ch)

    def _item(self, pair: Pair, lq: np.ndarray, gt: np.ndarray) -> dict[str, Any]:
        return {
            "lq": self._tensor(lq),
            "gt": self._tensor(gt),
            "lq_path": pair.lq.path,
            "gt_path": pair.gt.path,
        }

    def _tensor(self, pixels: np.ndarray) -> torch.Tensor:
        planes = to_float(pixels.transpose(2, 0, 1))
        if self.options.mean:
            planes -= np.array(self.options.mean, np.float32)[:, None, None]
        if self.options.std:
            planes /= np.array(self.options.std, np.float32)[:, None, None]
        return torch.from_numpy(planes)

    def _cut(self, pixels: np.ndarray, top: int, left: int, size: int, turn: int) -> np.ndarray:
        return turn_upright(self._convert(mirrored_region(pixels, top, left, size, size)), turn)


def _random_corner(height: int, width: int, size: int, rng: np.random.Generator) -> tuple[int, int]:
    return int(rng.integers(max(height - size, 0) + 1)), int(rng.integers(max(width - size, 0) + 1))


class PairedDataset(RestorationDataset[PairedOptions]):
    """Clean and degraded images, paired by name."""

    options_class = PairedOptions

    def _find_pairs(self) -> list[Pair]:
        options, pairs = self.options, []
        roots = (options.dataroot_gt, options.dataroot_lq, options.meta_info_file)
        for gt, lq, names in zip_longest(*map(as_list, roots)):
            sources = open_source(gt), open_degraded(lq, self.scale)
            if options.pairs_file:
                pairs += listed_pairs(*sources, options.pairs_file)
            else:
                pairs += find_pairs(*sources, names, options.filename_tmpl)
        Alignment.of_input(self.scale).check(pairs)
        return pairs

    def _read(self, pair: Pair) -> Images:
        lq = self._cache.read(pair.lq)
        return lq, Alignment.of_input(self.scale).trim(pair, self._cache.read(pair.gt), lq)

    def _whole_images(self, pair: Pair) -> Images:
        lq, gt = self._read(pair)
        return self._convert(lq), self._convert(gt)

    def _patches(self, pair: Pair, lq_size: int, turn: int, rng: np.random.Generator) -> Images:
        (lq, gt), scale = self._read(pair), self.scale
        top, left = _random_corner(lq.shape[0], lq.shape[1], lq_size, rng)
        return self._cut(lq, top, left, lq_size, turn), self._cut(
            gt, top * scale, left * scale, lq_size * scale, turn
        )


class _SyntheticDataset(RestorationDataset[Synthetic]):
    def _source(self, pair: Pair, size: int, rng: np.random.Generator) -> np.ndarray:
        """What a training patch of that size is cut from."""
        is_drawn = _happens(self.options.drawn_share, rng)
        return draw_patch(size, rng) if is_drawn else self._cache.read(pair.gt)

    def _clean_patch(self, gt: np.ndarray, size: int, turn: int, rng: np.random.Generator) -> np.ndarray:
        patch = self._cut(gt, *_random_corner(gt.shape[0], gt.shape[1], size, rng), size, turn)
        return _greyed(patch) if _happens(self.options.grey_share, rng) else patch

    def _fitted(self, gt: np.ndarray) -> np.ndarray:
        """With sides that are multiples of the scale."""
        height, width = (max(side, self.scale) for side in gt.shape[:2])
        return trim_to_multiple(mirrored_region(gt, 0, 0, height, width), self.scale)


def _happens(chance: float, rng: np.random.Generator) -> bool:
    return chance > 0 and rng.random() < chance


def _greyed(pixels: np.ndarray) -> np.ndarray:
    return to_channels(to_channels(pixels, 1), pixels.shape[2])


class BicubicDataset(_SyntheticDataset[BicubicOptions]):
    """Clean images, with the inputs that `atdsr prepare --scale` would store."""

    options_class = BicubicOptions

    def _whole_images(self, pair: Pair) -> Images:
        gt = self._fitted(self._cache.read(pair.gt))
        return self._convert(shrink(gt, self.scale)), self._convert(gt)

    def _patches(self, pair: Pair, lq_size: int, turn: int, rng: np.random.Generator) -> Images:
        scale = self.scale
        gt = self._fitted(self._source(pair, lq_size * scale, rng))
        top, left = _random_corner(gt.shape[0] // scale, gt.shape[1] // scale, lq_size, rng)
        lq = self._cut(shrink_region(gt, scale, top, left, lq_size, lq_size), 0, 0, lq_size, turn)
        gt = self._cut(gt, top * scale, left * scale, lq_size * scale, turn)
        return (_greyed(lq), _greyed(gt)) if _happens(self.options.grey_share, rng) else (lq, gt)


class GaussianNoiseDataset(_SyntheticDataset[GaussianNoiseOptions]):
    """Clean images, with unclipped Gaussian noise: fresh in training, the benchmarks' own in tests."""

    options_class = GaussianNoiseOptions

    def _whole_images(self, pair: Pair) -> Images:
        gt, sigma = self._convert(pair.gt.read()), self.options.sigma_test
        return add_test_noise(gt, as_list(self.options.sigma_range)[0] if sigma is None else sigma), gt

    def _patches(self, pair: Pair, lq_size: int, turn: int, rng: np.random.Generator) -> Images:
        gt = self._clean_patch(self._source(pair, lq_size, rng), lq_size, turn, rng)
        if _happens(self.options.clean_share, rng):
            return gt, gt
        levels = as_list(self.options.sigma_range) or [self.options.sigma_test]
        if self.options.sigma_type == "random":
            noisy = add_noise(gt, rng.uniform(levels[0], levels[1]), rng)
        else:
            noisy = add_noise(gt, levels[rng.integers(len(levels))], rng)
        return (quantize(noisy) if _happens(self.options.clipped_share, rng) else noisy), gt


class JPEGDataset(_SyntheticDataset[JPEGOptions]):
    """Clean images, compressed by OpenCV's JPEG encoder."""

    options_class = JPEGOptions

    def _whole_images(self, pair: Pair) -> Images:
        gt = pair.gt.read()
        # The papers test grey models on the luma of colour sets.
        is_luma = self.options.in_ch == 1 and gt.shape[2] == 3 and not self.options.color
        gt = to_luma(gt) if is_luma else self._convert(gt)
        return compress_jpeg(gt, as_list(self.options.quality_factor)[0]), gt

    def _patches(self, pair: Pair, lq_size: int, turn: int, rng: np.random.Generator) -> Images:
        gt = self._source(pair, lq_size + _JPEG_BLOCK, rng)
        # Half the patches start on JPEG's block grid, as a whole file does; half do not, as a cropped one.
        margin = int(np.clip(min(gt.shape[:2]) - lq_size, 0, _JPEG_BLOCK - 1)) if _happens(0.5, rng) else 0
        size = lq_size + margin
        gt = self._clean_patch(gt, size, turn, rng)
        qualities = as_list(self.options.quality_factor)
        quality = int(
            rng.choice(qualities) if len(qualities) > 2 else rng.integers(qualities[0], qualities[-1] + 1)
        )
        lq = gt if _happens(self.options.clean_share, rng) else compress_jpeg(gt, quality)
        top, left = _random_corner(size, size, lq_size, rng)
        patch = np.s_[top : top + lq_size, left : left + lq_size]
        return lq[patch], gt[patch]


class DegradedDataset(_SyntheticDataset[DegradedOptions]):
    """Clean images, through random degradations. Outside training, a file's name fixes the draws."""

    options_class = DegradedOptions

    def _degrade(self, clean: np.ndarray, rng: np.random.Generator) -> Images:
        steps = self.options.degradations
        if self.options.shuffle_degradations:
            steps = [steps[index] for index in rng.permutation(len(steps))]
        lq, gt = degrade(clean, steps, self.scale, rng)
        return (quantize(lq) if _happens(self.options.clipped_share, rng) else lq), gt

    def _whole_images(self, pair: Pair) -> Images:
        rng = np.random.default_rng(zlib.crc32(pair.gt.stem.encode(errors="replace")))
        return self._degrade(self._convert(self._fitted(pair.gt.read())), rng)

    def _patches(self, pair: Pair, lq_size: int, turn: int, rng: np.random.Generator) -> Images:
        scale = self.scale
        # Half the patches have an image's borders and JPEG's block grid, and half are cut from the inside.
        margin = _JPEG_BLOCK // 2 if _happens(0.5, rng) else 0
        source = self._source(pair, (lq_size + margin) * scale, rng)
        size = int(np.clip(min(source.shape[:2]) // scale, lq_size, lq_size + margin))
        lq, gt = self._degrade(self._clean_patch(source, size * scale, turn, rng), rng)
        top, left = _random_corner(size, size, lq_size, rng)
        return (
            mirrored_region(lq, top, left, lq_size, lq_size),
            mirrored_region(gt, top * scale, left * scale, lq_size * scale, lq_size * scale),
        )
