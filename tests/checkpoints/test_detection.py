import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import yaml

import atdsr
from atdsr import archs, networks
from atdsr.checkpoints.detection import detect
from atdsr.checkpoints.storage import Checkpoint
from atdsr.errors import AtdsrError
from atdsr.options.facts import facts_of
from tests.inference.small import SMALL, saved, small

VARIANTS = [
    *((name, {}) for name in archs.PRESETS),
    *(("atd_tiny", {"upscale": scale, "in_chans": 1}) for scale in (1, 3, 4)),
    *(("atd_tiny", {"upscale": scale, "upsampler": "pixelshuffle"}) for scale in (1, 2, 3, 4, 8)),
    ("atd_tiny", {"upscale": 4, "upsampler": "nearest+conv", "resi_connection": "3conv"}),
    ("atd_tiny", {"upscale": 1, "upsampler": "", "norm": False}),
    ("atd_tiny", {"qkv_bias": False, "patch_norm": False, "mlp_ratio": 1.5, "depths": [1, 11]}),
    ("atd_tiny", {"dictionary": "per_layer"}),
    ("atd_tiny", {"dictionary": "none", "num_tokens": 512, "reducted_dim": 20}),
    ("atd_light_cvpr", {"num_heads": [6] * 4}),
    ("atd_u_tiny", {"dictionary": "per_layer", "bias": False, "in_chans": 1}),
    ("atd_u_tiny", {"dictionary": "none", "num_tokens": [512] * 4, "reducted_dim": [16] * 4}),
    ("akdt_tiny", {"local_dilations": []}),
    ("akdt_tiny", {"global_dilations": []}),
    ("akdt_tiny", {"attention": "plain"}),
    ("akdt_tiny", {"ffn": "plain", "gate": False}),
    ("akdt_tiny", {"attention": "plain", "ffn": "plain", "inner_ratio": 0.25}),
    ("akdt_tiny", {"bias": True, "LayerNorm_type": "WithBias", "num_refinement_blocks": 0}),
    *(("akdt_tiny", {"inner_ratio": ratio}) for ratio in (0.125, 0.25, 1)),
]


def shapes_only(spec, **overrides):
    with torch.device("meta"):
        return Checkpoint(Path("x.pth"), atdsr.build(spec, **overrides).state_dict(), None, {})


@pytest.mark.parametrize(("preset", "overrides"), VARIANTS, ids=str)
def test_tensors_alone_give_the_configuration_back(preset, overrides):
    assert detect(shapes_only(preset, **overrides)).config == networks.resolve(preset, **overrides)


def test_every_conformance_case_loads_and_computes_its_outputs(shared):
    cases = sorted(shared.glob("conformance/*/network_g.yml"))
    assert len(cases) >= 12
    for case in cases:
        network_g = yaml.safe_load(case.read_text())
        hidden = {
            key: network_g[key] for key in ("category_size", "img_range", "threshold") if key in network_g
        }
        net = atdsr.load(case.with_name("weights.safetensors"), **hidden)
        pair = safetensors.torch.load_file(case.with_name("io.safetensors"))
        with torch.no_grad():
            torch.testing.assert_close(
                net(pair["input0"].float()), pair["output0"].float(), atol=1e-4, rtol=0
            )


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize(
    ("kind", "hidden"),
    [
        ("original", {"threshold": 0.3, "mean": 0.5, "img_range": 2.0, "mlp_ratio": 1.3}),
        ("cvpr", {"category_size": 24}),
        ("u_tpami", {"category_size": [32, 16, 16, 8]}),
        ("akdt", {"local_dilations": [1, 2], "global_dilations": [4, 6, 8]}),
    ],
)
def test_our_files_carry_what_no_tensor_reveals(tmp_path, suffix, kind, hidden):
    net = small(kind, **hidden)
    loaded = atdsr.load(saved(net, tmp_path / f"net{suffix}"))
    assert loaded.config == net.config and not loaded.training
    image = torch.rand(1, 3, 9, 11)
    assert torch.equal(loaded(image), net(image))


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_override_beats_metadata_beats_published_value(tmp_path, suffix):
    path, weights = tmp_path / f"trainner{suffix}", small("cvpr").state_dict()
    # As traiNNer-redux writes it: every argument, including some that mean nothing here.
    metadata = {"category_size": 64, "img_size": 64, "norm_layer": None, "embed_dim": 999}
    if suffix == ".pth":
        torch.save({"metadata": metadata, "params_ema": weights}, path)
    else:
        safetensors.torch.save_file(weights, path, {"metadata": json.dumps(metadata)})

    def setting(key, **overrides):
        facts = facts_of(str(path), None, overrides)
        return facts["network_g"][key], facts["sources"][key]

    assert setting("category_size", category_size=32) == (32, "override")
    assert setting("category_size") == (64, "metadata")
    assert setting("img_range") == (1.0, "published value")
    assert setting("embed_dim") == (8, "tensors")


def test_dilations_that_cannot_be_the_published_ones_are_not_guessed():
    checkpoint = shapes_only(SMALL["akdt"], local_dilations=[1, 2])
    with pytest.raises(AtdsrError, match=r"x\.pth: local_dilations"):
        detect(checkpoint)
    assert detect(checkpoint, local_dilations=[1, 4]).config.local_dilations == (1, 4)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"upscale": 4}, "tensors show that it is 2"),
        ({"mlp_ratio": 3}, "tensors show that it is 2"),
        ({"category_sise": 4}, "did you mean 'category_size'"),
        ({"category_size": "many"}, "category_size should be"),
    ],
)
def test_impossible_overrides_are_refused(overrides, message):
    with pytest.raises(AtdsrError, match=message):
        detect(shapes_only(SMALL["cvpr"]), **overrides)


@pytest.mark.parametrize("kind", ["cvpr", "akdt"])
def test_a_file_that_lacks_a_tensor_is_refused_by_name(tmp_path, kind):
    weights = small(kind).state_dict()
    for lost in [name for name in weights if name.endswith("weight")][::7]:
        torch.save({name: tensor for name, tensor in weights.items() if name != lost}, tmp_path / "part.pth")
        with pytest.raises(AtdsrError, match=r"part\.pth"):
            atdsr.load(tmp_path / "part.pth")


def test_another_network_is_refused(tmp_path):
    torch.save(torch.nn.Conv2d(3, 3, 3).state_dict(), tmp_path / "other.pth")
    with pytest.raises(AtdsrError, match=r"other\.pth: is not a checkpoint of ATD"):
        atdsr.load(tmp_path / "other.pth")


def test_loading_draws_no_random_numbers(tmp_path):
    path = saved(small(), tmp_path / "net.pth")
    before = torch.get_rng_state()
    atdsr.load(path)
    assert torch.equal(torch.get_rng_state(), before)
