"""The manual's commands and Python examples run as they are written, at a small size."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import atdsr
from atdsr.checkpoints import save_checkpoint
from atdsr.cli.main import app
from atdsr.options import load_options
from tests.options.runs import run, small_options, write, write_images

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("*/README.md")),
    *sorted(ROOT.glob("docs/*.md")),
]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]

# Installing, launching on several devices and the demo have tests or scripts of their own.
RUN_ELSEWHERE = re.compile(
    r"(make|source|pip|tensorboard|torchrun|srun|atdsr demo|python (-m benchmarks|-m scripts|scripts/))"
)
# These need the papers' training sets, or a full-size network trained on them.
TOO_LARGE = {"datasets/README.md", "docs/reproduce.md"}
EXTENDING = ROOT / "docs" / "extending.md"
NO_WORKERS = "datasets:train:num_worker_per_gpu=0"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    """Each shell command and each block of Python, in the page's order."""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            yield language, text
        elif language in ("sh", "bash"):
            for line in text.replace("\\\n", "").splitlines():
                if line and not RUN_ELSEWHERE.match(line) and not line.startswith("#"):
                    yield "sh", line


RUNNABLE = [
    page for page in PAGES if name_of(page) not in TOO_LARGE and page != EXTENDING and any(examples(page))
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """What the pages take a reader to have."""
    monkeypatch.chdir(tmp_path)
    Path("options").symlink_to(ROOT / "options")
    for folder in ("photos", "scans", "held_out", "gt"):
        write_images(folder, count=2)
    for folder in ("CID22", "GB82", "Set5/HR", "Set14/HR", "CBSD68", "Classic5"):
        write_images(f"datasets/{folder}", count=1)
    for name in ("photo.png", "noisy.png", "docs/rocket.jpg"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("photos/0.png", name)
    net = atdsr.build("atd_tiny")
    save_checkpoint("model.pth", {"params": net.state_dict()}, net.config.network_g())
    write(small_options(), "run.yml")
    write(small_options(name="my_sr_x2"), "my.yml")


def shortened(path):
    stages = load_options(path, check_paths=False)["datasets"]["train"]["iters"]
    batch = ["iters=[1, 1]", "mini_batch_sizes=[1, 1]"] if stages else ["batch_size_per_gpu=1"]
    return [
        "train:total_iter=2",
        "logger:print_freq=1",
        NO_WORKERS,
        *(f"datasets:train:{setting}" for setting in batch),
    ]


def run_command(line):
    # The stock commands reach the same pipelines; the plugin's tests compare the two in real processes.
    program, *words = shlex.split(
        line.replace("python -m basicsr.", "atdsr ").replace("5000.state", "2.state"), comments=True
    )
    assert program == "atdsr", line
    if words[0] in ("train", "test"):
        job, _, path, *rest = words
        split = rest.index("--force_yml") if "--force_yml" in rest else len(rest)
        run(job, path, *rest[split + 1 :], *(shortened(path) if job == "train" else ()), flags=rest[:split])
        return
    words, saved_as = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if saved_as:
        write(result.stdout, saved_as)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("page", RUNNABLE, ids=name_of)
def test_the_examples_run(page):
    if page.name == "scores.md":
        write_images("restored", count=1)
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, name_of(page), "exec"), {})
        else:
            run_command(text)


@pytest.mark.usefixtures("project", "own_registries")
def test_the_extensions_train_and_restore():
    Path("mine.py").write_text("\n".join(text for kind, text in examples(EXTENDING) if kind == "python"))
    for line in (text for kind, text in examples(EXTENDING) if kind == "sh"):
        run_command(line)
    logs = "".join(path.read_text() for path in Path("experiments").rglob("*.log"))
    assert all(
        word in logs for word in ("Network: LeakyATD", "Network: TwoConvs", "l_edge", "banding", "l_drift")
    )


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
    for path in re.findall(r"\b(?:options|scripts|tests)/[\w/.]+\.(?:yml|py)\b", text):
        assert (ROOT / path).exists(), path
