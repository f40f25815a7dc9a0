"""The keys of a dataset's block in an option file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from atdsr.errors import AtdsrError
from atdsr.imaging.degradations import Steps
from atdsr.imaging.degradations.steps import Share

Paths = str | Annotated[list[str], Field(min_length=1)]
Quality = Annotated[int, Field(ge=1, le=100)]


def as_list(value: Any) -> list[Any]:
    """The values of a key that takes one value or several."""
    return [] if value is None else list(value) if isinstance(value, list) else [value]


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class IOBackend(_Block):
    type: Literal["disk", "lmdb"] = Field(
        "disk", description="Has no effect: a folder and an LMDB are told apart by what they hold."
    )


class PaperScores(_Block):
    psnr: float | None = Field(None, description="The published PSNR on this set.")
    ssim: float | None = Field(None, description="The published SSIM on this set.")
    note: str | None = Field(
        None, description="Where the figures are from, and their convention if it differs."
    )


class MixingOptions(_Block):
    """Mixup: each pair is blended with another of the whole batch, over all devices."""

    mixup: bool = Field(False, description="Turn mixup on.")
    mixup_beta: PositiveFloat = Field(1.2, description="b of the Beta(b, b) draw that weighs a step's blend.")
    use_identity: bool = Field(False, description="Leave half of the steps unmixed.")


class DatasetOptions(_Block):
    """What all datasets share."""

    name: str = Field("dataset", description="Names the set in logs, tables and result folders.")
    type: str = Field(
        description="`PairedDataset`, `BicubicDataset`, `GaussianNoiseDataset`, `JPEGDataset` or "
        "`DegradedDataset`."
    )
    phase: str | None = Field(None, description="Filled in from the block's key: `train`, `val` or `test`.")
    scale: PositiveInt | None = Field(None, description="Filled in from the file's `scale`.")

    dataroot_gt: Paths = Field(description="A folder or LMDB of clean images, or a list of them.")
    dataroot_lq: Paths | None = Field(None, description="Only for `PairedDataset`.")
    meta_info_file: Paths | None = Field(
        None, description="A text file that lists the images to use, one a line; one file for each root."
    )
    io_backend: IOBackend | None = Field(None, description="Accepted for BasicSR's files.")
    in_ch: Literal[1, 3] = Field(3, description="Channels given to the network: 3, or 1 for grey.")
    color: Literal["y"] | None = Field(None, description="`y` gives the network unrounded BT.601 luma.")
    mean: list[float] | None = Field(None, description="Subtracted from each channel of both images.")
    std: list[PositiveFloat] | None = Field(None, description="Divides each channel of both images.")
    paper: PaperScores | None = Field(None, description="Published scores, shown in the test's summary.")

    gt_size: PositiveInt | None = Field(
        None, description="Side of a clean training patch; a multiple of the scale."
    )
    use_hflip: bool = Field(True, description="Flip training patches left to right at random.")
    use_rot: bool = Field(True, description="Flip training patches upside down and transpose them at random.")
    geometric_augs: bool | None = Field(None, description="Sets both `use_hflip` and `use_rot`.")
    cache_gb: NonNegativeFloat = Field(
        2.0,
        description="Memory for decoded training images, for each training process and its workers together.",
    )

    batch_size_per_gpu: PositiveInt | None = Field(
        None, description="Patches in a step, for each of `num_gpu`."
    )
    iters: list[PositiveInt] | None = Field(
        None, description="Progressive training: the length of each stage."
    )
    gt_sizes: list[PositiveInt] | None = Field(None, description="The patch size of each stage.")
    mini_batch_sizes: list[PositiveInt] | None = Field(
        None, description="The batch for each GPU in each stage."
    )
    use_shuffle: bool = Field(True, description="Visit the training images in random order.")
    num_worker_per_gpu: NonNegativeInt = Field(
        0, description="Loader processes; 0 loads in the training process."
    )
    dataset_enlarge_ratio: PositiveInt = Field(
        1, description="Stock models only: repeats of the set in an epoch."
    )
    prefetch_mode: Literal["cpu", "cuda"] | None = Field(
        None, description="Stock models only: BasicSR's prefetcher."
    )
    num_prefetch_queue: PositiveInt = Field(1, description="Stock models only: the `cpu` prefetcher's queue.")
    pin_memory: bool = Field(False, description="Stock models only: page-lock batches. Ours does on a GPU.")
    persistent_workers: bool = Field(False, description="Stock models only: keep workers between epochs.")

    @classmethod
    def from_block(cls, block: Mapping[str, Any]) -> Self:
        """Check a block that may not have been through the option file's schema, as under a stock model."""
        try:
            return cls.model_validate({"type": cls.model_fields["type"].default, **block})
        except ValidationError as error:
            problems = [": ".join([*map(str, item["loc"][:1]), item["msg"]]) for item in error.errors()]
            raise AtdsrError(f"dataset {block.get('name', '')}: " + "; ".join(problems)) from None

    @property
    def is_training(self) -> bool:
        return self.phase == "train"

    @field_validator("dataroot_lq", "meta_info_file", "prefetch_mode", mode="before")
    @classmethod
    def _none_means_absent(cls, value: Any) -> Any:
        return None if value in ("none", "None") else value

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        roots = len(as_list(self.dataroot_gt))
        for key in ("dataroot_lq", "meta_info_file"):
            if (count := len(as_list(getattr(self, key)))) not in (0, roots):
                raise ValueError(f"{key} has {count} entries, but dataroot_gt has {roots}")
        channels = 1 if self.color else self.in_ch
        for key in ("mean", "std"):
            if len(as_list(getattr(self, key))) not in (0, 1, channels):
                raise ValueError(f"{key} needs one number for each of the {channels} channel(s)")
        return self

    @model_validator(mode="after")
    def _check_patches(self) -> Self:
        if len({len(as_list(stages)) for stages in (self.iters, self.gt_sizes, self.mini_batch_sizes)}) > 1:
            raise ValueError("iters, gt_sizes and mini_batch_sizes need one entry each for every stage")
        if self.gt_sizes and self.mini_batch_sizes:
            self.gt_size = self.gt_size or max(self.gt_sizes)
            self.batch_size_per_gpu = self.batch_size_per_gpu or max(self.mini_batch_sizes)
        if self.is_training and self.gt_size is None:
            raise ValueError("a training set needs gt_size")
        for key in ("gt_size", "gt_sizes"):
            for size in as_list(getattr(self, key)):
                if size % (self.scale or 1):
                    raise ValueError(f"{key}: {size} is not a multiple of the scale, {self.scale}")
        if self.geometric_augs is not None:
            self.use_hflip = self.use_rot = self.geometric_augs
        return self


