"""Loading the stream in worker processes that outlive a stop signal, but never the run."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import cv2
from torch.utils.data import DataLoader, Dataset

from atdsr.data.stream import SampleStream
from atdsr.errors import AtdsrError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Batches(Dataset):
    def __init__(self, stream: SampleStream) -> None:
        self.stream = stream

    def __getitem__(self, step: int) -> dict[str, Any] | AtdsrError:
        try:
            return self.stream[step]
        except AtdsrError as error:
            return error  # raised in a worker, its message would be buried in that worker's traceback


def _start_worker(_: int) -> None:
    # Ctrl-C, torchrun and Slurm signal every process of a job. If the workers died of that,
    # PyTorch would abort the main process before it had saved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    cv2.setNumThreads(0)


@contextmanager
def _stop_signals_held() -> Iterator[None]:
    """Workers inherit the mask, which protects them until `_start_worker` runs."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _raising(batches: Iterator[Any], workers: Sequence[BaseProcess]) -> Iterator[dict[str, Any]]:
    try:
        for batch in batches:
            if isinstance(batch, AtdsrError):
                raise batch
            yield batch
    except (ConnectionError, EOFError) as error:
        # A dying worker hangs up a moment before PyTorch can see it dead and raise this itself.
        ended = wait([worker.sentinel for worker in workers], timeout=1)
        for worker in workers:
            if worker.sentinel in ended:
                raise RuntimeError(f"DataLoader worker (pid {worker.pid}) exited unexpectedly") from error
        raise


@contextmanager
def loading(
    stream: SampleStream, steps: range, *, workers: int, pin_memory: bool = False
) -> Iterator[Iterator[dict[str, Any]]]:
    """The batches of `steps`, in order. The workers end with the block."""
    loader = DataLoader(
        _Batches(stream),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=pin_memory,
        worker_init_fn=_start_worker,
    )
    with _stop_signals_held():
        batches: Any = iter(loader)
    try:
        yield _raising(batches, batches._workers if workers else [])
    finally:
        if workers:
            # PyTorch has no public way to end them early, and its last resort is the SIGTERM they ignore.
            batches._shutdown_workers()
            for worker in batches._workers:
                worker.kill()
