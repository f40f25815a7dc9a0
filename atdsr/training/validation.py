"""Validation and testing: each rank restores its share of a set, and all get the same report."""

import logging
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from atdsr.archs.base import Restorer, mirror_pad
from atdsr.checkpoints.registered import measure
from atdsr.data.stream import VALIDATION, generator, seed_global_generators
from atdsr.errors import AtdsrError
from atdsr.evaluation import report as reports
from atdsr.evaluation.report import ImageScore, SetReport
from atdsr.evaluation.scoring import Metric, Scorer
from atdsr.fast.keeping import Keeper
from atdsr.fast.tensors import tf32
from atdsr.files import atomic_write
from atdsr.imaging.color import quantize, to_picture
from atdsr.imaging.files import read_image, write_image
from atdsr.imaging.resize import enlarge
from atdsr.inference.tiling import evaluating, run_network
from atdsr.options.training import ValOptions
from atdsr.training import ranks
from atdsr.training.monitor import counting
from atdsr.training.stopping import StopRequest

logger = logging.getLogger("basicsr")

Outcome = tuple[ImageScore, np.ndarray | None, bool]  # scores, a row of the sheet, whether it is grey


class Validator:
    def __init__(self, opt: Mapping[str, Any], stop: StopRequest) -> None:
        self.opt, self.stop, self.is_train = opt, stop, opt["is_train"]
        self.options = ValOptions.model_validate(opt.get("val") or {})
        self.metrics = self.options.metrics or {}
        metrics = {name: Metric(block.type, block.arguments()) for name, block in self.metrics.items()}
        self.score = Scorer(metrics, self.options.use_image, self.options.rgb2bgr)
        self.scale = opt.get("scale") or 1
        self._multiple = self.options.window_size
        self._latest: dict[str, tuple[Any, SetReport]] = {}  # by set, with the step it is from

    def __call__(
        self, net: nn.Module, dataset: Any, step: int | str, tb_logger: Any, *, save_img: bool
    ) -> SetReport | None:
        """The set's report; None if a signal cut it short, or if this step has been validated already."""
        name = dataset.opt["name"]
        if self.is_train and name in self._latest and self._latest[name][0] == step:
            return None
        report, rows = self._run_set(net, dataset, step, save_img)
        if report is not None:
            self._latest[name] = step, report
            with self._sparing_the_run():
                ranks.on_main(lambda: self._publish(report, rows, step, tb_logger))
        return report

    def measure(self, net: nn.Module, dataset: Any) -> SetReport | None:
        """The report alone, with nothing written."""
        return self._run_set(net, dataset, 0, save_img=False)[0]

    def _run_set(
        self, net: nn.Module, dataset: Any, step: int | str, save_img: bool
    ) -> tuple[SetReport | None, list[np.ndarray]]:
        name = dataset.opt["name"]
        if len(dataset) == 0:
            raise AtdsrError(f"dataset {name}: has no images")
        ranks.wait_for_all()  # rank 0 may still be moving an earlier test's folder aside
        shares = ranks.gather(self._run_share(net, dataset, step, save_img))
        outcomes = [outcome for _, outcome in sorted(item for share in shares for item in share.items())]
        if len(outcomes) < len(dataset):
            self.stop.agreed = True
            return None, []
        images, rows, greys = zip(*outcomes, strict=True)
        report = SetReport(
            name, self.score.conventions(grey=greys[0]), list(images), dataset.opt.get("paper")
        )
        return report, [row for row in rows if row is not None]

    @contextmanager
    def _sparing_the_run(self) -> Iterator[None]:
        """Pictures and tables are a test's result, but not worth ending a training run for."""
        try:
            yield
        except AtdsrError as error:
            if not self.is_train:
                raise
            logger.warning(f"{error}. Training goes on.")

    def _run_share(self, net: nn.Module, dataset: Any, step: int | str, save_img: bool) -> dict[int, Outcome]:
        share, outcomes = range(ranks.rank(), len(dataset), ranks.world_size()), {}
        show = self.options.pbar and not self.is_train  # training has a bar of its own
        with (
            self._any_size(),
            tf32(allowed=False),
            Keeper().keeping(),
            counting(dataset.opt["name"], 0, len(share), "images", enabled=show) as advance,
        ):
            for index in share:
                if self.stop.received is not None or self.stop.agreed:
                    break
                seed_global_generators(generator(0, VALIDATION, index))  # for datasets that draw their noise
                outcomes[index] = self._run_one(net, dataset, index, step, save_img)
                advance()
        return outcomes

    @contextmanager
    def _any_size(self) -> Iterator[None]:
        """Every image has a size of its own, which is not worth compiling or tuning kernels for."""
        tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
        try:
            with torch.compiler.set_stance("force_eager") if self.opt.get("compile") else nullcontext():
                yield
        finally:
            torch.backends.cudnn.benchmark = tuning

    def _run_one(self, net: nn.Module, dataset: Any, index: int, step: int | str, save_img: bool) -> Outcome:
        sample = dataset[index]
        name = _image_name(sample, dataset.opt, index)
        output, tiled = self._restore(net, sample["lq"])
        lq, result = _picture(sample["lq"], dataset.opt), _picture(output, dataset.opt)
        gt = _picture(sample["gt"], dataset.opt) if "gt" in sample else None
        checksum = zlib.crc32(b"" if gt is None else gt.data, zlib.crc32(lq.data))
        try:
            if gt is not None and gt.shape != result.shape:
                raise AtdsrError(f"the result has the shape {result.shape}, but the ground truth {gt.shape}")
            scores = self.score(result, gt)
            comparable = not self.is_train and gt is not None and lq.shape[2] == gt.shape[2]
            before = self.score(enlarge(lq, self.scale) if self.scale > 1 else lq, gt) if comparable else {}
        except (AtdsrError, TypeError) as error:  # TypeError: a metric's arguments, or no ground truth for it
            raise AtdsrError(
                f"dataset {dataset.opt['name']}, image {name}: cannot be scored: {error}"
            ) from error
        if not np.isfinite(result).all():
            if not self.is_train:
                raise AtdsrError(
                    f"dataset {dataset.opt['name']}, image {name}: the network's output is not finite"
                )
            return ImageScore(name, scores, before, tiled, checksum), None, result.shape[2] == 1
        if save_img:
            with self._sparing_the_run():
                write_image(self._image_path(dataset.opt["name"], name, step), quantize(result))
        on_sheet = gt is not None and index % math.ceil(len(dataset) / reports.SHEET_ROWS) == 0
        row = reports.sheet_row(name, lq, result, gt) if on_sheet and gt is not None else None
        return ImageScore(name, scores, before, tiled, checksum), row, result.shape[2] == 1

    def _needed_multiple(self, net: nn.Module) -> int:
        """Ours pad by themselves. One that the trial cannot make out gets the images as they are."""
        if not isinstance(net, Restorer):
            with suppress(AtdsrError), evaluating(net):
                return measure(net, self.opt["network_g"]).size_multiple
        return 1

    def _restore(self, net: nn.Module, lq: Tensor) -> tuple[Tensor, bool]:
        multiple = self._multiple = self._multiple or self._needed_multiple(net)
        padded = mirror_pad(lq[None], multiple, repeat_edge=False)
        output, tiled = run_network(
            net, padded, scale=self.scale, memory_gb=self.options.memory_gb, multiple=multiple
        )
        return output[0, :, : lq.shape[1] * self.scale, : lq.shape[2] * self.scale], tiled

    def _image_path(self, set_name: str, name: str, step: int | str) -> Path:
        folder = Path(self.opt["path"]["visualization"])
        if not self.is_train:
            return folder / set_name / f"{name}_{self.options.suffix or self.opt['name']}.png"
        if sum(key != "train" for key in self.opt.get("datasets", ())) > 1:
            folder /= set_name  # two sets may well have images of one name
        return folder / name / f"{Path(name).name}_{step}.png"

    def _publish(self, report: SetReport, rows: list[np.ndarray], step: int | str, tb_logger: Any) -> None:
        if tiled := sum(image.tiled for image in report.images):
            logger.warning(
                f"{report.name}: {tiled} of {len(report.images)} images were restored in tiles, which can "
                "change their scores. Raise val.memory_gb to restore them whole."
            )
        folder = Path(self.opt["path"]["log"], "validation" if self.is_train else "")
        sheet = folder / f"{report.name}.png"
        if rows:
            reports.write_sheet(sheet, rows)
        if self.metrics:
            reports.write_csv(folder / f"{report.name}{f'_{step}' if self.is_train else ''}.csv", report)
        if tb_logger is not None:
            for metric, value in report.means().items():
                tb_logger.add_scalar(f"metrics/{report.name}/{metric}", value, step)
            if rows:
                tb_logger.add_image(
                    f"samples/{report.name}", read_image(sheet).pixels, step, dataformats="HWC"
                )
        if self.metrics and not self.is_train:
            self._summarise(report, folder / "summary.md")

    def _summarise(self, report: SetReport, path: Path) -> None:
        lines = [
            f"\t # {key}: {value:.4f}\t({report.conventions[key]})" for key, value in report.means().items()
        ]
        logger.info("\n".join([f"Validation {report.name}", *lines]))
        table = reports.summary_table([finished for _, finished in self._latest.values()])
        with atomic_write(path) as file:
            file.write(f"{table}\n".encode())
        if len(self._latest) == len(self.opt.get("datasets", ())):
            logger.info(f"Results, also in {path}:\n{table}")


def _picture(image: Tensor, dataset_opt: Mapping[str, Any]) -> np.ndarray:
    return to_picture(image.float().numpy(), dataset_opt)


def _image_name(sample: Mapping[str, Any], dataset_opt: Mapping[str, Any], index: int) -> str:
    if isinstance(sample.get("name"), str):
        return sample["name"]
    path = Path(sample.get("lq_path") or str(index))
    for root in (dataset_opt.get("dataroot_lq"), dataset_opt.get("dataroot_gt")):
        if isinstance(root, str) and path != Path(root) and path.is_relative_to(root):
            return path.relative_to(root).with_suffix("").as_posix()  # subfolders may repeat a name
    return path.stem
