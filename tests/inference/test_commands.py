import gc
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import typer
import yaml
from typer.testing import CliRunner

import atdsr
from atdsr.cli.main import app, main
from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_image, write_image
from atdsr.networks.counting import count_macs
from tests.inference.small import same_weights, small
from tests.inference.test_pixels import noise


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("in/a.png", noise(70, 80, 3))
    net = small("cvpr")
    torch.save({"params_ema": net.state_dict()}, "net.pth")
    return net


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).output


def test_a_real_process_names_the_bad_file_exits_non_zero_and_imports_no_basicsr(tmp_path):
    (tmp_path / "in/bad.jpg").write_text("not an image")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "atdsr",
        "restore",
        "in",
        "-m",
        "net.pth",
        "-o",
        "out",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "torch" in imported and not {"basicsr", "torchvision", "torch._dynamo"} & imported
    assert process.returncode == 1 and "in/bad.jpg" in process.stderr and "Traceback" not in process.stderr
    assert read_image("out/a.png").pixels.shape == (140, 160, 3)


def test_restore_passes_its_options_on():
    output = run("restore in -m net.pth -o out --tile 64 --self-ensemble --set category_size=8 --device cpu")
    assert "1 in tiles" in output
    expected = atdsr.restore(
        atdsr.load("net.pth", category_size=8), noise(70, 80, 3), tile=64, self_ensemble=True
    )
    np.testing.assert_array_equal(read_image("out/a.png").pixels, expected)
    assert "1 skipped" in run("restore in -m net.pth -o out --skip-existing")
    assert "Restored 1" in run("restore in -m net.pth -o out --overwrite")


def test_restore_says_what_ran_where_and_for_how_long():
    output = run(
        "restore in/a.png -m denoise -m net.pth --width 100 --strength 0.8 -o b.jpg --quality 80 --device cpu"
    )
    assert re.search(r"into b.jpg, with denoise then net.pth on cpu in [\d.]+ s", output)
    assert read_image("b.jpg").pixels.shape == (88, 100, 3)


def test_a_size_alone_chooses_a_model_and_names_it():
    write_image("small.png", noise(8, 8, 3))
    assert "with photo-x4 on" in run("restore small.png --scale 3 -o out")
    assert read_image("out/small.png").pixels.shape == (24, 24, 3)


def test_blend_writes_a_checkpoint(net):
    run("blend net.pth net.pth --share 0.3 -o both.safetensors")
    assert same_weights(atdsr.load("both.safetensors"), net)


def test_info_takes_a_preset_or_an_option_file():
    by_file = json.loads(run("info options/train/atd_light/x4.yml --json"))
    assert (
        by_file["parameters"]
        == json.loads(run("info atd_light --set upscale=4 --json"))["parameters"]
        == 772_844
    )
    assert "cannot run this network" in by_file["spandrel"] and "can run" in run("info atd_light_cvpr")


def test_doctor_gives_the_cure_for_two_tensorboards(monkeypatch):
    monkeypatch.setattr("atdsr.plugin.doctor._version", lambda package: "1.4.2")
    with pytest.raises(AtdsrError, match="pip uninstall --yes tensorboard tb-nightly"):
        run("doctor")
    monkeypatch.setattr("atdsr.plugin.doctor._version", lambda package: None if "-" in package else "1.4.2")
    assert "Numba, on the CPU" in run("doctor")


@pytest.mark.parametrize("command", sorted(typer.main.get_command(app).commands))
def test_every_command_takes_import(command):
    assert "--import" in run(f"{command} --help")


def test_restore_freezes_its_imports_but_collects_later_garbage():
    gc.unfreeze()
    run("restore in -m net.pth -o out")
    assert gc.isenabled() and gc.get_freeze_count() > 0


def test_a_path_that_the_system_refuses_gets_a_message(monkeypatch):
    monkeypatch.setattr("atdsr.cli.main.reuse_freed_memory", lambda: None)
    monkeypatch.setattr(sys, "argv", ["atdsr", "info", "x" * 300])
    with pytest.raises(SystemExit, match=r"^error: x+: File name too long$"):
        main()


def test_info_names_the_source_of_each_setting(net):
    text = run("info net.pth --set mean=[0.5,0.5,0.5]")
    lines = {line.split(":")[0].strip(): line for line in text.splitlines()}
    assert lines["category_size"].endswith("# published value") and lines["mean"].endswith("# override")
    assert "params_ema" in lines["weights"]
    assert atdsr.build(yaml.safe_load(text)["network_g"]).config == small("cvpr", mean=[0.5] * 3).config
    facts = json.loads(run("info net.pth --json"))
    assert (facts["edition"], facts["scale"], facts["macs"]) == ("cvpr", 2, count_macs(net, 3, 256, 256))
    assert facts["parameters"] == sum(parameter.numel() for parameter in net.parameters())


@pytest.mark.parametrize("name", ["out.pth", "out.safetensors"])
def test_export_keeps_weights_and_overrides(net, name):
    run(f"export net.pth -o {name} --set category_size=8")
    loaded = atdsr.load(name)
    assert same_weights(loaded, net) and loaded.config.category_size == 8


def test_export_can_store_float16(net):
    run("export net.pth -o half.safetensors --half")
    assert same_weights(atdsr.load("half.safetensors"), net.half().float())
    net.conv_first.bias.data[0] = 1e6
    torch.save(net.state_dict(), "large.pth")
    with pytest.raises(AtdsrError, match=r"conv_first\.bias has values too large"):
        run("export large.pth -o half.pth --half")


def test_explain_writes_a_picture():
    assert "layer 0" in run("explain net.pth in/a.png -o why.png --layer 0 --token 1 --token 2 --centre 3 4")
    assert read_image("why.png").pixels.shape[1] > 1000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export net.pth -o net.pth --overwrite", "is an input"),
        ("explain net.pth in/a.png -o in/a.png --overwrite", "is an input"),
        ("export net.pth -o in/a.png", "exists"),
        ("export net.pth -o net.bin", "extension"),
        ("info net.pth --set category_size", "KEY=VALUE"),
        ("export net.pth -o net.onnx --half", "float32"),
        ("restore in -o out", "give a model"),
        ("restore in -m net.pth -o out --quality 80", "is for JPEG and WebP"),
        ("info in", "in: is a folder"),
        ("info missing.pth", "missing.pth"),
        ("restore in -m net.pth -o out --device tpu", "device 'tpu'"),
        ("restore in -m net.pth -o out --device cuda:99", "device 'cuda:99'"),
        ("restore in -m net.pth -o out --memory-gb nan", "memory budget"),
        ("restore in -m net.pth -o out --overwrite --skip-existing", "contradict"),
    ],
)
def test_mistakes_get_a_message(line, message):
    with pytest.raises(AtdsrError, match=message):
        run(line)
