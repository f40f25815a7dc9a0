import re

from typer.testing import CliRunner

from atdsr.cli.main import app
from atdsr.imaging.files import read_image


def test_a_short_demo_beats_both_baselines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["demo", "--steps", "80"], catch_exceptions=False)
    scores = re.findall(r"([\d.]+) dB, against ([\d.]+) dB", result.stdout)
    assert len(scores) == 2
    assert all(float(ours) > float(baseline) for ours, baseline in scores)
    pictures = re.findall(r"before and after: (.+)", result.stdout)
    assert [read_image(path).pixels.ndim for path in pictures] == [3, 3]
    assert (tmp_path / result.stdout.split()[-4]).read_text("utf-8").count("demo_akdt/visualization") == 2
