"""What happens around and between the steps of BasicSR's training loop."""

import logging
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from atdsr.data.stream import SampleStream
from atdsr.data.workers import loading
from atdsr.errors import AtdsrError
from atdsr.training import ranks
from atdsr.training.model import RestorationModel
from atdsr.training.monitor import counting

logger = logging.getLogger("basicsr")


def supervised_batches(
    model: RestorationModel, stream: SampleStream, val_loaders: Sequence[Any], tb_logger: Any
) -> Generator[dict[str, Any], None, None]:
    """The batches that are left. The loop asks for one when it has logged, saved and validated the last."""
    done, total = model.steps_done, model.options.total_iter
    workers = model.opt["datasets"]["train"].get("num_worker_per_gpu") or 0
    with (
        model.stop.listening(),
        loading(
            stream, range(done + 1, total + 1), workers=workers, pin_memory=model.device.type == "cuda"
        ) as batches,
        counting(model.opt["name"], done, total, "steps") as advance,
    ):
        try:
            # The loop saves before it validates, and the run may have ended between the two.
            if done and val_loaders and done % model.validator.options.val_freq == 0:
                for loader in val_loaders:
                    model.validation(loader, done, tb_logger, model.validator.options.save_img)
            for batch in _saving_before_an_error(model, batches):
                yield batch
                loss = sum(value for name, value in model.log_dict.items() if re.match("l_(?!d_)", name))
                advance(f"loss {loss:.4g}")
                _end_if_due(model)
            model.save(0, total)  # while a signal still waits for it
        finally:
            if tb_logger is not None:
                tb_logger.flush()


def _saving_before_an_error(
    model: RestorationModel, batches: Iterator[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """A damaged image ends the run, but need not cost it the steps since the last checkpoint."""
    try:
        yield from batches
    except AtdsrError:
        if model.steps_done and ranks.world_size() == 1:  # other ranks would be in the next step by now
            model.save(0, model.steps_done)
            logger.warning(f"Saved at step {model.steps_done}. Mend the data and use --auto_resume.")
        raise


def _end_if_due(model: RestorationModel) -> None:
    step = model.steps_done
    if model.stepper.diverged:
        model.save(0, step)
        raise AtdsrError(
            f"training stopped at step {step}: the loss or its gradient was not finite (NaN or infinite) "
            f"{model.stepper.skipped_in_a_row} times in a row. Check the data, or lower train.optim_g.lr. "
            f"Those steps did not change the weights, "
            f"which are saved in {model.checkpointer.folder.weights(step)}"
        )
    if model.stop.agreed:
        model.save(0, step)
        logger.warning(f"Stopped by a signal and saved at step {step}. Continue with --auto_resume.")
        raise SystemExit(model.stop.exit_code)
