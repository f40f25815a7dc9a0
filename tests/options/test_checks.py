"""Faults are named before any work starts."""

from pathlib import Path

import pytest

from atdsr.errors import AtdsrError
from atdsr.options import load_options
from tests.options.runs import (
    TINY_ATD,
    latest,
    log_text,
    run,
    same_weights,
    small_options,
    stock_options,
    weights,
    write,
)

pytestmark = pytest.mark.usefixtures("workdir")


def refusal(*overrides, options=None, is_train=True):
    with pytest.raises(AtdsrError) as caught:
        load_options(write(options or small_options()), overrides, is_train)
    return str(caught.value)


@pytest.mark.parametrize(
    ("block", "typo", "meant"),
    [
        ("", "manual_sed", "manual_seed"),
        ("train:", "ema_deacy", "ema_decay"),
        ("train:optim_g:", "weight_decai", "weight_decay"),
        ("train:mixing_augs:", "mix_up", "mixup"),
        ("path:", "pretrained_network_g", "pretrain_network_g"),
        ("datasets:train:", "gt_sise", "gt_size"),
        ("datasets:val:paper:", "pnsr", "psnr"),
        ("val:", "save_imgs", "save_img"),
        ("val:metrics:psnr:", "test_y_chanel", "test_y_channel"),
        ("logger:", "print_frequency", "print_freq"),
        ("dist_params:", "backed", "backend"),
        ("network_g:", "embed_dims", "embed_dim"),
    ],
)
def test_a_misspelt_key_is_refused_with_the_nearest(block, typo, meant):
    message = refusal(f"{block}{typo}=1")
    assert message.startswith(f"run.yml: {block.replace(':', '.').rstrip('.')}")
    assert typo in message
    assert f"did you mean '{meant}'?" in message


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("network_g:upscale=4", "scale: is 2, but network_g.upscale is 4"),
        ("network_g={type: AKDT}", "scale: is 2, but AKDT has a scale of 1"),
        ("datasets:val:in_ch=1", "datasets.val.in_ch: is 1, but network_g takes 3"),
        ("datasets:train:gt_size=33", "gt_size: 33 is not a multiple of the scale"),
        ("datasets:train:batch_size_per_gpu=~", "datasets.train.batch_size_per_gpu: is required"),
        ("datasets:train:dataroot_gt=[gt, absent]", "datasets.train.dataroot_gt: absent does not exist"),
        ("datasets:train=~", "datasets.train: is required"),
        ("datasets:valid={type: BicubicDataset, dataroot_gt: gt}", "datasets.valid: must be called"),
        ("datasets:val_2={type: BicubicDataset, dataroot_gt: gt, name: val}", "two sets have the name 'val'"),
        ("path:resume_state=8.state", "path.resume_state: 8.state does not exist"),
        ("train=~", "train: is required"),
        ("train:total_iter=many", "train.total_iter: should be an integer, not 'many'"),
        ("train:optim_g:type=adamw", "train.optim_g: unknown type 'adamw'; did you mean 'AdamW'?"),
        ("train:optim_g:lr=~", "train.optim_g.lr: is required"),
        ("logger=5", "logger: should be a block of keys, not 5"),
        ("name=..", "name: must be a plain folder name"),
        ("name=a/b", "name: must be a plain folder name"),
        ("num_gpu=-1", "num_gpu: should be greater than or equal to 0"),
    ],
)
def test_faults(override, expected):
    assert expected in refusal(override)


def test_contradictions_are_named_together():
    message = refusal(
        "network_g:upscale=4",
        "train:scheduler={type: CosineAnnealingRestartLR, periods: [1]}",
        "datasets:val:dataroot_gt=absent",
        "train:ema_deacy=0.9",
        "logger:print_frq=1",
    )
    for part in (
        "upscale is 4",
        "shorter than total_iter",
        "absent does not exist",
        "ema_deacy",
        "print_frq",
    ):
        assert part in message


@pytest.mark.parametrize("junk", ["5", "text", "[1]", "[{a: 1}]", "{a: [1]}", "{type: [1]}", "true"])
@pytest.mark.parametrize(
    "options", [small_options(), stock_options(network_g=TINY_ATD)], ids=["ours", "stock"]
)
def test_a_value_of_the_wrong_kind_never_gives_a_traceback(options, junk):
    def places(block, above=""):
        for key, value in block.items():
            yield above + key
            if isinstance(value, dict) and key != "network_g":
                yield from places(value, f"{above}{key}:")

    path, refused = write(options), 0
    for place in places(options):
        try:
            load_options(path, [f"{place}={junk}"])
        except AtdsrError:
            refused += 1
    assert refused


def test_a_test_needs_weights():
    assert "path.pretrain_network_g: a test needs weights" in refusal(is_train=False)


