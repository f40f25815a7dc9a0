"""The import hook: makes BasicSR importable beside a current torchvision, then registers the plugin.

It uses the standard library only, and does nothing until something imports `basicsr`.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# BasicSR 1.4.2 imports one function from this module, which torchvision 0.17 removed.
_REMOVED_MODULE = "torchvision.transforms.functional_tensor"


class _RemovedModuleSupplier:
    """Finder and loader of the removed module. It is asked last, so a real one wins."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == _REMOVED_MODULE else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        functional = import_module("torchvision.transforms.functional")
        vars(module)["rgb_to_grayscale"] = functional.rgb_to_grayscale


@contextmanager
def removed_module_supplied() -> Iterator[None]:
    supplier = _RemovedModuleSupplier()
    sys.meta_path.append(supplier)
    try:
        yield
    finally:
        sys.meta_path.remove(supplier)
        # Other libraries try this import to learn torchvision's age, and must not find our fragment.
        if getattr(sys.modules.get(_REMOVED_MODULE), "__loader__", None) is supplier:
            del sys.modules[_REMOVED_MODULE]
            parent, _, child = _REMOVED_MODULE.rpartition(".")
            delattr(sys.modules[parent], child)


def _register() -> None:
    try:
        import_module("atdsr.plugin.registrations")
    except Exception as error:
        # Whoever imports BasicSR may not be using this plugin, so its failure must not stop them.
        warnings.warn(f"atdsr could not register with BasicSR: {error!r}", stacklevel=2)


class _RegisteringLoader:
    """BasicSR's own loader, with our two steps around its work."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with removed_module_supplied():
            self._loader.exec_module(module)
        _register()


class _BasicSRFinder:
    def __init__(self) -> None:
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "basicsr" or self._searching:
            return None
        # The search for the real package comes through here again. Python holds its import lock meanwhile.
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
        return spec


finder = _BasicSRFinder()


def install() -> None:
    """Register now if BasicSR is imported already, and otherwise as soon as it is."""
    if sys.modules.get("basicsr") is not None:
        _register()
    elif finder not in sys.meta_path:
        sys.meta_path.insert(0, finder)
