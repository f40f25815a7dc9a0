"""Commands and files that would otherwise do something else than was meant."""

from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import atdsr
from atdsr.cli.main import app
from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_header
from atdsr.options import load_options
from tests.options.runs import latest, run, small_options, stock_options, write

pytestmark = pytest.mark.usefixtures("workdir")


def test_two_option_files_are_refused(capsys):
    with pytest.raises(SystemExit):
        run("train", write(small_options()), flags=["-opt", "other.yml"])
    assert "-opt is given twice" in capsys.readouterr().err


def test_removing_an_absent_key_changes_nothing():
    path = write(small_options())
    assert load_options(path, ["train:ema_decay=none", "dist_params:port=none"]) == load_options(path)


@pytest.mark.parametrize(
    ("name", "text", "trainer"),
    [
        ("a.toml", 'name = "x"\n[network_g]\n', "neosr"),
        ("a.yml", "name: x\nuse_amp: true\n", "traiNNer-redux"),
    ],
)
def test_another_trainers_file_is_named(name, text, trainer):
    with pytest.raises(AtdsrError, match=rf"{trainer}.*atdsr init"):
        load_options(write(text, name))


def test_the_list_of_problems_is_capped():
    with pytest.raises(AtdsrError, match=r"and \d+ more") as error:
        load_options(write(small_options(**{f"key{number}": 1 for number in range(90)})))
    assert len(str(error.value).splitlines()) < 25


def test_under_basicsrs_model_bundled_weights_load_and_checkpoints_keep_their_settings():
    bundled = atdsr.load("sr-x2")
    options = stock_options(network_g=bundled.network_g(), path={"pretrain_network_g": "sr-x2"})
    run("train", write(options), "train:optim_g:lr=1e-9")
    tuned, image = atdsr.load(latest()), torch.rand(1, 3, 8, 8)
    assert tuned.config == bundled.config
    torch.testing.assert_close(tuned(image), bundled(image), atol=1e-3, rtol=0)


@pytest.mark.parametrize("setting", ["use_bf16=true", "accumulation_steps=2"])
def test_under_basicsrs_model_a_key_that_it_would_ignore_is_refused(setting):
    with pytest.raises(AtdsrError, match="would be ignored by SRModel"):
        run("train", write(stock_options()), f"train:{setting}")


def test_packaged_recipes_are_found_from_any_folder_and_a_local_one_wins():
    name = "options/train/tiny/akdt.yml"
    assert name in CliRunner().invoke(app, ["recipes"]).output
    assert load_options(write({"base": name}), check_paths=False) == load_options(name, check_paths=False)
    Path(name).parent.mkdir(parents=True)
    assert load_options(write(small_options(), name))["name"] == "run"


def test_samples_are_drawn_as_a_sheet():
    CliRunner().invoke(app, ["samples", "-opt", write(small_options()), "-o", "a.png", "--count", "5"])
    assert read_header("a.png")[:2] == (2 * 172, 4 * 332)
