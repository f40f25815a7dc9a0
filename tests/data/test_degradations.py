import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

from atdsr.data import DegradedDataset
from atdsr.errors import AtdsrError
from atdsr.imaging.color import to_float
from atdsr.imaging.degradations import STEPS, Steps, degrade, named_lists
from atdsr.imaging.files import write_image
from tests.imaging.samples import noise, photo

NAMES = sorted((STEPS.keys() | named_lists().keys()) - {"group", "one_of"})
steps_of = TypeAdapter(Steps).validate_python


def run(steps, clean, scale=1, seed=0):
    return degrade(clean, steps_of(steps), scale, np.random.default_rng(seed))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("shape", "scale"), [((36, 48, 3), 1), ((36, 48, 1), 3), ((4, 4, 3), 4)])
def test_every_step_works_at_any_scale_and_depends_on_the_seed_alone(name, shape, scale):
    clean = np.atleast_3d(noise(*shape))
    for seed in range(6):
        lq, gt = run(name, clean, scale, seed)
        assert lq.shape == (shape[0] // scale, shape[1] // scale, shape[2]) and np.isfinite(lq).all()
        np.testing.assert_array_equal(gt, to_float(clean))
        np.testing.assert_array_equal(lq, run(name, clean, scale, seed)[0])


@pytest.mark.parametrize("name", ["blur", "defocus", "motion_blur", "ringing", "sharpen", "resize", "soft"])
def test_filters_move_neither_the_picture_nor_its_level(name):
    spot = np.zeros((64, 64, 1), np.uint8)
    spot[24:40, 24:40] = 100
    for seed in range(5):
        lq = run(name, spot + 50, 2, seed)[0][..., 0] - 50 / 255
        centre = [(lq.sum(axis) * np.arange(32)).sum() / lq.sum() for axis in (0, 1)]
        assert centre == pytest.approx([15.5, 15.5], abs=0.26)
        assert lq.mean() == pytest.approx(spot.mean() / 255, rel=0.03)


def test_chances_repeats_and_levels_are_as_stated():
    grey, step = np.full((64, 64, 3), 128, np.uint8), {"type": "gaussian_noise", "sigma": 10, "grey_prob": 0}
    assert 255 * run([step | {"repeat": 4}], grey)[0].std() == pytest.approx(20, rel=0.03)
    assert np.mean(
        [run([step | {"prob": 0.3}], grey[:4, :4], seed=seed)[0].std() > 1e-3 for seed in range(400)]
    ) == (pytest.approx(0.3, abs=0.06))


def dataset(folder, **keys):
    return DegradedDataset(
        {"name": "x", "type": "DegradedDataset", "dataroot_gt": str(folder), "scale": 2, **keys}
    )


def test_a_validation_image_is_damaged_alike_whatever_else_the_set_holds(tmp_path):
    write_image(tmp_path / "b.png", photo(40, 40))
    alone = dataset(tmp_path, phase="val", degradations="real_esrgan")[0]["lq"]
    write_image(tmp_path / "a.png", photo(40, 40))
    first, second = (
        dataset(tmp_path, phase="val", degradations="real_esrgan")[index]["lq"] for index in (0, 1)
    )
    assert torch.equal(second, alone) and not torch.equal(first, alone)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("jepg", "did you mean 'jpeg'"),
        ([{"type": "blur", "sigmas": 1}], "did you mean 'sigma'"),
        ([{"type": "jpeg", "quality": [90, 30]}], "in that order"),
    ],
)
def test_mistakes_are_named(tmp_path, steps, message):
    with pytest.raises(AtdsrError, match=message):
        dataset(tmp_path, phase="val", degradations=steps)
