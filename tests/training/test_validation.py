import csv
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from basicsr.metrics import calculate_psnr, calculate_ssim
from basicsr.models import build_model
from basicsr.utils import tensor2img

from atdsr import networks
from atdsr.checkpoints import write_torch_file
from atdsr.data import BicubicDataset, JPEGDataset
from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_image, write_image
from tests.training.runs import ATD, OPTIONS, Run, assert_same, make_images

WEIGHTS = {"path.pretrain_network_g": "weights.pth"}
LUMA = {"crop_border": 2, "test_y_channel": True}


@pytest.fixture
def net():
    torch.manual_seed(0)
    net = networks.build(ATD).eval().requires_grad_(False)
    write_torch_file("weights.pth", {"params": net.state_dict()})
    return net


def rows(path="results/run/held.csv"):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def column(name, path="results/run/held.csv"):
    return pytest.approx([float(row[name]) for row in rows(path)], abs=1e-4)


def outputs(net):
    dataset = BicubicDataset({"dataroot_gt": "val", "phase": "val", "scale": 2})
    return [(net(dataset[index]["lq"][None])[0], dataset[index]["gt"]) for index in range(len(dataset))]


def test_a_test_gives_basicsrs_scores_and_writes_its_reports(net):
    metrics = {"val.metrics.ssim": {"type": "calculate_ssim", "crop_border": 0}}
    Run("run", WEIGHTS | metrics | {"val.save_img": True, "datasets.val.paper": {"psnr": 38.5}}).test()
    images = [(tensor2img(output), tensor2img(gt)) for output, gt in outputs(net)]
    assert [calculate_psnr(*pair, **LUMA) for pair in images] == column("psnr")
    assert [calculate_ssim(*pair, 0) for pair in images] == column("ssim")
    assert float(rows()[0]["input_psnr"]) > 35  # bicubic, on smooth waves
    assert np.array_equal(
        read_image("results/run/visualization/held/1_run.png").pixels, images[1][0][..., ::-1]
    )
    assert Path("results/run/held.png").exists()
    log = next(Path("results/run").glob("*.log")).read_text()
    for text in (Path("results/run/summary.md").read_text(), log):
        assert all(part in text for part in ("luma, 8-bit, border 2", "RGB, 8-bit, no border", "38.5"))


def test_use_image_false_scores_unrounded_floats(net):
    Run("run", WEIGHTS | {"val.use_image": False, "val.metrics.psnr": {"type": "psnr"}}).test()
    assert [-10 * math.log10((output - gt).square().mean()) for output, gt in outputs(net)] == column("psnr")
    assert "unrounded" in rows()[0]["psnr_convention"]


def test_rgb2bgr_false_hands_the_metrics_rgb_and_says_so(net):
    Run("run", WEIGHTS | {"val.rgb2bgr": False}).test()
    images = [[tensor2img(image, rgb2bgr=False) for image in pair] for pair in outputs(net)]
    assert [calculate_psnr(*pair, **LUMA) for pair in images] == column("psnr")
    assert "swapped" in rows()[0]["psnr_convention"]


def test_window_size_pads_by_reflection_and_crops(net):
    Run("run", WEIGHTS | {"val.window_size": 8}).test()

    def padded(lq):
        return net(torch.nn.functional.pad(lq, (0, 2, 0, 4), "reflect"))[..., :24, :28]

    assert [calculate_psnr(*map(tensor2img, pair), **LUMA) for pair in outputs(padded)] == column("psnr")


def test_grey_images_are_scored_as_grey():
    grey = {**ATD, "in_chans": 1, "upscale": 1, "upsampler": ""}
    net = networks.build(grey).requires_grad_(False)
    write_torch_file("weights.pth", net.state_dict())
    block = {"name": "held", "type": "JPEGDataset", "dataroot_gt": "val", "in_ch": 1, "quality_factor": 30}
    Run("run", WEIGHTS | {"network_g": grey, "scale": 1, "datasets.val": block, "val.save_img": True}).test()
    dataset = JPEGDataset({**block, "phase": "val"})
    pairs = [(tensor2img(net(dataset[n]["lq"][None])), tensor2img(dataset[n]["gt"])) for n in range(3)]
    assert [calculate_psnr(*pair, **LUMA) for pair in pairs] == column("psnr")
    assert rows()[0]["psnr_convention"].startswith("grey")


