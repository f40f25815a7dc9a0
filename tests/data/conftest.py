import pytest

from atdsr.imaging.resize import shrink
from tests.imaging.samples import noise, save


@pytest.fixture
def pairs(tmp_path):
    """Three x2 pairs in `gt` and `lq`, as the keys of a dataset's block."""
    for seed, name in enumerate("abc"):
        gt = noise(24 + 2 * seed, 32, seed=seed)
        save(tmp_path / f"gt/{name}.png", gt)
        save(tmp_path / f"lq/{name}.png", shrink(gt, 2))
    return {
        "dataroot_gt": str(tmp_path / "gt"),
        "dataroot_lq": str(tmp_path / "lq"),
        "scale": 2,
        "phase": "val",
    }
