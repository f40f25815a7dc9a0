from pathlib import Path

import numpy as np
import pytest

from atdsr.imaging.files import write_image
from tests.imaging.samples import photo

ODD = "=b <img src=x onerror=alert(1)> #%|_&"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """`far` is off by 4, 8 and 16 levels in one square of each image, and `near` by 2."""
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["a", ODD, "sub/c"]):
        truth = photo(96, 128, number) // 2
        write_image(Path("gt", f"{name}.png"), truth)
        for model, error in (("far", 4 << number), ("near", 2)):
            result = truth.copy()
            result[40:72, 80:112] += np.uint8(error)
            write_image(Path(model, f"{name}.png"), result)