def test_a_normalised_dataset_is_scored_on_its_pictures(net):
    Run("plain", WEIGHTS).test()
    Run("run", WEIGHTS | {"datasets.val.mean": [0.5] * 3, "datasets.val.std": [0.5] * 3}).test()
    assert [float(row["input_psnr"]) for row in rows()] == column("input_psnr", "results/plain/held.csv")


def test_a_tiled_score_is_marked(net):
    write_image("val/large.png", np.tile(read_image("val/0.png").pixels, (8, 8, 1)))
    Run("run", WEIGHTS | {"val.memory_gb": 1e-6}).test()
    assert [row["tiled"] for row in rows()] == ["0", "0", "0", "1"]
    assert "1 of 4 images were restored in tiles" in next(Path("results/run").glob("*.log")).read_text()


def test_images_of_one_name_in_two_folders_are_both_saved(net):
    make_images("val/more", 1, seed=20)
    Run("run", WEIGHTS | {"val.save_img": True, "val.suffix": "x"}).test()
    assert len(list(Path("results/run/visualization/held").rglob("0_x.png"))) == 2


@pytest.mark.parametrize("key", ["params_ema", "params", None])
def test_a_test_takes_any_layout_and_logs_which(key, net):
    Run("plain", WEIGHTS).test()
    others = {"params": networks.build(ATD).state_dict()}
    write_torch_file("weights.pth", {**others, key: net.state_dict()} if key else net.state_dict())
    Run("run", WEIGHTS).test()
    assert rows() == rows("results/plain/held.csv")
    assert f"[{key or 'bare weights'}]" in next(Path("results/run").glob("*.log")).read_text()


def test_a_test_scores_what_validation_scored():
    run = Run("run").train()
    Run("run", {"path.pretrain_network_g": str(run.root / "models/net_g_latest.pth")}).test()
    assert [row["psnr"] for row in rows()] == [
        row["psnr"] for row in rows(run.root / "validation/held_8.csv")
    ]


def test_the_model_refuses_a_test_without_weights():
    with pytest.raises(AtdsrError, match="a test needs weights"):
        build_model({**OPTIONS, "is_train": False, "dist": False, "path": {}})


def test_a_test_refuses_weights_that_leave_a_layer_untrained(net):
    lenient = WEIGHTS | {"path.strict_load_g": False}
    with pytest.raises(AtdsrError, match=r"leaves 2 of the network's tensors untrained, such as upsample"):
        Run("run", lenient | {"scale": 4, "network_g.upscale": 4}).test()
    Run("run", lenient | {"network_g.window_size": 8}).test()  # the bias tables are resized
    assert len(rows()) == 3


def test_a_network_that_gives_nan_gets_no_score(net):
    net.conv_first.bias.fill_(math.nan)
    write_torch_file("weights.pth", net.state_dict())
    with pytest.raises(AtdsrError, match="not finite"):
        Run("run", WEIGHTS).test()


def test_a_nan_validation_is_never_the_best(before_step):
    before_step(lambda model, step: step == 5 and model.net_g_ema.conv_first.bias.fill_(math.nan))
    run = Run("run").train()
    assert "psnr: nan" in run.log()
    assert_same(run.weights("best"), run.weights(4))


def test_a_border_that_leaves_nothing_names_the_image(net):
    with pytest.raises(AtdsrError, match=r"held, image 0: .*crop_border 40"):
        Run("run", WEIGHTS | {"val.metrics.psnr.crop_border": 40}).test()


@pytest.mark.parametrize(("total", "validated"), [(8, [4, 8]), (9, [4, 8, 9])])
def test_the_last_step_is_validated_once_under_its_own_number(total, validated):
    run = Run("run", {"train.total_iter": total, "val.save_img": True}).train()
    lines = [line for line in run.log().splitlines() if "Validation held" in line]
    assert [int(line.split()[-1]) for line in lines] == validated
    assert sorted(path.name for path in run.root.glob("visualization/0/*")) == [
        f"0_{n}.png" for n in validated
    ]


def test_two_sets_keep_their_own_images_and_the_first_decides_the_best():
    second = {"name": "other", "type": "BicubicDataset", "dataroot_gt": "train"}
    run = Run("run", {"datasets.val_2": second, "val.save_img": True}).train()
    assert {path.name for path in run.root.glob("visualization/*")} == {"held", "other"}
    best = run.state(8)["best"]
    assert best.keys() == {"held", "other"}
    assert_same(run.weights("best"), run.weights(best["held"]["psnr"]["iter"]))
