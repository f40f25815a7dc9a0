import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from atdsr.cli.main import app
from atdsr.errors import AtdsrError
from atdsr.evaluation.comparing import compare
from atdsr.evaluation.folders import score_folders
from atdsr.imaging.files import read_image, write_image
from tests.evaluation.conftest import ODD
from tests.imaging.samples import noise
from tests.options.runs import latest, run, small_options, write


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).output


def table(folder="out"):
    return list(csv.DictReader(Path(folder, "table.csv").read_text("utf-8").splitlines()))


def test_the_table_has_means_places_and_a_paired_interval():
    assert "index.html" in command("compare far near --gt gt -o out")
    far, near = (
        [10 * np.log10(255**2 * 12 / error**2) for error in errors] for errors in ([4, 8, 16], [2] * 3)
    )
    first, second = (row for row in table() if row["metric"] == "psnr")
    assert [float(row["mean"]) for row in (first, second)] == pytest.approx([np.mean(far), np.mean(near)])
    assert (first["place"], second["place"], first["convention"]) == ("2", "1", "RGB, 8-bit, no border")
    interval = stats.ttest_rel(near, far).confidence_interval()
    assert float(second["difference"]) + float(second["margin"]) == pytest.approx(interval.high)
    assert f"**{np.mean(near):.3f}**" in Path("out/table.md").read_text("utf-8")
    with pytest.raises(AtdsrError, match="--overwrite"):
        command("compare far near --gt gt -o out")


def test_the_figure_crops_where_the_models_differ_or_where_it_is_told():
    command("compare far near --gt gt -o found")
    command("compare far near --gt gt -o told --image sub/c --crop 80 40 32")
    np.testing.assert_array_equal(*(read_image(f"{name}/figure.png").pixels for name in ("found", "told")))
    with pytest.raises(AtdsrError, match="does not lie inside"):
        command("compare far near --gt gt -o out --crop 120 0 32")


def test_names_stay_text():
    Path("near").rename(ODD)
    compare([Path("far"), Path(ODD)], Path("out"), gt=Path("gt"))
    assert table()[-1]["model"] == f"'{ODD}"
    assert r"\#\%\textbar{}\_\&" in Path("out/table.tex").read_text()
    assert "<img" not in Path("out/index.html").read_text("utf-8")


@pytest.mark.parametrize("gt", ["", "--gt gt"])
@pytest.mark.parametrize("fault", ["missing", "extra", "size"])
def test_images_that_do_not_match_are_named(fault, gt):
    if fault == "missing":
        Path("near/sub/c.png").unlink()
    else:
        write_image(f"near/sub/{'c' if fault == 'size' else 'cc'}.png", noise(20, 20))
    with pytest.raises(AtdsrError, match="sub/c"):
        command(f"compare far near {gt} -o out")
    assert not Path("out").exists()


def test_scores_without_a_reference():
    write_image("big/a.png", noise(200, 200))
    assert score_folders(Path("big"), None, metrics=["niqe"])[0].means()["niqe"] > 5
    with pytest.raises(AtdsrError, match="psnr needs the ground truth"):
        score_folders(Path("big"), None)


def test_seeds_share_a_row_and_conventions_do_not_share_a_column():
    runs = {
        "a_1": [],
        "a_2": ["manual_seed=2"],
        "b": ["train:optim_g:lr=0.1"],
        "c": ["val:metrics:psnr:crop_border=0"],
    }
    for name, overrides in runs.items():
        run("train", write(small_options(name=name)), "val:val_freq=1", *overrides)
    for name in ("a_1", "a_2"):
        run("test", "run.yml", f"name={name}", f"path:pretrain_network_g={latest(name)}", "val:save_img=true")
    trained = compare([Path("experiments", name) for name in runs], Path("out"))
    a, b, c = table()
    assert (a["model"], a["runs"], len(trained.columns)) == ("a", "2", 2) and float(a["spread"]) > 0
    assert b["difference"] and not c["difference"] and int(a["macs"]) > int(a["parameters"]) > 0
    command("compare results/a_1 results/a_2 -o tested")
    (tested,) = table("tested")
    assert (tested["runs"], tested["mean"]) == ("2", a["mean"]) and Path("tested/figure.png").exists()


def test_runs_on_different_images_are_not_compared():
    run("train", write(small_options(name="a")))
    shutil.rmtree("gt/sub")
    run("train", write(small_options(name="b")))
    with pytest.raises(AtdsrError, match="b lacks sub/c"):
        command("compare experiments/a experiments/b -o out")
