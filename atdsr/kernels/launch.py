"""Running a kernel on PyTorch's own threads."""

import ctypes
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

import torch
from numba.extending import register_jitable
from torch import Tensor

from atdsr.errors import AtdsrError
from atdsr.kernels.cache import compiled_once
from atdsr.kernels.vectors import LANES

# Code that only kernels call. `inlined` is for what takes or returns vectors, which must stay in registers.
routine = register_jitable(error_model="numpy")
inlined = register_jitable(error_model="numpy", forceinline=True)

# Floats between two threads' scratch. Nearer, one core's reading ahead takes cache lines from the other.
_GAP = 4096

# PyTorch's OpenMP threads spin for milliseconds after each operation, so other threads would fight them
# for the cores. This is OpenMP's entry point on Linux.
_OpenMPTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_on_openmp_threads = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


class Kernel:
    """Decorates `function(first, last, scratch, *arguments)`, which does that range of some tasks.

    Tensors arrive as arrays, and nothing checks an index.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.compiled = compiled_once(function)

    def __call__(self, tasks: int, scratch_size: int, *arguments: Any) -> Tensor:
        """Returns every thread's scratch. The shares are fixed, so sums left there are repeatable."""
        threads = torch.get_num_threads()
        shares = max(1, min(threads, tasks))
        room = -(-scratch_size // LANES) * LANES
        scratch = torch.empty(shares, room + _GAP, dtype=torch.float32, device="cpu")[:, :room]
        own = scratch.numpy()
        arrays = [_array(value) if isinstance(value, Tensor) else value for value in arguments]
        if shares == 1:
            self.compiled(0, tasks, own[0], *arrays)
            return scratch
        self.compiled(0, 0, own[0], *arrays)  # compiles once, before the threads start
        _in_parallel(
            lambda share: self.compiled(
                tasks * share // shares, tasks * (share + 1) // shares, own[share], *arrays
            ),
            shares,
            threads,
        )
        return scratch


def _array(tensor: Tensor) -> Any:
    assert tensor.is_contiguous()
    return tensor.detach().numpy()


def _in_parallel(work: Callable[[int], None], shares: int, threads: int) -> None:
    if _on_openmp_threads is None:
        with ThreadPoolExecutor(shares) as pool:
            list(pool.map(work, range(shares)))
        return
    waiting, errors = iter(range(shares)), []

    def take_shares() -> Iterator[None]:
        try:
            yield
            for share in waiting:
                work(share)
        except BaseException as error:  # ctypes would print it and go on
            errors.append(error)

    # Each thread resumes a generator inside its `try`. Ctrl-C could strike a function before it got there.
    takers = [take_shares() for _ in range(threads)]
    list(map(next, takers))
    _on_openmp_threads(_OpenMPTask(partial(next, map(next, takers))), None, threads, 0)
    if errors:
        raise errors[0]


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a kernel's backward pass. With `once_differentiable`, a second one can be silently wrong."""

    @wraps(backward)
    def checked(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            raise AtdsrError(
                "create_graph: the CPU kernels have no second derivative; set NUMBA_DISABLE_JIT=1"
            )
        return backward(*arguments)

    return checked
