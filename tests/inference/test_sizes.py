"""Sizes, chains and strength."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import atdsr
from atdsr.errors import AtdsrError
from atdsr.imaging.color import quantize, to_float
from atdsr.imaging.resize import resize
from atdsr.inference import chain, sizes
from tests.inference.small import saved, small
from tests.inference.test_pixels import directly, noise


@pytest.mark.parametrize(
    ("size", "shape", "passes"),
    [
        ({"scale": 1.5}, (15, 23), 1),
        ({"scale": 2.4}, (24, 36), 1),
        ({"scale": 3}, (30, 45), 2),
        ({"scale": 8}, (80, 120), 3),
        ({"scale": 0.01}, (1, 1), 1),
        ({"width": 49}, (33, 49), 2),
        ({"height": 7}, (7, 11), 1),
    ],
)
def test_the_size_is_exact_and_the_model_runs_as_often_as_needed(size, shape, passes):
    net, calls = small(), []
    net.register_forward_hook(lambda *_: calls.append(1))
    assert atdsr.restore(net, noise(10, 15, 4), **size).shape == (*shape, 4)
    assert len(calls) == passes


@pytest.mark.parametrize(
    ("factor", "scales"), [(0.5, "2"), (2.5, "2"), (3, "4"), (4, "4"), (8, "42"), (16, "44")]
)
def test_a_size_chooses_the_photo_models(factor, scales):
    assert sizes.photo_models(factor) == [f"photo-x{scale}" for scale in scales]


def test_a_chain_rounds_only_at_its_end():
    first, second, image = small("akdt"), small(), noise(9, 12, 3)
    expected = quantize(directly(second, directly(first, image).clip(0, 1)))
    np.testing.assert_array_equal(atdsr.restore([first, second], image), expected)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 330), st.integers(1, 150), st.floats(0.3, 4.9), st.sampled_from([0, 0.3, 1]))
def test_bands_give_the_whole_pictures_result(height, width, scale, strength):
    net, image = small(init="identity", disturbance=0), noise(height, width, 3, dtype=np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chain, "_BAND_BYTES", 0)
        result = atdsr.restore([net, net], image, scale=scale, strength=strength, tile=160)
    whole = directly(net, directly(net, image).clip(0, 1)).clip(0, 1)
    restored, plain = (resize(np.ascontiguousarray(x), *result.shape[:2], "lanczos") for x in (whole, image))
    np.testing.assert_allclose(result, (strength * restored + (1 - strength) * plain).clip(0, 1), atol=2e-4)


def test_no_strength_at_the_same_size_is_the_input():
    image = noise(9, 9, 3, dtype=np.uint16)
    np.testing.assert_array_equal(atdsr.restore(small("akdt"), image, strength=0), image)
    assert to_float(atdsr.restore(small("akdt"), image)).tolist() != to_float(image).tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale": 2, "width": 9}, "not scale and width"),
        ({"scale": float("nan")}, "positive"),
        ({"width": 0}, "positive"),
        ({"scale": 1e6}, "over the limit"),
        ({"strength": 1.5}, "from 0 to 1"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(AtdsrError, match=message):
        atdsr.restore(small(), noise(4, 4, 3), **settings)


def test_blending_interpolates_and_keeps_the_settings(tmp_path):
    first, second = small(img_range=16), small(img_range=16, seed=1)
    blended = atdsr.blend(saved(first, tmp_path / "a.pth"), second, 0.25)
    assert blended.config == first.config
    torch.testing.assert_close(blended.norm.weight, 0.75 * first.norm.weight + 0.25 * second.norm.weight)
    with pytest.raises(AtdsrError, match=r"img_range is 16.0 and 1.0"):
        atdsr.blend(first, small())
