"""Training and testing two tiny networks on the photographs that scikit-image ships."""

import csv
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from skimage import data

import atdsr.data
from atdsr.evaluation.comparing import write_restoration_page
from atdsr.evaluation.entries import stored_options
from atdsr.imaging.color import quantize, to_picture
from atdsr.imaging.files import write_image
from atdsr.plugin import launch

PAGE = Path("results", "demo.html")
_PHOTOS = {
    "train": ("astronaut", "brick", "camera", "coins", "gravel", "immunohistochemistry", "rocket"),
    "test": ("chelsea", "coffee"),
}
# The option files' name: what the network does, and what it has to beat.
_RUNS = {"atd": ("ATD, x2", "bicubic"), "akdt": ("AKDT, sigma 25", "noisy input")}


class Result(NamedTuple):
    task: str
    psnr: float
    baseline: str
    baseline_psnr: float
    convention: str
    pictures: Path


def run_demo(steps: int | None = None) -> list[Result]:
    """Work under the current directory. `steps` replaces the option files' length of training."""
    for split, names in _PHOTOS.items():
        for name in names:
            write_image(Path("datasets", "demo", split, f"{name}.png"), getattr(data, name)())
    overrides = ["--force_yml", f"train:total_iter={steps}", f"train:scheduler:periods=[{steps}]"]
    results, pictures = [], dict[Path, Path]()
    for network, (task, baseline) in _RUNS.items():
        training, testing = (Path(__file__).with_name(f"{job}_{network}.yml") for job in ("train", "test"))
        launch.train(["-opt", str(training), *(overrides if steps else ())])
        launch.test(["-opt", str(testing)])
        folder = Path("results", f"demo_{network}")
        with (folder / "photos.csv").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        ours, before = (fmean(float(row[column]) for row in rows) for column in ("psnr", "input_psnr"))
        pictures |= _inputs_and_results(folder)
        results.append(
            Result(task, ours, baseline, before, rows[0]["psnr_convention"], folder / "photos.png")
        )
    write_restoration_page(PAGE, pictures)
    return results


def _inputs_and_results(folder: Path) -> dict[Path, Path]:
    """A test makes its inputs as it goes, so they are saved here."""
    options = stored_options(folder) or {}
    block = options["datasets"]["test"] | {"phase": "test", "scale": options["scale"]}
    dataset, pairs = getattr(atdsr.data, block["type"])(block), {}
    for sample in map(dataset.__getitem__, range(len(dataset))):
        path = folder / "inputs" / f"{sample['name']}.png"
        write_image(path, quantize(to_picture(sample["lq"].numpy(), block)))
        pairs[path] = folder / "visualization" / "photos" / f"{sample['name']}_{options['name']}.png"
    return pairs
