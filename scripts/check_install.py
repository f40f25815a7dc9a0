"""Install the committed project in a new environment, outside the checkout, and use it as a user would.

    .venv/bin/python scripts/check_install.py wheel
    .venv/bin/python scripts/check_install.py git
    .venv/bin/python scripts/check_install.py wheel --python python3.13
    .venv/bin/python scripts/check_install.py wheel --also 'torch==2.11.*'
    .venv/bin/python scripts/check_install.py wheel --lowest

PyTorch and its CUDA libraries are linked from the running environment where they fit. Pip gets the rest.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

WITHOUT_TRAINING = """
import os, shutil, skimage.data, torch, atdsr
from atdsr import checkpoints
assert "site-packages" in atdsr.__file__, atdsr.__file__
os.mkdir("photos")
shutil.copy(os.path.join(skimage.data.data_dir, "chelsea.png"), "photos")
for preset in ("atd_light", "atd_light_cvpr", "atd_light_tpami", "atd_u_tiny", "akdt", "atd_tiny"):
    net = atdsr.build(preset)
    for dtype in (torch.float32, torch.bfloat16):
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            output = net(torch.rand(1, 3, 19, 21))
        output.mean().backward()
        assert output.shape[2] == 19 * net.config.scale and output.isfinite().all(), (preset, dtype)
