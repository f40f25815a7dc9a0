"""Keeping compiled kernels on disk. The cache only saves time, so no trouble with it may stop a run."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, codegen

from atdsr.fast.backends import say_once
from atdsr.fast.cpu.vectors import LANES

# Numba notices a change to a kernel's own file, but not to the routines that it calls. And unlike processors
# that shared a name could overwrite each other's code.
VERSION = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    + f"{LANES}{codegen.get_host_cpu_features()}".encode()
).hexdigest()[:12]


class _InUsersFolder(caching.CompileResultCacheImpl):
    # Beside the source, where Numba would put them, the files would outlast `pip uninstall`.
    _locator_classes: Any = (caching.UserProvidedCacheLocator, caching.UserWideCacheLocator)


class _Cache(caching.FunctionCache):
    _impl_class = _InUsersFolder

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba's key would add the function's closure, which differs in every process.
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = self._load(sig, target_context)
        if loaded is None:
            say_once("Compiling the CPU kernels, which takes about ten seconds. Later runs reuse them.")
        return loaded

    def _load(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a file that was cut short can fail in any way
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def keep_on_disk(compiled: Any) -> Any:
    """Have a Numba function compile only if no earlier process has. Its name must include `VERSION`."""
    with suppress(RuntimeError):  # With no folder to write to, each process compiles for itself.
        compiled._cache = _Cache(compiled.py_func)
    return compiled
