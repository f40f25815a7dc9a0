import pytest
import torch
from torch import nn

from atdsr.checkpoints import load_weights
from atdsr.checkpoints.transfer import resize_bias_table
from atdsr.errors import AtdsrError
from tests.inference.small import same_weights, saved, small


@pytest.mark.parametrize(
    ("upsampler", "left"),
    [("pixelshuffle", "upsample.2"), ("pixelshuffledirect", "upsample.0")],
)
def test_x4_takes_all_but_the_head_from_x2(tmp_path, upsampler, left):
    source, target = small(upsampler=upsampler), small(upsampler=upsampler, upscale=4, seed=1)
    report = load_weights(target, saved(source, tmp_path / "x2.pth"), strict=False)
    assert [*report.missing, *report.mismatched] == [f"{left}.weight", f"{left}.bias"]
    assert f"{left}.weight" in str(report) and not report.exact
    for name, tensor in target.state_dict().items():
        assert name.startswith(left) or torch.equal(tensor, source.state_dict()[name])


@pytest.mark.parametrize(("kind", "window"), [("cvpr", 8), ("u_tpami", [8, 4, 4, 4])])
def test_a_larger_window_takes_everything_with_resized_tables(tmp_path, kind, window):
    source, target = small(kind), small(kind, window_size=window, seed=1)
    report = load_weights(target, saved(source, tmp_path / "net.pth"), strict=False)
    assert report.resized and not (report.missing or report.mismatched or report.unused)
    for name in report.resized:
        old, new = source.state_dict()[name], target.state_dict()[name]
        torch.testing.assert_close(new[len(new) // 2], old[len(old) // 2])


def test_a_resized_table_keeps_its_heads_and_axes_apart():
    rows, columns = torch.meshgrid(torch.arange(7.0), torch.arange(7.0), indexing="ij")
    resized = resize_bias_table(torch.stack([rows.flatten(), columns.flatten()], dim=1), 225).view(15, 15, 2)
    assert (resized[..., 0].diff(dim=0) > 0).all() and resized[..., 0].diff(dim=1).abs().max() < 1e-5
    torch.testing.assert_close(resized[..., 1], resized[..., 0].T)


@pytest.mark.parametrize("other", [{"upscale": 4}, {"window_size": 8}, {"norm": False}, {"dim_ffn_td": 2}])
def test_a_strict_load_refuses_any_difference_and_changes_nothing(tmp_path, other):
    target = small("cvpr", seed=1, **other)
    with pytest.raises(AtdsrError, match=r"net\.pth: holds ATD \(cvpr\) x2 and does not fit"):
        load_weights(target, saved(small("cvpr"), tmp_path / "net.pth"))
    assert same_weights(target, small("cvpr", seed=1, **other))


@pytest.mark.parametrize(("kind", "overrides"), [("akdt", {}), ("original", {"embed_dim": 12})])
def test_a_file_that_matches_nothing_is_refused_even_when_not_strict(tmp_path, kind, overrides):
    with pytest.raises(AtdsrError, match="nothing in common"):
        load_weights(small(), saved(small(kind, **overrides), tmp_path / "net.pth"), strict=False)


def test_a_setting_other_than_the_files_is_reported(tmp_path):
    report = load_weights(small("cvpr"), saved(small("cvpr", category_size=32), tmp_path / "net.pth"))
    assert "category_size is 256 here, but the file was saved with 32" in str(report)


def test_means_are_compared_by_their_effect(tmp_path):
    default, grey = saved(small(), tmp_path / "default.pth"), saved(small(mean=0.5), tmp_path / "grey.pth")
    assert load_weights(small(mean=0.5), default).other_settings == [
        "mean is [0.5, 0.5, 0.5] here, but the file was saved with [0.4488, 0.4371, 0.404]"
    ]
    assert load_weights(small(mean=[0.5] * 3), grey).other_settings == []
    assert load_weights(small(), default).other_settings == []


def test_any_module_loads_with_its_buffers(tmp_path):
    source, target = (nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)) for _ in range(2))
    source(torch.rand(2, 3, 8, 8))
    torch.save({"params": source.state_dict()}, tmp_path / "net.pth")
    assert load_weights(target, tmp_path / "net.pth").exact and same_weights(source, target)
