"""The one table from the authors' option files to ours. Their keys keep their spelling."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MODEL = "RestorationModel"

OUR_TYPES = {
    "model": (MODEL,),
    "arch": ("ATD", "ATDUNet", "AKDT"),
    "dataset": ("PairedDataset", "BicubicDataset", "GaussianNoiseDataset", "JPEGDataset"),
    "metric": ("psnr", "ssim"),
}


class Alias(NamedTuple):
    kind: str
    theirs: str
    ours: str
    stock: bool = False
    """BasicSR has this type itself, so it is ours only in a run of our model."""


ALIASES = (
    Alias("model", "ATDModel", MODEL),
    Alias("model", "ATDUNetModel", MODEL),
    Alias("model", "ImageCleanModel", MODEL),
    Alias("dataset", "Dataset_PairedImage", "PairedDataset"),
    Alias("dataset", "Dataset_GaussianDenoising", "GaussianNoiseDataset"),
    Alias("dataset", "Dataset_JPEGCAR", "JPEGDataset"),
    Alias("dataset", "PairedImageDataset", "PairedDataset", stock=True),
    Alias("metric", "calculate_psnr", "psnr", stock=True),
    Alias("metric", "calculate_ssim", "ssim", stock=True),
)


@dataclass(frozen=True)
class Registered:
    """What BasicSR's registries hold besides our types. Without BasicSR, nothing is known of them."""

    others: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By kind, the names that belong to BasicSR, to a fork of it or to the user."""
    submodels: Collection[str] = ()
    """The user's subclasses of our model."""

    def is_ours(self, kind: str, name: Any) -> bool:
        if kind == "model" and isinstance(name, str) and name in self.submodels:
            return True
        return name in OUR_TYPES.get(kind, ()) and name not in self.others.get(kind, ())

    def translate(self, kind: str, name: Any, *, our_model: bool) -> Any:
        for alias in ALIASES:
            if (alias.kind, alias.theirs) == (kind, name) and self.is_ours(kind, alias.ours):
                applies = our_model if alias.stock else name not in self.others.get(kind, ())
                return alias.ours if applies else name
        return name


class TypedBlock(NamedTuple):
    """A block that names an entry of one of BasicSR's registries under `key`."""

    kind: str
    location: tuple[str, ...]
    block: dict[str, Any]
    key: str = "type"

    @property
    def name(self) -> Any:
        return self.block.get(self.key)


def blocks_under(values: Any, *location: str) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """The mappings directly under `location`, each with its own location."""
    for key in location:
        values = values.get(key) if isinstance(values, dict) else None
    if isinstance(values, dict):
        yield from (((*location, key), block) for key, block in values.items() if isinstance(block, dict))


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
    ]


def translate(values: dict[str, Any], registered: Registered) -> None:
    """Replace the authors' type names by ours, in place."""
    model = registered.translate("model", values.get("model_type"), our_model=False)
    our_model = registered.is_ours("model", model)
    for typed in typed_blocks(values):
        if typed.key in typed.block:
            typed.block[typed.key] = registered.translate(typed.kind, typed.name, our_model=our_model)
        if typed.kind == "dataset" and str(typed.block.get("dataroot_lq")).lower() == "none":
            typed.block.pop("dataroot_lq", None)