checkpoints.save_checkpoint("random.pth", {"params": net.state_dict()}, net.config.network_g())
print("torch", torch.__version__)
"""


class Environment:
    def __init__(self, python: str, root: Path) -> None:
        self.bin, self.work = root / "venv" / "bin", root / "work"
        self.work.mkdir()
        subprocess.run([python, "-m", "venv", self.bin.parent], check=True)
        (self.packages,) = self.bin.parent.glob("lib/python*/site-packages")

    def run(self, program: str, *arguments: str | Path, status: int = 0) -> str:
        print(program, *(str(argument).strip().splitlines()[0] for argument in arguments), flush=True)
        result = subprocess.run(
            [self.bin / program, *arguments], cwd=self.work, capture_output=True, text=True
        )
        if result.returncode != status or "could not register" in result.stderr:
            sys.exit(f"{result.stdout}{result.stderr}\nended with status {result.returncode}")
        return result.stderr if status else result.stdout

    def link_large_packages(self) -> None:
        ours = Path(sysconfig.get_path("purelib"))
        same_python = ours.parent.name == self.packages.parent.name
        for entry in ours.iterdir():
            if entry.is_dir() and re.match(
                r"nvidia|torch|functorch|triton" if same_python else "nvidia", entry.name
            ):
                # Hard links, so that pip can replace a package without touching the original.
                copy = os.link if entry.stat().st_dev == self.packages.stat().st_dev else shutil.copy2
                shutil.copytree(entry, self.packages / entry.name, copy_function=copy)


def package(source: str, environment: Environment, root: Path) -> str:
    url = f"git+{CHECKOUT.as_uri()}"
    if source == "git":
        return url
    environment.run("pip", "wheel", "--no-deps", "--wheel-dir", root, url)
    return str(next(root.glob("atdsr-*.whl")))


def lowest_versions(but: list[str]) -> list[str]:
    """Every dependency at its lower bound, except those that `but` names."""
    dependencies = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    named = {re.split("[=<>]", requirement)[0] for requirement in but}
    bounds = (re.fullmatch(r"([\w-]+)>=([\d.]+)", dependency) for dependency in dependencies)
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound and bound[1] not in named]


def check_by_tests(environment: Environment) -> None:
    """Those of the files that libraries read and write for us."""
    environment.run("pip", "install", "pytest", "hypothesis")
    shutil.copytree(CHECKOUT / "tests", environment.work / "tests")
    # The oldest imagecodecs reads TIFFs of 4 and 12 bits, but cannot write them for the test.
    command = ["-m", "pytest", "-q", "-k", "not (exactly and bits)"]
    chosen = ["imaging/test_files", "imaging/test_formats", "inference/test_results", "data/test_lmdb"]
    print(
        " ",
        environment.run("python", *command, *(f"tests/{x}.py" for x in chosen)).splitlines()[-1],
    )


def check_without_training(environment: Environment) -> None:
    print(" ", environment.run("python", "-c", WITHOUT_TRAINING).strip())
    environment.run("atdsr", "--help")
    environment.run("atdsr", "restore", "--help")
    environment.run("atdsr", "restore", "photos", "--scale", "1.2", "--format", "jpg", "-o", "bundled")
    environment.run("atdsr", "compare", "photos", "-o", "comparison", "--gt", "photos")
    assert "options/train/tiny/akdt.yml" in environment.run("atdsr", "recipes")
    environment.run("atdsr", "info", "random.pth")
    environment.run("atdsr", "prepare", "photos", "-o", "set", "--scale", "2", "--format", "folder")
    environment.run("atdsr", "restore", "photos", "-m", "random.pth", "-o", "restored")
    environment.run("atdsr", "score", "photos", "photos")
    starter = ["--preset", "atd_tiny", "--task", "sr", "--data", "photos", "--val", "photos", "--name", "run"]
    (environment.work / "run.yml").write_text(environment.run("atdsr", "init", *starter))


def check_training(environment: Environment) -> None:
    environment.run("atdsr", "doctor")
    own_data = [f"datasets:{phase}:dataroot_gt=photos" for phase in ("train", "val")]
    environment.run(
        "atdsr",
        "train",
        "-opt",
        "options/train/bundled/photo_x4_stage1.yml",
        "--check",
        "--force_yml",
        *own_data,
    )
    short = ["-opt", "run.yml", "--force_yml", "logger:print_freq=1"]
    environment.run("python", "-m", "basicsr.train", *short, "train:total_iter=10")
    environment.run("atdsr", "train", "--auto_resume", *short, "train:total_iter=20")
    weights = "path:pretrain_network_g=experiments/run/models/net_g_latest.pth"
    environment.run("python", "-m", "basicsr.test", *short, weights)
    for written in ("experiments/run/training_states/20.state", "results/run/run.yml"):
        assert (environment.work / written).exists(), written


def check_tensorboard(environment: Environment) -> None:
    command = [environment.bin / "tensorboard", "--logdir", "tb_logger", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, cwd=environment.work, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(filter(None, addresses), None) or sys.exit("TensorBoard did not start")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(60):
                with opener.open(f"{address[0]}/data/plugin/scalars/tags") as response:
                    if tags := json.load(response).get("run"):
                        print("TensorBoard serves", *tags)
                        return
                time.sleep(1)
            sys.exit("TensorBoard serves no scalars")
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=["wheel", "git"])
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install under")
    parser.add_argument("--also", nargs="*", default=[], help="further requirements, such as an older torch")
    parser.add_argument("--lowest", action="store_true", help="take every dependency at its lower bound")
    args = parser.parse_args()
    args.also += lowest_versions(but=args.also) if args.lowest else []
    os.environ.pop("PYTHONPATH", None)

    with tempfile.TemporaryDirectory() as folder:
        environment = Environment(args.python, Path(folder))
        environment.link_large_packages()
        environment.run("pip", "install", package(args.source, environment, Path(folder)), *args.also)
        environment.run("pip", "check")
        check_without_training(environment)
        if (environment.packages / "basicsr").exists():
            check_training(environment)
            check_tensorboard(environment)
        else:
            message = environment.run("atdsr", "train", "-opt", "run.yml", status=1)
            assert message.startswith("error: training and testing need BasicSR"), message
            print(" ", message.strip())
        if args.lowest:
            check_by_tests(environment)
        environment.run("pip", "uninstall", "--yes", "atdsr")
        assert not list(environment.packages.glob("atdsr*")), "the import hook was left behind"
    print("passed")


if __name__ == "__main__":
    main()
