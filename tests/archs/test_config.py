import pytest

from atdsr import archs, networks
from atdsr.errors import AtdsrError


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("atd", {"embed_dims": 8}, "unknown key 'embed_dims'; did you mean 'embed_dim'"),
        ("atd_lite", {}, "did you mean 'atd_light'"),
        ("atd", {"type": "AKDT"}, "preset 'atd' is of type ATD"),
        ("atd", {"embed_dim": "48"}, "embed_dim should be an integer"),
        ("atd", {"embed_dim": True}, "embed_dim should be an integer"),
        ("atd", {"embed_dim": 48}, "num_heads must divide"),
        ("atd", {"depths": [6, 0]}, "depths must be at least 1"),
        ("atd", {"depths": [6]}, "num_heads must be as long"),
        ("atd", {"window_size": 7}, "window_size must be even"),
        ("atd", {"convffn_kernel_size": 4}, "convffn_kernel_size must be odd"),
        ("atd", {"mlp_ratio": float("nan")}, "mlp_ratio must be at least 0"),
        ("atd", {"upscale": 5}, "upscale must suit"),
        ("atd", {"upsampler": ""}, "upscale must suit"),
        ("atd", {"upsampler": "bicubic"}, "upsampler should be 'pixelshuffle',"),
        ("atd", {"threshold": 2}, "threshold is a cosine"),
        ("atd", {"ape": True}, "ape can only be False"),
        ("atd", {"mean": [0.5, 0.5]}, "mean must have a number for each channel"),
        ("atd", {"category_size": 64}, "category_size has no meaning"),
        ("atd", {"edition": "tpami"}, "category_size is needed"),
        ("atd", {"init": "identity"}, "init can be 'identity' only"),
        ("atd_cvpr", {"dictionary": "none"}, "dictionary has no ablations"),
        ("atd_cvpr", {"threshold": 0.5}, "threshold has no meaning"),
        ("atd_u", {"edition": "cvpr"}, "edition must be original or tpami"),
        ("atd_u", {"window_size": 8}, "window_size should be a list"),
        ("atd_u", {"depths": [1, 1, 1]}, "depths must name four levels"),
        ("atd_u", {"upscale": 2}, "upscale can only be 1"),
        ("akdt", {"dual_pixel_task": True}, "dual_pixel_task can only be False"),
        ("akdt", {"local_dilations": [], "global_dilations": []}, "local_dilations must name a rate"),
        ("akdt", {"inner_ratio": 0.01}, "inner_ratio must leave a channel"),
        ("akdt", {"heads": [3, 2, 4, 8]}, "heads must divide"),
        ("akdt", {"out_channels": 1}, "out_channels must equal"),
    ],
)
def test_impossible_arguments_are_refused_by_name(preset, overrides, message):
    with pytest.raises(AtdsrError, match=message):
        networks.build(preset, **overrides)


@pytest.mark.parametrize(
    ("keys", "edition"),
    [({}, "original"), ({"category_size": 8}, "cvpr"), ({"category_size": 8, "dim_ffn_td": 2}, "tpami")],
)
def test_edition_follows_from_the_keys(keys, edition):
    assert networks.resolve({"type": "ATD"} | keys).edition == edition


@pytest.mark.parametrize("preset", archs.PRESETS)
def test_network_g_gives_the_same_configuration(preset):
    config = networks.resolve(preset)
    assert networks.resolve(config.network_g()) == config


def test_a_class_takes_a_preset_with_overrides():
    assert networks.ATD(preset="atd_tiny", upscale=3).config == networks.resolve("atd_tiny", upscale=3)
