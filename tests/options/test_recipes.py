"""Every recipe loads, says what its paper says, and runs at a reduced size."""

import json
from pathlib import Path

import pytest
import torch

from atdsr import networks
from atdsr.checkpoints import save_checkpoint
from atdsr.data.options import as_list
from atdsr.inference.tiling import Tiling
from atdsr.options import load_options
from tests.options.runs import latest, run, write_images

ROOT = Path(__file__).parents[2]
TRAINING, TESTS = (sorted((ROOT / "options" / job).rglob("*.yml")) for job in ("train", "test"))

NARROW = {
    "ATD": {"embed_dim": 8, "depths": [2], "num_heads": [2], "num_tokens": 4},
    "ATDUNet": {"embed_dim": 4, "depths": [1] * 4, "num_heads": [1] * 4, "num_tokens": [4] * 4},
    "AKDT": {"dim": 8, "num_blocks": [1] * 4, "num_refinement_blocks": 0, "heads": [1] * 4},
}


def recipe(path, *, is_train=True):
    return load_options(ROOT / "options" / path, is_train=is_train, check_paths=False)


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def narrowed(network):
    changes = dict(NARROW[network["type"]])
    if network["type"] == "ATDUNet":
        changes["window_size"] = [max(window // 4, 2) for window in network["window_size"]]
    return changes


@pytest.fixture(scope="module")
def trained():
    """The options of the recipe that writes each checkpoint."""
    return {latest(options["name"]): options for options in map(recipe, TRAINING)}


def prepare(options, trained):
    """Put small images and narrow weights where the recipe says, and return the overrides that fit them."""
    for block in options["datasets"].values():
        for key, side in (("dataroot_gt", 24), ("dataroot_lq", 24 // options["scale"])):
            for root in as_list(block[key]):
                write_images(root, side, count=1)
    if path := options["path"]["pretrain_network_g"]:
        network = trained.get(path, options)["network_g"]
        net = networks.build(network, **narrowed(network))
        save_checkpoint(path, {"params_ema": net.state_dict()}, net.config.network_g())
    return [f"network_g:{key}={json.dumps(value)}" for key, value in narrowed(options["network_g"]).items()]


@pytest.mark.usefixtures("random_vgg")
@pytest.mark.parametrize("path", TRAINING, ids=name_of)
def test_training_recipe_runs(path, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = recipe(path)
    if options["datasets"]["train"]["iters"]:
        patches = ["iters=[1, 1]", "gt_sizes=[8, 16]", "mini_batch_sizes=[2, 1]"]
    else:
        patches = [f"gt_size={8 * options['scale']}", "batch_size_per_gpu=1"]
    loader = [f"datasets:train:{setting}" for setting in (*patches, "num_worker_per_gpu=0")]
    short = ["num_gpu=1", "train:total_iter=2", "logger:use_tb_logger=false"]
    run("train", path, *prepare(options, trained), *loader, *short)
    assert Path(latest(options["name"])).exists()


@pytest.mark.usefixtures("random_vgg")
@pytest.mark.parametrize("path", TESTS, ids=name_of)
def test_test_recipe_runs(path, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = recipe(path, is_train=False)
    run("test", path, *prepare(options, trained))
    results = Path("results", options["name"])
    assert len(list(results.rglob("*.csv"))) == len(options["datasets"])
    (log,) = results.glob("*.log")
    summary = log.read_text().partition("Testing ")[2]
    for block in options["datasets"].values():
        assert not block["paper"] or str(block["paper"]["psnr"]) in summary


@pytest.mark.parametrize("path", TESTS, ids=name_of)
def test_test_recipe_scores_a_megapixel_whole(path, monkeypatch):
    monkeypatch.setattr("atdsr.inference.budget.machine_bytes", lambda: 64 * 2**30)
    options = recipe(path, is_train=False)
    with torch.device("meta"):
        net = networks.build(options["network_g"])
    side = 1024 // options["scale"]
    rows, columns = Tiling.for_network(net, options["scale"], options["val"]["memory_gb"], None).plan(
        side, side
    )
    assert len(rows) == len(columns) == 1


def test_recipes_have_their_own_names_and_find_each_others_weights(trained):
    tests = [recipe(path, is_train=False) for path in TESTS]
    assert len(trained) == len(TRAINING)
    assert len({options["name"] for options in tests}) == len(tests)
    for options in [*trained.values(), *tests]:
        path = options["path"]["pretrain_network_g"] or ""
        if path.startswith("experiments/") and "pretrained_models" not in path:
            assert path.replace("net_g_best", "net_g_latest") in trained, options["name"]


@pytest.mark.parametrize(
    ("path", "batch", "input_side", "steps", "rate"),
    [
        ("atd/x2_stage1", 64, 64, 600_000, 2e-4),
        ("atd/x4_stage1", 64, 64, 300_000, 2e-4),
        ("atd/x4_stage2", 64, 96, 50_000, 1e-5),
        ("atd_light/x2", 128, 64, 600_000, 1e-3),
        ("atd_light/x3", 128, 64, 300_000, 2e-4),
        ("atd_u/denoise_grey_25_stage1", 8, 128, 2_000_000, 2e-4),
        ("atd_u/jpeg_colour_40_stage2", 8, 256, 160_000, 1e-5),
        ("atd_u/denoise_colour_50_stage3", 8, 512, 120_000, 1e-5),
        ("akdt/sidd", 8, 384, 300_000, 3e-4),
        ("ablations/atd_no_dictionary", 128, 64, 500_000, 1e-3),
    ],
)
def test_recipes_resolve_to_the_papers_settings(path, batch, input_side, steps, rate):
    options = recipe(f"train/{path}.yml")
    data, train = options["datasets"]["train"], options["train"]
    assert options["num_gpu"] * data["batch_size_per_gpu"] == batch
    assert data["gt_size"] == input_side * options["scale"]
    assert (train["total_iter"], train["optim_g"]["lr"]) == (steps, rate)
    assert sum((train["scheduler"] or {}).get("periods", [steps])) == steps
