"""What each network can be asked for. Keys keep the authors' spelling; defaults are the papers'."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

from atdsr.errors import AtdsrError

Edition = Literal["original", "cvpr", "tpami"]
Dictionary = Literal["adaptive", "per_layer", "none"]
LEVELS = 4


def setting(default: Any, doc: str, *, minimum: float = 1) -> Any:
    """A key with its line in the manual. `minimum` bounds its number, or each number of its list."""
    return field(default=default, metadata={"doc": doc, "minimum": minimum})


@dataclass(frozen=True, kw_only=True)
class Config:
    type: ClassVar[str]
    # Keys of the authors' files that change nothing, with the one value each may have (None: any).
    inert_keys: ClassVar[Mapping[str, Any]] = {}

    use_checkpoint: bool = setting(False, "Recompute each layer in the backward pass, to save memory.")
    init: Literal["default", "identity"] = setting(
        "default", "`identity` starts the network as plain interpolation, which shortens small runs."
    )

    margin: int = setting(
        0,
        "Outside training, mirror this many pixels around the image, so that its border is no edge.",
        minimum=0,
    )

    def __post_init__(self) -> None:
        for item in fields(self):
            value, minimum = getattr(self, item.name), item.metadata.get("minimum", -math.inf)
            numbers = [x for x in (value if isinstance(value, tuple) else [value]) if type(x) in (int, float)]
            self.require(
                all(minimum <= x < math.inf for x in numbers), item.name, f"must be at least {minimum:g}"
            )

    def _set(self, key: str, value: Any) -> None:
        object.__setattr__(self, key, value)

    def require(self, holds: bool, key: str, rule: str) -> None:
        if not holds:
            raise AtdsrError(f"{self.type}: {key} {rule}, but is {self.network_g().get(key)!r}")

    def network_g(self) -> dict[str, Any]:
        """The option block that builds this network again."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        plain = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
        return {"type": self.type} | {key: value for key, value in plain.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class BlockConfig:
    """One run of ATD layers that share a dictionary."""

    edition: Edition
    dictionary: Dictionary
    threshold: float
    dim: int
    depth: int
    heads: int
    window: int
    tokens: int
    similarity_dim: int
    category_size: int
    category_dim: int
    kernel_size: int
    hidden_dim: int
    qkv_bias: bool
    proj_bias: bool
    ffn_bias: bool
    use_checkpoint: bool


@dataclass(frozen=True, kw_only=True)
class _DictionaryConfig(Config):
    """What ATD and ATD-U have in common."""

    edition: Edition | None = setting(
        None, "If absent: `tpami` with `dim_ffn_td`, else `cvpr` with `category_size`, else `original`."
    )
    dictionary: Dictionary = setting(
        "adaptive", "Ablations of `original`: `per_layer` has no refinement, `none` has no dictionary."
    )
    threshold: float = setting(
        0.0, "Similarity below which a pixel does not refine a token (`original`).", minimum=-1
    )
    in_chans: int = setting(3, "Channels of the image.")
    convffn_kernel_size: int = setting(5, "Size of the FFN's depthwise kernel.")
    mlp_ratio: float = setting(2.0, "The FFN's hidden width over the layer's.", minimum=0)

    @property
    def in_channels(self) -> int:
        return self.in_chans

    @property
    def out_channels(self) -> int:
        return self.in_chans

    def _settle_edition(self, category_size: object, dim_ffn_td: object) -> None:
        if self.edition is None:
            self._set("edition", "tpami" if dim_ffn_td else "cvpr" if category_size else "original")
        original, where = self.edition == "original", f"in edition {self.edition}"
        for key, wanted in (("category_size", not original), ("dim_ffn_td", self.edition == "tpami")):
            given = getattr(self, key) is not None
            self.require(given == wanted, key, f"{'is needed' if wanted else 'has no meaning'} {where}")
        self.require(original or self.dictionary == "adaptive", "dictionary", f"has no ablations {where}")
        self.require(original or self.threshold == 0, "threshold", f"has no meaning {where}")
        self.require(self.threshold <= 1, "threshold", "is a cosine and must be at most 1")

    def _block(self, *, dim: int, heads: int, window: int, **rest: Any) -> BlockConfig:
        assert self.edition is not None
        self.require(dim % heads == 0, "num_heads", f"must divide the width {dim}")
        self.require(window % 2 == 0, "window_size", "must be even")
        self.require(self.convffn_kernel_size % 2 == 1, "convffn_kernel_size", "must be odd")
        self.require(dim * self.mlp_ratio >= 1, "mlp_ratio", "must leave the FFN a channel")
        return BlockConfig(
            edition=self.edition,
            dictionary=self.dictionary,
            threshold=self.threshold,
            dim=dim,
            heads=heads,
            window=window,
            kernel_size=self.convffn_kernel_size,
            hidden_dim=int(dim * self.mlp_ratio),
            use_checkpoint=self.use_checkpoint,
            **rest,
        )


@dataclass(frozen=True, kw_only=True)
class ATDConfig(_DictionaryConfig):
    type: ClassVar[str] = "ATD"
    inert_keys: ClassVar[Mapping[str, Any]] = {"img_size": None, "patch_size": 1, "ape": False}

    upscale: int = setting(2, "Output size over input size.")
    embed_dim: int = setting(200, "Width of every layer.")
    depths: tuple[int, ...] = setting((6,) * 6, "Layers in each block.")
    num_heads: tuple[int, ...] = setting((5,) * 6, "Attention heads in each block.")
    window_size: int = setting(16, "Side of an attention window.")
    num_tokens: int = setting(512, "Tokens in a dictionary.")
    reducted_dim: int = setting(20, "Width in which pixels and tokens are compared.")
    category_size: int | None = setting(None, "Pixels in a group of category attention (`cvpr`, `tpami`).")
    dim_ffn_td: int | None = setting(None, "Channels that a pixel's token adds to the FFN (`tpami`).")
    qkv_bias: bool = setting(True, "Biases in the attention's input projections.")
    patch_norm: bool = setting(True, "Normalise the features before the first block.")
    resi_connection: Literal["1conv", "3conv"] = setting("1conv", "Convolutions that close a block.")
    upsampler: Literal["pixelshuffle", "pixelshuffledirect", "nearest+conv", ""] = setting(
        "pixelshuffle", "The head; empty for a network that keeps the size."
    )
    norm: bool = setting(True, "Subtract `mean` from the input and multiply by `img_range`.")
    mean: float | tuple[float, ...] | None = setting(
        None, "If absent: DIV2K's for three channels, else 0. neosr trains with 0.5.", minimum=0
    )
    img_range: float = setting(1.0, "Factor on the input.", minimum=1e-6)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle_edition(self.category_size, self.dim_ffn_td)
        self.require(len(self.depths) > 0, "depths", "must name a block")
        self.require(len(self.num_heads) == len(self.depths), "num_heads", "must be as long as depths")
        self.require(len(self.channel_means) == self.in_chans, "mean", "must have a number for each channel")
        self.require(self.resi_connection == "1conv" or self.embed_dim >= 4, "embed_dim", "must be 4 or more")
        possible = {
            "": self.upscale == 1,
            "nearest+conv": self.upscale == 4,
            "pixelshuffle": self.upscale == 3 or self.upscale.bit_count() == 1,
            "pixelshuffledirect": True,
        }
        self.require(possible[self.upsampler], "upscale", f"must suit upsampler {self.upsampler!r}")
        if self.init == "identity":
            direct = self.upsampler in ("pixelshuffledirect", "") and self.embed_dim >= self.in_chans
            self.require(direct, "init", "can be 'identity' only with upsampler 'pixelshuffledirect' or ''")
        self.blocks()

    @property
    def scale(self) -> int:
        return self.upscale

    @property
    def size_multiple(self) -> int:
        return self.window_size

    @property
    def channel_means(self) -> tuple[float, ...]:
        if self.mean is None and self.in_chans == 3:
            return (0.4488, 0.4371, 0.4040)
        return self.mean if isinstance(self.mean, tuple) else (self.mean or 0.0,) * self.in_chans

    def blocks(self) -> list[BlockConfig]:
        return [
            self._block(
                dim=self.embed_dim,
                depth=depth,
                heads=heads,
                window=self.window_size,
                tokens=self.num_tokens,
                similarity_dim=self.reducted_dim,
                category_size=self.category_size or 0,
                category_dim=self.dim_ffn_td or 0,
                qkv_bias=self.qkv_bias,
                proj_bias=True,
                ffn_bias=True,
            )
            for depth, heads in zip(self.depths, self.num_heads, strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class ATDUNetConfig(_DictionaryConfig):
    type: ClassVar[str] = "ATDUNet"
    inert_keys: ClassVar[Mapping[str, Any]] = {"img_size": None, "upscale": 1, "img_range": 1.0}
    scale: ClassVar[int] = 1

    embed_dim: int = setting(48, "Width of the top level; each level doubles it.")
    depths: tuple[int, ...] = setting((4, 6, 6, 8), "Layers at each of the four levels.")
    num_heads: tuple[int, ...] = setting((1, 2, 4, 8), "Attention heads at each level.")
    window_size: tuple[int, ...] = setting((16,) * LEVELS, "Side of an attention window at each level.")
    num_tokens: tuple[int, ...] = setting((512,) * LEVELS, "Tokens in a dictionary at each level.")
    reducted_dim: tuple[int, ...] = setting((16,) * LEVELS, "Width of the comparison at each level.")
    category_size: tuple[int, ...] | None = setting(None, "As in `ATD`, at each level (`tpami`).")
    dim_ffn_td: tuple[int, ...] | None = setting(None, "As in `ATD`, at each level (`tpami`).")
    bias: bool = setting(True, "Biases in the attention, the reductions and the outer convolutions.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.edition != "cvpr", "edition", "must be original or tpami")
        if self.edition is None and self.category_size:
            self._set("edition", "tpami")
        self._settle_edition(self.category_size, self.dim_ffn_td)
        for key, value in self.network_g().items():
            self.require(not isinstance(value, list) or len(value) == LEVELS, key, "must name four levels")
        self.require(self.embed_dim % 2 == 0, "embed_dim", "must be even")
        for level in range(LEVELS):
            self.block(level)

    @property
    def size_multiple(self) -> int:
        return math.lcm(*(window << level for level, window in enumerate(self.window_size)))

    def block(self, level: int, *, width_factor: int = 1, head_factor: int = 1) -> BlockConfig:
        return self._block(
            dim=(self.embed_dim << level) * width_factor,
            depth=self.depths[level],
            heads=self.num_heads[level] * head_factor,
            window=self.window_size[level],
            tokens=self.num_tokens[level],
            similarity_dim=self.reducted_dim[level],
            category_size=self.category_size[level] if self.category_size else 0,
            category_dim=self.dim_ffn_td[level] if self.dim_ffn_td else 0,
            qkv_bias=self.bias,
            proj_bias=self.bias,
            ffn_bias=False,
        )


@dataclass(frozen=True, kw_only=True)
class AKDTConfig(Config):
    type: ClassVar[str] = "AKDT"
    inert_keys: ClassVar[Mapping[str, Any]] = {"img_size": None, "dual_pixel_task": False}
    scale: ClassVar[int] = 1
    size_multiple: ClassVar[int] = 8

    inp_channels: int = setting(3, "Channels of the input.")
    out_channels: int = setting(3, "Channels of the output; the same as the input's.")
    dim: int = setting(34, "Width of the top level; each level doubles it.")
    num_blocks: tuple[int, ...] = setting((1, 2, 2, 4), "Blocks at each of the four levels.")
    num_refinement_blocks: int = setting(3, "Blocks after the decoder.", minimum=0)
    heads: tuple[int, ...] = setting((1, 2, 4, 8), "Attention heads at each level.")
    ffn_expansion_factor: float = setting(2.66, "The FFN's gated width over the block's.", minimum=0)
    bias: bool = setting(False, "Biases in the projections, the reductions and the last convolution.")
    LayerNorm_type: Literal["BiasFree", "WithBias"] = setting("BiasFree", "`BiasFree` keeps the mean.")
    local_dilations: tuple[int, ...] = setting((1, 2, 3), "Rates of the local path; `[]` leaves it out.")
    global_dilations: tuple[int, ...] = setting((5, 7, 9), "Rates of the global path; `[]` leaves it out.")
    inner_ratio: float = setting(0.25, "A path's width over the block's.", minimum=0)
    attention: Literal["noise_guided", "plain"] = setting("noise_guided", "`plain` has no noise estimator.")
    ffn: Literal["noise_guided", "plain"] = setting("noise_guided", "`plain` has no noise estimator.")
    gate: bool = setting(True, "Multiply one half of the FFN by the GELU of the other.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("num_blocks", "heads"):
            self.require(len(getattr(self, key)) == LEVELS, key, "must name four levels")
        self.require(self.out_channels == self.inp_channels, "out_channels", "must equal inp_channels")
        self.require(self.dim % 2 == 0, "dim", "must be even")
        divide = all((self.dim << level) % heads == 0 for level, heads in enumerate(self.heads))
        self.require(divide, "heads", "must divide each level's width")
        for key in ("inner_ratio", "ffn_expansion_factor"):
            self.require(self.dim * getattr(self, key) >= 1, key, f"must leave a channel at dim {self.dim}")
        has_path = bool(self.local_dilations or self.global_dilations)
        self.require(has_path, "local_dilations", "must name a rate when global_dilations is empty")

    @property
    def in_channels(self) -> int:
        return self.inp_channels


NetworkConfig = ATDConfig | ATDUNetConfig | AKDTConfig
