"""One live run to a folder. The system frees the lock of a process that has died, however it died."""

import time
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from atdsr.errors import AtdsrError

_held: list[BaseFileLock] = []


def claim(run: Path) -> None:
    # Beside the folder, since a new run moves an old folder aside.
    lock = FileLock(run.parent / ".locks" / run.name, thread_local=False)
    try:
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise AtdsrError(
            f"{run}: another run is using this folder. Stop that run, or change `name`"
        ) from None
    except OSError as error:
        raise AtdsrError(f"{run}: cannot be written: {error.strerror}") from error
    _held.append(lock)
    # BasicSR names an archive by the second, and fails if that name is taken.
    while Path(f"{run}_archived_{time.strftime('%Y%m%d_%H%M%S')}").exists():
        time.sleep(0.1)


def release() -> None:
    while _held:
        _held.pop().release()
