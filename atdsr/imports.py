"""`--import`: the user's own code, which registers its types as it loads."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from atdsr.errors import AtdsrError

IMPORT_HELP = "Import your code, which registers its networks, losses or other types. May be repeated."


def import_all(targets: Iterable[str]) -> None:
    for target in targets:
        path = Path(target).expanduser().absolute()
        is_file = path.suffix == ".py" or "/" in target
        if is_file and not path.exists():
            raise AtdsrError(f"--import {target}: no such file")
        name, folder = (path.stem, path.parent) if is_file else (target, Path.cwd())
        # By name from the path, so that a loader's spawned workers can import it too.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        try:
            spec = find_spec(name)
        except (ImportError, ValueError):
            spec = None
        if spec is None:
            raise AtdsrError(f"--import {target}: no such module")
        if is_file and not Path(spec.origin or path).resolve().is_relative_to(path.resolve()):
            raise AtdsrError(
                f"--import {target}: {spec.origin} has the name {name} already; rename your file"
            )
        import_module(name)
