import logging

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from atdsr.errors import AtdsrError
from atdsr.inference.tiling import Tiling, run_network


def local_network(scale):
    """Sees two pixels each way, so tiles must reproduce it exactly, zero-padded borders included."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3, padding=1), nn.GELU(), nn.Conv2d(4, 3 * scale**2, 3, padding=1)
    return nn.Sequential(*layers, nn.PixelShuffle(scale))


class Scripted(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.sizes = function, []

    def forward(self, x):
        self.sizes.append(tuple(x.shape[-2:]))
        return self.function(x)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 260), st.integers(1, 260), st.integers(64, 150), st.integers(1, 3))
def test_tiles_reproduce_a_local_network(height, width, tile, scale):
    net = local_network(scale)
    image = torch.rand(1, 3, height, width)
    result, tiled = run_network(net, image, scale=scale, tile=tile)
    torch.testing.assert_close(result, net(image).detach())
    assert tiled or height * width <= tile**2


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 9000),
    st.integers(1, 9000),
    st.integers(256**2, 1500**2),
    st.sampled_from([(8, 1), (8, 8), (16, 16), (32, 128), (56, 1), (8, 12)]),
)
def test_no_padded_tile_exceeds_the_budget(height, width, max_pixels, grid_and_padding):
    grid, padding = grid_and_padding
    area = 1
    for spans in Tiling(max_pixels, grid, padding).plan(height, width):
        area *= max(-(-(span.stop - span.start) // padding) * padding for span in spans)
        assert all(span.start % grid == 0 for span in spans)
    assert area <= max_pixels


def test_tiles_that_disagree_fade_into_each_other():
    levels = iter([0.0, 1.0] * 50)
    net = Scripted(lambda x: torch.full_like(x, next(levels)))
    result, _ = run_network(net, torch.zeros(1, 1, 200, 230), scale=1, tile=96)
    assert result.min() == 0 and result.max() == 1
    assert max(result.diff(dim=dim).abs().max() for dim in (-1, -2)) <= 1 / 16 + 1e-6


def test_an_image_that_fits_runs_whole_in_eval_mode():
    net = nn.Sequential(local_network(2), nn.Dropout(0.5))
    image = torch.rand(2, 3, 40, 30)
    result, tiled = run_network(net, image, scale=2)
    assert not tiled and not result.requires_grad and net[1].training
    torch.testing.assert_close(result, net.eval()(image).detach())


def test_the_budget_decides_when_to_tile():
    image = torch.rand(1, 3, 150, 150)
    assert run_network(local_network(1), image, scale=1, memory_gb=0.001)[1]


def test_tiles_keep_the_multiple_that_a_network_needs():
    net = Scripted(lambda x: x)
    run_network(net, torch.rand(1, 1, 7 * 41, 7 * 53), scale=1, tile=170, multiple=7)
    assert len(net.sizes) > 1 and all(side % 7 == 0 for size in net.sizes for side in size)


def test_self_ensemble_commutes_with_flips_and_turns():
    net, image = local_network(2), torch.rand(1, 3, 9, 14)
    result, _ = run_network(net, image, scale=2, self_ensemble=True)
    for change in (lambda x: x.flip(-1), lambda x: x.rot90(1, (-2, -1))):
        torch.testing.assert_close(
            run_network(net, change(image), scale=2, self_ensemble=True)[0], change(result)
        )
    torch.testing.assert_close(run_network(nn.Identity(), image, scale=1, self_ensemble=True)[0], image)


def limited_to(pixels):
    def function(x):
        if x[0, 0].numel() > pixels:
            raise torch.OutOfMemoryError
        return 2 * x

    return Scripted(function)


def test_running_out_of_memory_retries_smaller_and_says_so(caplog):
    image = torch.rand(1, 1, 300, 260)
    with caplog.at_level(logging.WARNING):
        result, tiled = run_network(limited_to(100 * 100), image, scale=1)
    assert tiled and "Out of GPU memory" in caplog.text
    torch.testing.assert_close(result, 2 * image)


def test_running_out_of_memory_at_every_size_ends_with_a_message():
    with pytest.raises(AtdsrError, match="smallest tile"):
        run_network(limited_to(0), torch.rand(1, 1, 300, 260), scale=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"scale": 3}, "not the scale 3"), ({"tile": 8}, "at least 64"), ({"memory_gb": 0}, "positive")],
)
def test_impossible_arguments_are_refused(arguments, message):
    with pytest.raises(AtdsrError, match=message):
        run_network(local_network(2), torch.rand(1, 3, 8, 8), **{"scale": 2, **arguments})
