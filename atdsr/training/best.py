"""The best score so far of each metric on each validation set."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from atdsr.evaluation.report import SetReport
from atdsr.options.training import MetricOptions

logger = logging.getLogger("basicsr")

Records = dict[str, dict[str, dict[str, Any]]]  # by set, then by metric


def deciding(opt: Mapping[str, Any]) -> tuple[str, str]:
    """The set and the metric that choose the best weights: the first of each. Empty if there is none."""
    sets = (block.get("name", key) for key, block in opt.get("datasets", {}).items() if key != "train")
    return next(sets, ""), next(iter((opt.get("val") or {}).get("metrics") or ()), "")


@dataclass
class BestScores:
    metrics: Mapping[str, MetricOptions]
    deciding_set: str
    deciding_metric: str
    records: Records = field(default_factory=dict)

    def needs_rescoring(self, report: SetReport) -> bool:
        """Whether `report` decides, and the best weights were not chosen by its images and its metric."""
        if report.name != self.deciding_set or not self.deciding_metric:
            return False
        return not self._comparable(report, self.deciding_metric).get("chose_weights")

    def start_from(self, report: SetReport | None, step: int) -> None:
        """Take the present scores of the best weights, if there are any, as those to beat."""
        for records in self.records.values():
            for record in records.values():
                record.pop("chose_weights", None)
        self.records.get(self.deciding_set, {}).pop(self.deciding_metric, None)
        if report is not None:
            self._note(report, step)

    def record(self, report: SetReport, step: int) -> bool:
        """Note and log a validation's scores. True if its weights are the best."""
        improved, lines = self._note(report, step), [f"Validation {report.name} at step {step}"]
        for name, value in report.means().items():
            best = self._comparable(report, name)
            remark = f"Best: {best['val']:.4f} @ {best['iter']} iter" if best else ""
            lines.append(f"\t # {name}: {value:.4f}\t{remark}\t({report.conventions[name]})")
        logger.info("\n".join(lines))
        return improved

    def _comparable(self, report: SetReport, metric: str) -> dict[str, Any]:
        record = self.records.get(report.name, {}).get(metric, {})
        return record if self._basis(report, metric).items() <= record.items() else {}

    def _basis(self, report: SetReport, metric: str) -> dict[str, Any]:
        better = self.metrics[metric].better
        return {"convention": report.conventions[metric], "better": better, "images": report.checksum()}

    def _note(self, report: SetReport, step: int) -> bool:
        improved = False
        for name, value in report.means().items():
            best, sign = self._comparable(report, name), 1 if self.metrics[name].better == "higher" else -1
            if not math.isnan(value) and (not best or sign * value > sign * best["val"]):
                record = {"val": float(value), "iter": step, **self._basis(report, name)}
                if (report.name, name) == (self.deciding_set, self.deciding_metric):
                    improved = record["chose_weights"] = True
                self.records.setdefault(report.name, {})[name] = record
        return improved