class PairedOptions(DatasetOptions):
    """Clean and degraded images, paired by name."""

    type: str = Field("PairedDataset", description="Clean and degraded images, paired by name.")
    dataroot_lq: Paths = Field(description="The degraded images: a folder or LMDB for each of `dataroot_gt`.")
    filename_tmpl: str = Field(
        "{}",
        description="A degraded image's name, with `{}` for the clean one's. Endings like `x4` need none.",
    )

    pairs_file: str | None = Field(
        None,
        description="A text file with a clean and a degraded image's path on each line, parted by a comma. "
        "It takes the place of pairing by name.",
    )

    @model_validator(mode="after")
    def _one_way_to_pair(self) -> Self:
        if self.pairs_file and (self.meta_info_file or len(as_list(self.dataroot_gt)) > 1):
            raise ValueError("pairs_file goes with one dataroot_gt, and no meta_info_file")
        return self

    @field_validator("filename_tmpl")
    @classmethod
    def _check_template(cls, template: str) -> str:
        if template.count("{}") != 1:
            raise ValueError("needs exactly one {}, which stands for the clean image's name")
        return template


class SyntheticOptions(DatasetOptions):
    """What the sets that make their own inputs share."""

    drawn_share: Share = Field(
        0,
        description="Share of training patches that are drawn, not cut from an image: flat colours, "
        "gradients, shapes, lines, text and dithering.",
    )
    grey_share: Share = Field(0, description="Share of colour training patches made grey before degrading.")

    @model_validator(mode="after")
    def _refuse_degraded_root(self) -> Self:
        if self.dataroot_lq is not None:
            raise ValueError(f"{self.type} makes its own inputs; remove dataroot_lq, or use PairedDataset")
        return self


