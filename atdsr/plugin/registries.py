"""BasicSR's registries: adding to them, and telling our entries from everyone else's."""

from typing import Any

from basicsr.utils import registry

from atdsr.options.translation import MODEL, Registered

REGISTRIES = {
    "arch": registry.ARCH_REGISTRY,
    "dataset": registry.DATASET_REGISTRY,
    "loss": registry.LOSS_REGISTRY,
    "metric": registry.METRIC_REGISTRY,
    "model": registry.MODEL_REGISTRY,
}

_offered: dict[tuple[str, str], Any] = {}


def registered() -> Registered:
    """What the registries hold now, which includes whatever the user's launcher has imported."""
    others = {
        kind: {name for name, entry in entries if entry is not _offered.get((kind, name))}
        for kind, entries in REGISTRIES.items()
    }
    ours = _offered["model", MODEL]
    submodels = {name for name, entry in REGISTRIES["model"] if ours in getattr(entry, "__mro__", ())}
    stock = {entry.__name__ for _, entry in REGISTRIES["model"] if entry.__module__.startswith("basicsr.")}
    return Registered(others, submodels, stock)


def offer(kind: str, *entries: Any) -> None:
    """Register each entry unless its name is taken, and give the name up to whoever asks for it later."""
    target = REGISTRIES[kind]
    for entry in entries:
        _offered[kind, entry.__name__] = entry
        if entry.__name__ not in target:
            target.register(entry)

    do_register = target._do_register

    # A project with its own ATD would otherwise fail BasicSR's assertion as soon as we are installed.
    def give_way(name: str, entry: Any, *args: Any, **kwargs: Any) -> None:
        suffixed = any((*args, *kwargs.values()))
        if not suffixed and name in target and target.get(name) is _offered.get((kind, name)):
            del target._obj_map[name]
        do_register(name, entry, *args, **kwargs)

    target._do_register = give_way
