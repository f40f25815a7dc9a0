"""The one table from the authors' option files to ours. Their keys keep their spelling."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from atdsr.data.options import DATASET_OPTIONS, as_list
from atdsr.evaluation.scoring import OUR_METRICS
from atdsr.options.real_esrgan import translate_training_set

MODEL = "RestorationModel"

OUR_TYPES = {
    "model": (MODEL,),
    "arch": ("ATD", "ATDUNet", "AKDT"),
    "dataset": tuple(DATASET_OPTIONS),
    "metric": tuple(OUR_METRICS),
    "loss": ("RMSELoss", "MSSSIMLoss", "FrequencyLoss", "ColorLoss", "LDLLoss", "LPIPSLoss"),
}


class Alias(NamedTuple):
    kind: str
    theirs: str
    ours: str
    stock: bool = False
    """BasicSR has this type itself, so it is ours only in a run of our model."""
    unread: tuple[str, ...] = ()
    """Keys that their files carry in such a block and their code does not read."""
    val: Mapping[str, Any] = {}
    """What their model does whatever the `val` block says, as defaults for ours."""


ALIASES = (
    Alias("model", "ATDModel", MODEL),
    Alias("model", "ATDUNetModel", MODEL, val={"use_image": False}),
    Alias("model", "ImageCleanModel", MODEL),
    Alias("dataset", "Dataset_PairedImage", "PairedDataset"),
    Alias("dataset", "Dataset_GaussianDenoising", "GaussianNoiseDataset", unread=("filename_tmpl",)),
    Alias("dataset", "Dataset_JPEGCAR", "JPEGDataset", unread=("filename_tmpl",)),
    Alias("dataset", "PairedImageDataset", "PairedDataset", stock=True),
    Alias(
        "dataset",
        "RealESRGANDataset",
        "DegradedDataset",
        stock=True,
        unread=("blur_kernel_size", "blur_kernel_size2"),
    ),
    Alias("dataset", "RealESRGANPairedDataset", "PairedDataset", stock=True),
    Alias("metric", "calculate_psnr", "psnr", stock=True),
    Alias("metric", "calculate_ssim", "ssim", stock=True),
)

# The ATD-U files give this key twice. It changes nothing in a run of our model, so the last may win.
REPEATABLE_KEYS = ("dataset_enlarge_ratio",)


@dataclass(frozen=True)
class Registered:
    """What BasicSR's registries hold besides our types. Without BasicSR, nothing is known of them."""

    others: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By kind, the names that belong to BasicSR, to a fork of it or to the user."""
    submodels: Collection[str] = ()
    """The user's subclasses of our model."""
    stock_models: Collection[str] = ()
    """The models that come with BasicSR."""

    def is_ours(self, kind: str, name: Any) -> bool:
        if kind == "model" and isinstance(name, str) and name in self.submodels:
            return True
        return name in OUR_TYPES.get(kind, ()) and name not in self.others.get(kind, ())

    def alias(self, kind: str, name: Any, *, our_model: bool = False) -> Alias | None:
        """The row of the table that applies to a type name. A fork's own `ATDModel` stays the fork's."""
        for alias in ALIASES:
            if (alias.kind, alias.theirs) == (kind, name) and self.is_ours(kind, alias.ours):
                return (
                    alias if (our_model if alias.stock else name not in self.others.get(kind, ())) else None
                )
        return None

    def claims(self, kind: str, name: Any) -> bool:
        return self.is_ours(kind, name) or self.alias(kind, name) is not None


class TypedBlock(NamedTuple):
    """A block that names an entry of one of BasicSR's registries under `key`."""

    kind: str
    location: tuple[str, ...]
    block: dict[str, Any]
    key: str = "type"

    @property
    def name(self) -> Any:
        return self.block.get(self.key)


def block_at(values: Any, *location: str) -> dict[str, Any]:
    """The mapping at `location`, or an empty one where the file has something else."""
    for key in location:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}


def blocks_under(values: Any, *location: str) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """The mappings directly under `location`, each with its own location."""
    for key, block in block_at(values, *location).items():
        if isinstance(block, dict):
            yield (*location, key), block


def typed_blocks(values: dict[str, Any]) -> list[TypedBlock]:
    return [
        TypedBlock("model", (), values, "model_type"),
        *(
            TypedBlock("arch", at, block)
            for at, block in blocks_under(values)
            if at[0].startswith("network_")
        ),
        *(TypedBlock("dataset", at, block) for at, block in blocks_under(values, "datasets")),
        *(TypedBlock("metric", at, block) for at, block in blocks_under(values, "val", "metrics")),
        *(
            TypedBlock("loss", at, block)
            for at, block in blocks_under(values, "train")
            if at[1].endswith("_opt")
        ),
        *(
            TypedBlock("loss", ("train", "losses", str(number)), block)
            for number, block in enumerate(as_list(block_at(values, "train").get("losses")))
            if isinstance(block, dict)
        ),
    ]


def translate(values: dict[str, Any], registered: Registered) -> None:
    """Replace the authors' type names by ours, in place."""
    our_model = registered.claims("model", values.get("model_type"))
    for typed in typed_blocks(values):
        if alias := registered.alias(typed.kind, typed.name, our_model=our_model):
            typed.block[typed.key] = alias.ours
            for key in alias.unread:
                typed.block.pop(key, None)
            if alias.theirs.startswith("RealESRGAN"):
                translate_training_set(values, typed.block, paired=alias.ours == "PairedDataset")
            if isinstance(values.get("val"), dict):
                values["val"] = {**alias.val, **values["val"]}
        if typed.kind == "dataset" and typed.block.get("dataroot_lq") in ("none", "None"):
            del typed.block["dataroot_lq"]
