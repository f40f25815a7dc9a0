"""Finding out by trial how another program's ATD normalised its input, which no tensor shows."""

import dataclasses
import math
from typing import Any

import torch

from atdsr import archs
from atdsr.imaging.color import to_channels, to_float
from atdsr.imaging.resize import shrink

# neosr's, the authors' real-world model's, and that of the networks before SwinIR.
_CANDIDATES: tuple[dict[str, Any], ...] = ({"mean": 0.5}, {"mean": 0.0}, {"img_range": 255.0})
_SIDE = 32
_CLEAR_GAIN_DB = 0.5
_LEAST_DB = 20  # below this the network is untrained, or for another task, and says nothing


def probe(net: archs.ATD, open_keys: set[str]) -> tuple[dict[str, Any], float]:
    """The settings that restore a test picture clearly better than its own, if any, and the gain."""
    candidates = [keys for keys in _CANDIDATES if keys.keys() <= open_keys]
    published = net.config
    if not candidates or published.in_chans not in (1, 3) or published.scale > 8:
        return {}, 0.0
    from skimage.data import astronaut

    side = _SIDE * published.scale
    clean = to_channels(astronaut()[96 : 96 + side, 160 : 160 + side], published.in_chans)
    lq, gt = (
        torch.from_numpy(to_float(x)).permute(2, 0, 1)[None] for x in (shrink(clean, published.scale), clean)
    )
    scores = []
    for keys in ({}, *candidates):
        net.config = dataclasses.replace(published, **keys)
        with torch.no_grad():
            error = (net(lq) - gt).square().mean().nan_to_num(1.0).item()
        scores.append(-10 * math.log10(max(error, 1e-6)))
    net.config = published
    best = max(scores[1:])
    is_clear = best > max(scores[0] + _CLEAR_GAIN_DB, _LEAST_DB)
    return (candidates[scores.index(best, 1) - 1], best - scores[0]) if is_clear else ({}, 0.0)
