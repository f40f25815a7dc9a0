"""`atdsr init` writes a file that trains as it stands."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from atdsr import archs
from atdsr.cli.main import app
from atdsr.errors import AtdsrError
from atdsr.options import load_options
from tests.options.runs import latest, log_text, run, write, write_images

pytestmark = pytest.mark.usefixtures("workdir")

SHORT = ["train:total_iter=1", "datasets:train:batch_size_per_gpu=1", "datasets:train:num_worker_per_gpu=0"]


def init(*arguments):
    return write(CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False).stdout)


@pytest.mark.parametrize(
    ("arguments", "dataset", "scale"),
    [
        ("--preset atd_tiny --task sr --data gt --scale 3 --val lq", "BicubicDataset", 3),
        ("--preset atd_tiny --task denoise --data gt --grey", "GaussianNoiseDataset", 1),
        ("--preset akdt_tiny --task denoise --data . --grey --val lq", "GaussianNoiseDataset", 1),
        ("--preset atd_u_tiny --task jpeg --data gt --val lq", "JPEGDataset", 1),
        ("--preset atd_tiny --task paired --data . --val gt --val-lq lq", "PairedDataset", 2),
        ("--preset akdt_tiny --task paired --data gt --lq gt", "PairedDataset", 1),
    ],
)
def test_the_file_trains(arguments, dataset, scale):
    path = init(*arguments.split(), "--name", "run")
    options = load_options(path)
    assert (options["datasets"]["train"]["type"], options["scale"]) == (dataset, scale)
    run("train", path, *SHORT)
    assert Path(latest()).exists()
    assert ("psnr: " in log_text().partition("Start training")[2]) == ("--val" in arguments)


@pytest.mark.parametrize("preset", archs.PRESETS)
def test_every_preset_gives_valid_options(preset):
    assert load_options(init("--preset", preset, "--task", "denoise", "--data", "gt"))["scale"] == 1


def test_odd_folder_names_stay_text_and_work_from_anywhere(workdir, monkeypatch):
    folder = write_images(workdir / "größe 😀 #1: {a} \"b\" \\n 'c'")
    path = Path(init("--task", "sr", "--data", Path(folder).name)).resolve()
    monkeypatch.chdir("lq")
    assert load_options(path)["datasets"]["train"]["dataroot_gt"] == folder


@pytest.mark.parametrize(("scale", "strict"), [("2", True), ("4", False)])
def test_fine_tuning_takes_its_network_from_the_checkpoint(scale, strict):
    run("train", init("--preset", "atd_tiny", "--task", "sr", "--data", "gt"), *SHORT)
    path = init("--task", "sr", "--data", "gt", "--weights", latest("my_sr_x2"), "--scale", scale)
    options = load_options(path)
    assert (options["network_g"]["embed_dim"], options["path"]["strict_load_g"]) == (32, strict)
    run("train", path, *SHORT)
    assert Path(latest(f"my_sr_x{scale}_finetuned")).exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--task denoize --data gt", "did you mean 'denoise'"),
        ("--task sr --data absent", "absent: no such folder"),
        ("--task sr --data gt --preset akdt", "AKDT keeps the size"),
        ("--task sr --data gt --preset atd_lite", "did you mean 'atd_light'"),
        ("--task sr --data gt --lq lq", "need --task paired"),
        ("--task jpeg --data gt --scale 2", "--scale must be 1"),
        ("--task sr --data gt --scale 1", "--scale of 2 or more"),
        ("--task paired --data . --val-lq lq", "--val-lq needs --val"),
        ("--task paired --data gt", "needs the folders gt and lq"),
        ("--task paired --data . --scale 4", "is 2 times as wide"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(AtdsrError, match=message):
        init(*arguments.split())


@pytest.mark.usefixtures("random_vgg")
def test_photo_has_two_stages_that_train_in_turn():
    path = init("--task", "photo", "--data", "gt", "--val", "gt", "--preset", "atd_tiny", "--scale", "2")
    for stage in (path, "my_photo_x2_gan.yml"):
        run("train", stage, *SHORT, "datasets:train:gt_size=16")
    assert "lpips: " in log_text("experiments/my_photo_x2_gan").partition("Start training")[2]
    assert Path("experiments/my_photo_x2_gan/models/net_d_latest.pth").exists()


def test_the_file_says_whether_spandrel_can_run_its_network():
    assert "can run this network" in Path(init("--task", "photo", "--data", "gt")).read_text()
    assert "cannot run this network" in Path(init("--task", "sr", "--data", "gt")).read_text()
