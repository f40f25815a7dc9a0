import pytest
import torch
import yaml
from safetensors.torch import load_file

from atdsr import networks
from tests.archs.networks import ALL, OWN_CASES, by_formula, wave

CASES = [
    "akdt_biasfree",
    "akdt_withbias_grey",
    "atd_cvpr_grey_x4",
    "atd_cvpr_light_x4",
    "atd_cvpr_nearest_3conv",
    "atd_cvpr_no_norm_x1",
    "atd_cvpr_x2",
    "atd_original_threshold",
    "atd_original_x2",
    "atd_tpami_x3",
    "atd_u_original",
    "atd_u_tpami",
]

# Name in published.yml: preset, overrides, parameters.
PUBLISHED = {
    "atd_light_x4": ("atd_light", {"upscale": 4}, 772_844),
    "atd_light_x2": ("atd_light", {"upscale": 2}, 757_256),
    "atd_x4": ("atd", {"upscale": 4}, 18_885_105),
    "atd_x2": ("atd", {"upscale": 2}, 18_737_393),
    "atd_u_grey": ("atd_u", {"in_chans": 1}, 23_442_633),
    "atd_light_cvpr_x4": ("atd_light_cvpr", {"upscale": 4}, 768_792),
    "atd_cvpr_x4": ("atd_cvpr", {"upscale": 4}, 20_260_929),
    "atd_light_tpami_x4": ("atd_light_tpami", {"upscale": 4}, 776_544),
    "atd_tpami_x4": ("atd_tpami", {"upscale": 4}, 21_989_919),
    "atd_u_tpami_colour": ("atd_u_tpami", {}, 24_905_120),
    "akdt": ("akdt", {}, 11_428_355),
}


def test_no_case_is_left_out(shared):
    assert sorted(path.name for path in (shared / "conformance").iterdir() if path.is_dir()) == CASES


WAYS = {
    "plain": (networks.build_plain, False),
    "inference": (networks.build, False),
    "training": (networks.build, True),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ALL)
def test_the_repositorys_own_cases(name, way):
    """scripts/make_conformance_cases.py wrote them."""
    build, gradients = WAYS[way]
    net = by_formula(build(ALL[name]))
    with torch.set_grad_enabled(gradients):
        output = net(wave((1, net.config.in_channels, 9, 11), 1) / 2 + 0.5)
    torch.testing.assert_close(output.float(), load_file(OWN_CASES)[name], atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", CASES)
def test_case_gives_the_expected_outputs(shared, case, way):
    build, gradients = WAYS[way]
    folder = shared / "conformance" / case
    net = build(yaml.safe_load((folder / "network_g.yml").read_text()))
    weights = load_file(folder / "weights.safetensors")
    for name in dict(net.named_buffers()).keys() - {"like_weights"}:
        assert torch.equal(net.get_buffer(name), weights[name])
    net.load_state_dict(weights, strict=True)
    pairs = load_file(folder / "io.safetensors")
    for number in range(len(pairs) // 2):
        with torch.set_grad_enabled(gradients):
            output = net(pairs[f"input{number}"].float())
        torch.testing.assert_close(output, pairs[f"output{number}"].float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", PUBLISHED)
def test_preset_has_the_published_size(name):
    preset, overrides, parameters = PUBLISHED[name]
    with torch.device("meta"):
        net = networks.build(preset, **overrides)
    assert sum(parameter.numel() for parameter in net.parameters()) == parameters


def test_presets_are_the_published_configurations(shared):
    published = yaml.safe_load((shared / "conformance" / "published.yml").read_text())
    assert published.keys() == PUBLISHED.keys()
    for name, (preset, overrides, parameters) in PUBLISHED.items():
        assert networks.resolve(preset, **overrides) == networks.resolve(published[name]["network_g"])
        assert parameters == published[name]["parameters"]