def test_weights_that_a_resumed_run_began_from_may_be_gone():
    path = write(small_options(path={"pretrain_network_g": "gone.pth"}))
    assert load_options(path, resuming=True)["path"]["pretrain_network_g"] == "gone.pth"


def test_bundled_weights_go_by_name(workdir, monkeypatch):
    monkeypatch.setattr("atdsr.checkpoints.locating.BUNDLED_FOLDER", workdir / "gt")
    Path("gt/sr-x2.safetensors").touch()
    assert load_options(write(small_options(path={"pretrain_network_g": "sr-x2"})))
    assert "sr-x3 does not exist" in refusal("path:pretrain_network_g=sr-x3")


def test_scale_and_channels_come_from_the_network():
    options = small_options(scale=None, network_g=TINY_ATD | {"upscale": 4, "in_chans": 1})
    loaded = load_options(write(options))
    assert (loaded["scale"], loaded["datasets"]["train"]["in_ch"]) == (4, 1)


def test_home_is_expanded(workdir, monkeypatch):
    monkeypatch.setenv("HOME", str(workdir))
    loaded = load_options(write(small_options()), ["datasets:val:dataroot_gt=[~/gt]"])
    assert loaded["datasets"]["val"]["dataroot_gt"] == [str(workdir / "gt")]


def test_only_the_blocks_that_our_types_read_are_checked():
    options = stock_options(network_g=TINY_ATD, queue_size=180)
    options["train"]["their_key"] = options["datasets"]["val"]["their_key"] = 1
    loaded = load_options(write(options))
    assert (loaded["queue_size"], loaded["train"]) == (180, options["train"])
    assert loaded["datasets"] == options["datasets"]
    assert loaded["val"]["metrics"]["psnr"]["type"] == "calculate_psnr"
    ours = "val:metrics:psnr={type: psnr, test_y_chanel: true}"
    assert "test_y_channel" in refusal(ours, options=options)


def test_a_loss_weight_with_a_decimal_comma_is_refused():
    assert "loss_weight must be a number, not '1,0'" in refusal("train:pixel_opt:loss_weight=1,0")


@pytest.mark.parametrize(
    ("override", "meant"),
    [
        ("model_type=RestorationModle", "RestorationModel"),
        ("network_g:type=ATDUnet", "ATDUNet"),
        ("datasets:val:type=BicubicDatset", "BicubicDataset"),
        ("val:metrics:psnr:type=PSNR", "psnr"),
        ("train:pixel_opt:type=L1loss", "L1Loss"),
    ],
)
def test_a_misspelt_type_is_refused_and_nothing_is_written(override, meant):
    with pytest.raises(AtdsrError, match=f"did you mean '{meant}'"):
        run("train", write(small_options()), override)
    assert not Path("experiments").exists()


def test_a_forced_seed_seeds():
    path = write(small_options())
    run("train", path, "name=forced", "manual_seed=7")
    run("train", write(small_options(name="written", manual_seed=7), "written.yml"))
    run("train", path)
    assert same_weights(weights("forced"), weights("written"))
    assert not same_weights(weights("forced"), weights())


def test_the_stored_options_repeat_the_run_without_their_base():
    write(small_options(manual_seed=None), "base.yml")
    run("train", write({"base": "base.yml"}), "train:total_iter=3")
    Path("base.yml").unlink()
    run("train", "experiments/run/run.yml", "name=again")
    assert same_weights(weights(), weights("again"))

    run("test", "experiments/run/run.yml", f"path:pretrain_network_g={latest()}")
    assert load_options("results/run/run.yml", is_train=False)["path"]["pretrain_network_g"] == latest()


def test_only_the_flag_turns_debugging_on():
    path = write(small_options(name="debugged"))
    run("train", path, "train:total_iter=9")
    run("train", path, "train:total_iter=9", "name=run", flags=["--debug"])
    assert not Path("experiments/debugged/models/net_g_8.pth").exists()
    assert Path("experiments/debug_run/models/net_g_8.pth").exists()


def test_small_errors_that_stop_stock_basicsr():
    loader = ["prefetch_mode=cuda", "pin_memory=true", "persistent_workers=true"]
    overrides = ["num_gpu=1", "train:optim_g:betas=[0, 0.99]", *(f"datasets:train:{key}" for key in loader)]
    for options in (small_options(), stock_options(network_g=TINY_ATD)):
        run("train", write(options), *overrides)
        assert "End of training" in log_text()
        run("test", "run.yml", "datasets:train=~", f"path:pretrain_network_g={latest()}", "val:save_img=true")
        assert len(list(Path("results/run").rglob("?_run.png"))) == 3


def test_runs_can_be_written_elsewhere():
    run("train", write(small_options(path={"experiments_root": "disk/runs"})))
    assert Path("disk/runs/run/models/net_g_latest.pth").exists()
    assert not Path("experiments").exists()
