"""The best score so far of each metric on each validation set."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from atdsr.inference.report import SetReport
from atdsr.options.training import MetricOptions

logger = logging.getLogger("basicsr")


@dataclass
class BestScores:
    records: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)  # by set, then by metric
    _deciding_set: str | None = None

    def record(self, report: SetReport, metrics: Mapping[str, MetricOptions], step: int) -> bool:
        """Note and log a validation's scores. True if the first metric of the first set is at its best."""
        self._deciding_set = self._deciding_set or report.name
        records = self.records.setdefault(report.name, {})
        lines, improved = [f"Validation {report.name} at step {step}"], set()
        for name, value in report.means().items():
            convention, sign = report.conventions[name], 1 if metrics[name].better == "higher" else -1
            if name in records and records[name]["convention"] != convention:
                del records[name]  # the option file was edited: the two scores do not compare
            if not math.isnan(value) and (name not in records or sign * value > sign * records[name]["val"]):
                records[name] = {"val": float(value), "iter": step, "convention": convention}
                improved.add(name)
            best = (
                f"Best: {records[name]['val']:.4f} @ {records[name]['iter']} iter" if name in records else ""
            )
            lines.append(f"\t # {name}: {value:.4f}\t{best}\t({convention})")
        logger.info("\n".join(lines))
        return report.name == self._deciding_set and next(iter(metrics), None) in improved
