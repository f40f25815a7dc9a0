import numpy as np
import pytest
import torch

import atdsr
from atdsr.errors import AtdsrError
from atdsr.imaging.color import quantize, to_float
from atdsr.inference.tiling import Tiling
from tests.inference.small import SMALL, saved, small


def noise(*shape, dtype=np.uint8):
    floats = np.random.default_rng(0).random(shape)
    return floats.astype(dtype) if np.issubdtype(dtype, np.floating) else quantize(floats, dtype)


def directly(net, image):
    with torch.no_grad():
        return net(torch.from_numpy(to_float(image)).permute(2, 0, 1)[None])[0].permute(1, 2, 0).numpy()


@pytest.fixture(scope="module")
def net():
    return small()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_result_is_the_networks_rounded_once(net, dtype):
    image = noise(9, 14, 3, dtype=dtype)
    np.testing.assert_array_equal(atdsr.restore(net, image), quantize(directly(net, image), dtype))


@pytest.mark.parametrize("in_chans", [1, 3])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float32, np.float64])
def test_the_same_kind_comes_out(in_chans, channels, dtype):
    net = small(in_chans=in_chans, upscale=3, init="identity", disturbance=0)
    levels = np.array([0.8, 0.5, 0.2, 0.6])[: channels[0]] if channels else 0.4
    flat = np.broadcast_to(levels, (7, 9, *channels))
    image = flat.astype(dtype) if np.issubdtype(dtype, np.floating) else quantize(flat, dtype)
    result = atdsr.restore(net, image)
    assert result.shape == (21, 27, *channels) and result.dtype == dtype and result.flags.c_contiguous
    np.testing.assert_allclose(to_float(result[10, 13][None]), to_float(image[3, 4][None]), atol=1e-3)


@pytest.mark.parametrize("kind", SMALL)
def test_any_size_from_one_pixel(kind):
    net = small(kind)
    for height, width in [(1, 1), (1, 19), (3, 2)]:
        result = atdsr.restore(net, noise(height, width, 4))
        assert result.shape == (height * net.config.scale, width * net.config.scale, 4)


def test_a_grey_model_restores_each_colour(net):
    grey, image = small(in_chans=1), noise(8, 9, 3)
    result = atdsr.restore(grey, image)
    for channel in range(3):
        np.testing.assert_array_equal(result[..., channel], atdsr.restore(grey, image[..., channel]))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_alpha_is_scaled_in_place_and_hidden_colours_stay(net, dtype):
    image, white = noise(12, 16, 4, dtype=dtype), np.iinfo(dtype).max
    image[:, :8, 3], image[:, 8:, 3] = 0, white
    result = atdsr.restore(net, image)
    assert (result[:, :15, 3] == 0).all() and (result[:, 17:, 3] == white).all()
    np.testing.assert_array_equal(atdsr.restore(small("akdt"), image)[..., 3], image[..., 3])
    np.testing.assert_array_equal(atdsr.restore(small("akdt"), image)[:, :8], image[:, :8])


def test_the_colours_under_transparency_leave_no_outline():
    disc = np.hypot(*np.indices((32, 32)) - 16) < 9
    result = atdsr.restore("sr-x4", np.dstack([disc * np.uint8(255)] * 4))
    assert result[result[..., 3] > 0][:, :3].min() >= 253


def test_stated_bits_are_restored_as_a_full_range_and_kept(net):
    deep = noise(9, 9, 3, dtype=np.uint16) >> 4
    expected = quantize(atdsr.restore(net, np.float32(deep / 4095)), np.uint16) / 65535 * 4095
    assert np.abs(atdsr.restore(net, deep, input_bits=12) - expected).max() < 0.55
    with pytest.raises(AtdsrError, match="more than 10 bits"):
        atdsr.restore(net, deep, input_bits=10)


def test_unclipped_noise_is_no_wrong_range(net):
    assert atdsr.restore(net, np.random.default_rng(0).normal(0, 50 / 255, (99, 99))).shape == (198, 198)


def test_a_budget_below_any_tile_takes_the_smallest(net):
    image = noise(70, 150, 3)
    np.testing.assert_array_equal(
        atdsr.restore(net, image, memory_gb=1e-6), atdsr.restore(net, image, memory_gb=1e-3)
    )


def test_a_budget_is_bounded_by_the_machine(net, monkeypatch):
    monkeypatch.setattr("atdsr.inference.budget.machine_bytes", lambda: 2**30)
    assert Tiling.for_network(net, 2, 24, None) == Tiling.for_network(net, 2, 0.6, None)


def test_views_and_read_only_arrays_work_and_are_not_changed(net):
    image = noise(8, 9, 3, dtype=np.uint16)
    image.flags.writeable = False
    np.testing.assert_array_equal(atdsr.restore(net, image[::-1]), atdsr.restore(net, image[::-1].copy()))
    np.testing.assert_array_equal(atdsr.restore(net, image.astype(">u2")), atdsr.restore(net, image))


def test_tiles_leave_no_seam_or_dark_edge():
    net, image = small(init="identity", disturbance=0), noise(150, 170, 4)
    difference = atdsr.restore(net, image, tile=64).astype(int) - atdsr.restore(net, image)
    assert np.abs(difference).max() <= 1


@pytest.mark.usefixtures("half_precision")
def test_bf16_is_close_but_is_not_the_default(net):
    image = noise(16, 16, 3, dtype=np.float32)
    assert 0 < np.abs(atdsr.restore(net, image, precision="bf16") - atdsr.restore(net, image)).mean() < 0.01


@pytest.mark.usefixtures("no_half_precision")
def test_a_cpu_without_bf16_says_so_and_uses_float32(net, caplog):
    image = noise(16, 16, 3, dtype=np.float32)
    assert np.array_equal(atdsr.restore(net, image, precision="bf16"), atdsr.restore(net, image))
    assert "no fast bfloat16" in caplog.text


def test_a_path_serves_as_the_network(net, tmp_path):
    image = noise(5, 6, 3)
    difference = atdsr.restore(saved(net, tmp_path / "net.pth"), image).astype(int) - atdsr.restore(
        net, image
    )
    assert np.abs(difference).max() <= 1  # the path may run on a GPU


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 8, 8), np.uint8), "channels last"),
        (np.zeros((0, 8, 3), np.uint8), "height x width"),
        (np.zeros((8, 8), np.int64), "not int64"),
        (np.full((8, 8), 200.0), "from 0 to 1"),
        (np.full((8, 8), np.nan), "from 0 to 1"),
        (noise(8, 8, dtype=np.float32) * 2 - 1, "from 0 to 1"),
        (np.linspace(-0.3, 1, 2500).reshape(50, 50), "from 0 to 1"),
        (torch.zeros(8, 8), "NumPy array"),
        ("photo.png", "`output` folder"),
    ],
)
def test_what_is_not_an_image_is_refused(net, image, message):
    with pytest.raises(AtdsrError, match=message):
        atdsr.restore(net, image)


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_non_finite_result_is_an_error(value):
    net = small()
    net.upsample[0].bias.data[0] = value
    with pytest.raises(AtdsrError, match="not finite"):
        atdsr.restore(net, noise(4, 4, 3))
