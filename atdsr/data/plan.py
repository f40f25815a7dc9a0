"""What `atdsr prepare` will write, worked out from the images' headers."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mode
from typing import Literal, NamedTuple

import numpy as np

from atdsr.data.alignment import Alignment
from atdsr.data.lmdb_format import LONGEST_KEY, escape_key
from atdsr.data.pairing import Pair, clean_images, find_pairs, holds_sidd_scenes, open_degraded
from atdsr.data.sources import Source, StoredImage, open_source
from atdsr.errors import AtdsrError, refuse_if_any
from atdsr.imaging.decoding import Header

_SIDD_BLOCK_FILES = ("ValidationGtBlocksSrgb.mat", "ValidationNoisyBlocksSrgb.mat")
_PNG_SHARE = 0.65  # of the raw size, for photographs
_PAGE = 4096
_SCALE_VOTERS = 15


@dataclass(frozen=True)
class Settings:
    scale: int | None = None
    crop: int | None = None
    step: int | None = None
    format: Literal["lmdb", "folder"] = "lmdb"
    compress: bool = False
    skip_damaged: bool = False

    def __post_init__(self) -> None:
        for name in ("scale", "crop", "step"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise AtdsrError(f"--{name} must be at least 1, not {value}")
        if self.step and not self.crop:
            raise AtdsrError("--step needs --crop")
        if self.step and self.crop and self.step > self.crop:
            raise AtdsrError(
                f"--step {self.step} is larger than --crop {self.crop}, which would leave pixels out"
            )

    @property
    def is_raw(self) -> bool:
        return self.format == "lmdb" and not self.compress


class Box(NamedTuple):
    """A sub-image, in LQ pixels."""

    ending: str
    top: int
    left: int
    height: int
    width: int

    def cut(self, pixels: np.ndarray, scale: int) -> np.ndarray:
        return pixels[self.top * scale :, self.left * scale :][: self.height * scale, : self.width * scale]


class Job(NamedTuple):
    gt: StoredImage
    gt_header: Header
    lq: StoredImage | None = None
    lq_header: Header | None = None


@dataclass(frozen=True)
class Plan:
    settings: Settings
    jobs: list[Job]
    scale: int
    has_lq: bool
    damaged: list[str]

    def boxes(self, height: int, width: int) -> list[Box]:
        """Sub-images of a GT of this size. The last ones end at the edges, and a short side is kept whole."""
        height, width = height // self.scale, width // self.scale
        if not self.settings.crop:
            return [Box("", 0, 0, height, width)]
        side, step = (
            self.settings.crop // self.scale,
            (self.settings.step or self.settings.crop) // self.scale,
        )
        starts = ([*range(0, length - side, step), max(length - side, 0)] for length in (height, width))
        return [
            Box(f"_s{number:03d}", top, left, min(side, height), min(side, width))
            for number, (top, left) in enumerate(product(*starts), start=1)
        ]

    def keeps_file(self, header: Header | None, boxes: list[Box], scale: int) -> bool:
        """A JPEG that is stored whole goes in as it is: it is ten times smaller than its pixels."""
        size = (boxes[0].height * scale, boxes[0].width * scale)
        return header is not None and header.is_plain_jpeg and header[:2] == size

    def trimmed_count(self) -> int:
        return sum(
            bool(job.gt_header.height % self.scale or job.gt_header.width % self.scale) for job in self.jobs
        )

    def output_count(self) -> int:
        return sum(len(self.boxes(*job.gt_header[:2])) for job in self.jobs)

    def disk_bytes(self) -> int:
        total = 0.0
        for job in self.jobs:
            boxes = self.boxes(*job.gt_header[:2])
            sides = [(job.gt, job.gt_header, self.scale), (job.lq, job.lq_header or job.gt_header, 1)]
            for image, header, scale in sides[: 1 + self.has_lq]:
                if image and self.keeps_file(header, boxes, scale):
                    total += Path(image.path).stat().st_size + _PAGE
                else:
                    raw = boxes[0].height * boxes[0].width * scale**2 * header.channels * header.bits // 8
                    total += len(boxes) * (raw * (1 if self.settings.is_raw else _PNG_SHARE) + _PAGE)
        return int(total)


def make_plan(gt_root: Path, lq_root: Path | None, settings: Settings) -> Plan:
    """Find and pair the images, and refuse whatever their names and headers show to be wrong."""
    gt, lq = _open_sources(gt_root, lq_root, settings.scale)
    pairs = find_pairs(gt, lq) if lq else [Pair(image, image) for image in clean_images(gt)]
    jobs, damaged = [], []
    for pair in pairs:
        try:
            jobs.append(
                Job(pair.gt, pair.gt.header(), *((pair.lq, pair.lq.header()) if lq else (None, None)))
            )
        except AtdsrError as error:
            damaged.append(str(error))
    if not settings.skip_damaged or not jobs:
        refuse_if_any(damaged, "these images cannot be read (--skip-damaged leaves such images out)")
    scale = settings.scale or _scale_of(jobs)
    for name in ("crop", "step"):
        if (value := getattr(settings, name)) and value % scale:
            raise AtdsrError(f"--{name} {value} is not a multiple of the scale, {scale}")
    Alignment.of_input(scale).check([Pair(job.gt, job.lq) for job in jobs if job.lq])
    tiny = [job.gt.path for job in jobs if min(job.gt_header[:2]) < scale]
    refuse_if_any(tiny, f"these images are too small to shrink by {scale}")
    _check_names([job.gt for job in jobs], settings)
    return Plan(settings, jobs, scale, has_lq=lq is not None or settings.scale is not None, damaged=damaged)


def _open_sources(gt_root: Path, lq_root: Path | None, scale: int | None) -> tuple[Source, Source | None]:
    """SIDD publishes its clean and its noisy images in one folder, so it needs no `--lq`."""
    may_be_sidd = lq_root is None and scale in (None, 1)
    if may_be_sidd and all((gt_root / name).is_file() for name in _SIDD_BLOCK_FILES):
        gt_root, lq_root = (gt_root / name for name in _SIDD_BLOCK_FILES)
    gt = open_source(gt_root)
    if lq_root is not None:
        return gt, open_degraded(lq_root, scale)
    return gt, gt if may_be_sidd and holds_sidd_scenes(gt) else None


def _scale_of(jobs: list[Job]) -> int:
    votes = [
        max(job.gt_header[:2]) // max(job.lq_header[:2]) for job in jobs[:_SCALE_VOTERS] if job.lq_header
    ]
    return max(mode(votes or [1]), 1)


def _check_names(images: list[StoredImage], settings: Settings) -> None:
    paths = defaultdict(list)
    for image in images:
        # Many file systems ignore letter case.
        paths[image.stem if settings.format == "lmdb" else image.stem.casefold()].append(image.path)
    clashes = [" and ".join(group) for group in paths.values() if len(group) > 1]
    refuse_if_any(clashes, "these images would get the same name; rename one of each")
    if settings.format == "lmdb":
        long = [image.path for image in images if len(escape_key(f"{image.stem}_s000000")) > LONGEST_KEY]
        refuse_if_any(
            long, f"an LMDB key holds {LONGEST_KEY} bytes, too few for these names; use --format folder"
        )