class BicubicOptions(SyntheticOptions):
    """Clean images, shrunk as the benchmarks' were."""

    type: str = Field("BicubicDataset", description="Clean images, shrunk as the benchmarks' were.")


class SameSizeOptions(SyntheticOptions):
    """What the noise and JPEG sets share."""

    clean_share: Share = Field(
        0, description="Share of training patches left undegraded, so that a blind model spares clean photos."
    )

    @model_validator(mode="after")
    def _refuse_scale(self) -> Self:
        if self.scale not in (None, 1):
            raise ValueError(f"{self.type} keeps the size, so scale must be 1, not {self.scale}")
        return self


class GaussianNoiseOptions(SameSizeOptions):
    """Clean images, with Gaussian noise added."""

    type: str = Field("GaussianNoiseDataset", description="Clean images, with Gaussian noise added.")
    sigma_type: Literal["constant", "random", "choice"] | None = Field(
        None,
        description="`constant`, `random` (uniform between two levels) or `choice` (one of a list). "
        "Left out, it is `constant` for a number and `random` for a pair.",
    )
    sigma_range: NonNegativeFloat | Annotated[list[NonNegativeFloat], Field(min_length=1)] | None = Field(
        None, description="The training noise's deviation on the 0-255 scale: a number, a pair or a list."
    )
    sigma_test: NonNegativeFloat | None = Field(
        None, description="The deviation for validation and tests. Left out, a constant `sigma_range`."
    )
    clipped_share: Share = Field(
        0, description="Share of noisy training patches clipped and rounded to 8 bits, as a saved file is."
    )

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        levels = as_list(self.sigma_range)
        if levels:
            self.sigma_type = self.sigma_type or ("constant" if len(levels) == 1 else "random")
            if self.sigma_type == "constant" and len(levels) != 1:
                raise ValueError("sigma_type constant needs one number in sigma_range")
            if self.sigma_type == "random" and (len(levels) != 2 or levels[0] > levels[1]):
                raise ValueError(
                    "sigma_range needs [lowest, highest]; for a list of levels set sigma_type: choice"
                )
        elif self.is_training or self.sigma_test is None:
            raise ValueError("give sigma_range for training, or sigma_test for validation and tests")
        if self.phase and not self.is_training and self.sigma_test is None and len(levels) != 1:
            raise ValueError("validation and tests need one noise level, in sigma_test")
        return self


class JPEGOptions(SameSizeOptions):
    """Clean images, compressed as JPEG."""

    type: str = Field("JPEGDataset", description="Clean images, compressed as JPEG.")
    quality_factor: Quality | Annotated[list[Quality], Field(min_length=1)] = Field(
        description="JPEG quality from 1 to 100. For training also `[lowest, highest]`, drawn uniformly, "
        "or three or more to choose from."
    )

    @model_validator(mode="after")
    def _check_quality(self) -> Self:
        qualities = as_list(self.quality_factor)
        if len(qualities) == 2 and qualities != sorted(qualities):
            raise ValueError("quality_factor needs [lowest, highest], in that order")
        if self.phase and not self.is_training and len(set(qualities)) != 1:
            raise ValueError("validation and tests need one number in quality_factor")
        return self


class DegradedOptions(SyntheticOptions):
    """Clean images, through a list of random degradations."""

    type: str = Field("DegradedDataset", description="Clean images, through a list of random degradations.")
    degradations: Steps = Field(description="A list of [steps](degradations.md), or the name of one.")
    shuffle_degradations: bool = Field(False, description="Take the list's steps in random order.")
    clipped_share: Share = Field(
        1, description="Share of inputs clipped and rounded to 8 bits at the end, as a saved file is."
    )


DATASET_OPTIONS: dict[str, type[DatasetOptions]] = {
    "PairedDataset": PairedOptions,
    "BicubicDataset": BicubicOptions,
    "GaussianNoiseDataset": GaussianNoiseOptions,
    "JPEGDataset": JPEGOptions,
    "DegradedDataset": DegradedOptions,
}
