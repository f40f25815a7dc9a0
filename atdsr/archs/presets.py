"""Named configurations, as `network_g` blocks."""

from typing import Any

_LIGHT = {
    "type": "ATD",
    "embed_dim": 48,
    "depths": [6] * 4,
    "num_heads": [4] * 4,
    "num_tokens": 64,
    "reducted_dim": 12,
    "convffn_kernel_size": 7,
    "mlp_ratio": 1,
    "upsampler": "pixelshuffledirect",
}

PRESETS: dict[str, dict[str, Any]] = {
    "atd": {"type": "ATD", "edition": "original"},
    "atd_light": _LIGHT | {"edition": "original"},
    "atd_u": {"type": "ATDUNet", "edition": "original"},
    "akdt": {"type": "AKDT"},
    "atd_cvpr": {
        "type": "ATD",
        "edition": "cvpr",
        "embed_dim": 210,
        "num_heads": [6] * 6,
        "num_tokens": 128,
        "category_size": 256,
    },
    "atd_light_cvpr": _LIGHT | {"edition": "cvpr", "reducted_dim": 8, "category_size": 128},
    "atd_tpami": {
        "type": "ATD",
        "edition": "tpami",
        "embed_dim": 216,
        "num_heads": [4] * 6,
        "reducted_dim": 16,
        "category_size": 256,
        "dim_ffn_td": 16,
    },
    "atd_light_tpami": _LIGHT
    | {"edition": "tpami", "num_heads": [3] * 4, "num_tokens": 128, "category_size": 128, "dim_ffn_td": 4},
    "atd_u_tpami": {
        "type": "ATDUNet",
        "edition": "tpami",
        "depths": [6, 8, 8, 6],
        "window_size": [16, 8, 8, 8],
        "num_tokens": [128] * 4,
        "reducted_dim": [6, 12, 24, 24],
        "category_size": [128] * 4,
        "dim_ffn_td": [6, 12, 12, 12],
        "bias": False,
        "mlp_ratio": 2.66,
    },
    "atd_tiny": {
        "type": "ATD",
        "embed_dim": 32,
        "depths": [2, 2],
        "num_heads": [2, 2],
        "window_size": 8,
        "num_tokens": 16,
        "reducted_dim": 8,
        "upsampler": "pixelshuffledirect",
    },
    "atd_u_tiny": {
        "type": "ATDUNet",
        "embed_dim": 16,
        "depths": [1, 2, 2, 2],
        "num_heads": [1, 1, 2, 4],
        "window_size": [4] * 4,
        "num_tokens": [16] * 4,
        "reducted_dim": [8] * 4,
    },
    "akdt_tiny": {
        "type": "AKDT",
        "dim": 16,
        "num_blocks": [1, 1, 1, 1],
        "num_refinement_blocks": 1,
        "heads": [1, 1, 2, 4],
        "ffn_expansion_factor": 2,
        "inner_ratio": 0.5,
    },
}
