import json
import os
import pty
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from basicsr.utils import get_root_logger

from atdsr import networks
from atdsr.checkpoints import write_torch_file
from atdsr.plugin.logs import reset_logger
from tests.training.runs import ATD, PATIENCE, Run, free_port


def test_tensorboard_serves_losses_rate_throughput_scores_and_pictures():
    Run("not_for_debugging", {"logger.use_tb_logger": True}).train()
    port = free_port()
    command = [sys.executable, "-m", "tensorboard.main", "--logdir=tb_logger", "--load_fast=false"]
    server = subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(route):
        with direct.open(f"http://127.0.0.1:{port}/data/plugin/{route}", timeout=PATIENCE) as response:
            return json.load(response)

    try:
        scores, deadline = [], time.monotonic() + PATIENCE
        while len(scores) < 2 and server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
            with suppress(OSError):
                scores = get("scalars/scalars?run=not_for_debugging&tag=metrics/held/psnr")
        assert [step for _, step, _ in scores] == [4, 8]
        expected = {"losses/l_pix", "train/learning_rate", "train/samples_per_s", "train/grad_norm"}
        assert expected <= get("scalars/tags")["not_for_debugging"].keys()
        assert "samples/held" in get("images/tags")["not_for_debugging"]
    finally:
        server.kill()
        server.wait()


def test_a_terminal_gets_a_bar_and_a_log_plain_lines():
    screen, terminal = pty.openpty()

    def attach(_):
        os.environ.update(TERM="xterm", COLUMNS="120")
        sys.stderr = os.fdopen(terminal, "w")

    run = Run("run", {"train.total_iter": 20})
    job, shown = run.start(prepare=attach), b""
    os.close(terminal)
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while chunk := file.read(65536):
            shown += chunk
    job.succeed()
    assert re.search(r"loss [\d.]+  [\d.e+]+ steps/s.*\d+/20.*\d:\d\d:\d\d", shown.decode())
    assert re.search(r"iter: +20, .*eta: 0:00:00.* l_pix: .* samples_per_s: ", run.log())
    assert "\x1b" not in run.log()

    piped = Run("piped").start()
    piped.succeed()
    assert "l_pix" in piped.output()
    assert "\x1b" not in piped.output()


@pytest.mark.parametrize(
    ("job", "folder", "changes"),
    [
        ("train", "experiments", {"datasets.val_2": {"type": "BicubicDataset", "dataroot_gt": "val"}}),
        ("test", "results", {"path.pretrain_network_g": "weights.pth"}),
    ],
)
def test_the_banner_and_the_options_go_to_the_log_file_only(job, folder, changes, capsys):
    write_torch_file("weights.pth", networks.build(ATD).state_dict())
    getattr(Run("run", changes), job)()
    (file,) = Path(folder, "run").resolve().glob("*.log")
    console, log = capsys.readouterr().err, file.read_text()
    assert console.splitlines()[0].endswith(str(file))
    assert "# psnr: " in console
    for detail in ("PyTorch: ", "embed_dim: 4", "is created", "is built"):
        assert (detail in log, detail in console) == (True, False)
    assert "*only* supported" not in log + console


def test_an_early_logger_call_does_not_cost_the_stock_pipeline_its_log(monkeypatch):
    run = Run("run")

    def stock_pipeline(*_):
        reset_logger()
        get_root_logger()  # as a plugin might, when it is imported
        sys.argv = ["train.py", "-opt", run.file]
        sys.modules["basicsr.train"].train_pipeline(str(Path.cwd()))

    monkeypatch.setattr(run, "train", stock_pipeline)
    run.start().succeed()
    assert "l_pix" in run.log()
