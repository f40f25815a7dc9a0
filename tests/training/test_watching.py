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

from basicsr.utils import get_root_logger

from atdsr.plugin.pipeline import reset_logger
from tests.training.runs import PATIENCE, Run, free_port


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
