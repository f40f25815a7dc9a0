"""What a run shows while it trains: log lines, TensorBoard's curves and the progress bar."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from basicsr.utils import MessageLogger

from atdsr.progress import progress_bar
from atdsr.training import ranks


class StepLogger(MessageLogger):
    """BasicSR's log line, with the throughput. TensorBoard gets the learning rate as well."""

    def __init__(self, opt: dict[str, Any], start_iter: int, tb_logger: Any, model: Any, images: int) -> None:
        super().__init__(opt, start_iter + 1, tb_logger)
        self.max_iters += 1  # BasicSR's estimate is one step short, and ends at "-1 day"
        self.use_tb_logger = False  # BasicSR would write nothing for a name that contains "debug"
        self.model, self.images = model, images
        self._since, self._samples = time.perf_counter(), model.samples_done

    def __call__(self, log_vars: dict[str, Any]) -> None:
        now, samples = time.perf_counter(), self.model.samples_done
        values = {
            **self.model.get_current_log(),
            "samples_per_s": (samples - self._samples) / (now - self._since),
        }
        self._since, self._samples = now, samples
        if self.tb_logger is not None:
            rates = {f"learning_rate{f'_{n}' if n else ''}": rate for n, rate in enumerate(log_vars["lrs"])}
            for name, value in {**values, **rates}.items():
                group = "losses" if name.startswith("l_") else "train"
                self.tb_logger.add_scalar(f"{group}/{name}", value, log_vars["iter"])
        super().__call__({**log_vars, **values, "epoch": (samples - 1) // self.images})


@contextmanager
def counting(
    title: str, done: int, total: int, unit: str, *, enabled: bool = True
) -> Iterator[Callable[..., None]]:
    """A bar with rate and time left, on rank 0's terminal. Yields the function that advances it by one."""
    consoles = [
        (handler, handler.stream)
        for handler in logging.getLogger("basicsr").handlers
        if type(handler) is logging.StreamHandler and handler.stream is sys.stderr
    ]
    with progress_bar(enabled=enabled and ranks.rank() == 0) as bar:
        task = bar.add_task(title, total=total, completed=done)

        def advance(note: str = "") -> None:
            if not bar.disable:
                speed = bar.tasks[0].speed
                rate = f"{speed:.3g} {unit}/s" if speed else ""
                bar.update(task, advance=1, description="  ".join(filter(None, [title, note, rate])))

        # The bar has replaced sys.stderr with a stream that prints above it.
        for handler, _ in consoles:
            handler.setStream(sys.stderr)
        try:
            yield advance
        finally:
            for handler, stream in consoles:
                handler.setStream(stream)
