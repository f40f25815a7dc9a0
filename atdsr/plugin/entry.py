"""Our `parse_options`. BasicSR's runs code from the file, ignores typos and writes in site-packages."""

import argparse
import random
import shlex
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import basicsr
import torch.distributed
from basicsr.utils import set_random_seed
from basicsr.utils.dist_util import get_dist_info

from atdsr.allocator import reuse_freed_memory
from atdsr.files import atomic_write
from atdsr.imports import import_all
from atdsr.options import load_options
from atdsr.options.files import to_yaml
from atdsr.options.ownership import names_our_types
from atdsr.plugin import doctor, lock, other_models
from atdsr.plugin.arguments import parse_arguments, peek_arguments
from atdsr.plugin.checking import check_run
from atdsr.plugin.distributed import init_distributed
from atdsr.plugin.failures import print_errors_plainly
from atdsr.plugin.logs import reset_logger
from atdsr.plugin.pipeline import prepare_run
from atdsr.plugin.registries import registered
from atdsr.training import ranks

Parsed = tuple[dict[str, Any], argparse.Namespace]

_ORIGINALS = "_before_atdsr"


def parse_if_ours(root_path: str, is_train: bool, pipeline: dict[str, Any]) -> Parsed | None:
    """What BasicSR's `parse_options` returns, or None for a file that names none of our types."""
    undo_patches(pipeline)
    peeked = peek_arguments()
    import_all(peeked.imports)
    if peeked.opt is None or not names_our_types(peeked.opt, peeked.force_yml, registered()):
        return None
    # What `atdsr` does for its own commands.
    print_errors_plainly()
    reuse_freed_memory()
    # The stock commands pass the folder that BasicSR is installed in; a project's launcher passes its own.
    if Path(root_path).resolve() == Path(basicsr.__file__).resolve().parents[1]:
        root_path = str(Path.cwd())
    return parse_options(root_path, is_train, parse_arguments(None, is_train=is_train), pipeline)


def parse_options(
    root_path: str, is_train: bool, args: argparse.Namespace, pipeline: dict[str, Any]
) -> Parsed:
    """Load the options and prepare the run. `pipeline` is the globals of the module that will run it."""
    import_all(args.imports)
    names = registered()
    resolved = load_options(
        args.opt, args.force_yml, is_train, registered=names, resuming=is_train and args.auto_resume
    )
    opt = deepcopy(resolved)
    opt.update(is_train=is_train, auto_resume=args.auto_resume, root_path=root_path)

    opt["dist"] = args.launcher != "none" and not args.check
    if opt["dist"]:
        init_distributed(args.launcher, opt.get("dist_params"), use_gpu=opt["num_gpu"] != 0)
    opt["rank"], opt["world_size"] = get_dist_info()
    _seed(opt)

    if args.debug:
        _shorten_intervals(opt)
    for key, dataset in opt["datasets"].items():
        dataset["phase"] = key.split("_")[0]
        if "scale" in opt:
            dataset["scale"] = opt["scale"]
    if args.check:
        print(check_run(opt, our_model=names.is_ours("model", opt["model_type"])))
        raise SystemExit(0)
    _lay_out_folders(opt)
    ranks.on_main(lambda: lock.claim(Path(opt["path"]["log"])))

    if opt["rank"] == 0:
        doctor.warn_before_run(opt)
    reset_logger()
    before = dict(pipeline)
    prepare = prepare_run if names.is_ours("model", opt["model_type"]) else other_models.prepare_run
    if find_state := prepare(opt, pipeline):
        pipeline["load_resume_state"] = partial(_start_with, find_state, root_path)
    _store_options(resolved, opt, Path(args.opt).name, pipeline)
    pipeline[_ORIGINALS] = {name: value for name, value in before.items() if pipeline[name] is not value}
    return opt, args


def undo_patches(pipeline: dict[str, Any]) -> None:
    """A run patches its pipeline's module, and the next one in this process must not inherit that."""
    pipeline.update(pipeline.pop(_ORIGINALS, {}))
    lock.release()


def _seed(opt: dict[str, Any]) -> None:
    opt["seed_was_drawn"] = opt["manual_seed"] is None
    if opt["seed_was_drawn"]:
        drawn = [random.SystemRandom().randint(1, 10000)]
        if opt["dist"]:
            torch.distributed.broadcast_object_list(drawn)
        opt["manual_seed"] = drawn[0]
    set_random_seed(opt["manual_seed"] + opt["rank"])


def _shorten_intervals(opt: dict[str, Any]) -> None:
    """`--debug`, as in BasicSR. There, any name that contains "debug" does this too."""
    if not opt["name"].startswith("debug"):
        opt["name"] = f"debug_{opt['name']}"
    if opt["is_train"]:
        opt.setdefault("logger", {}).update(print_freq=1, save_checkpoint_freq=8)
        if opt.get("val"):
            opt["val"]["val_freq"] = 8


def _lay_out_folders(opt: dict[str, Any]) -> None:
    path = opt["path"]
    # BasicSR makes a folder for every key that it does not know to be something else.
    experiments = path.pop("experiments_root", None) or "experiments"
    results = path.pop("results_root", None) or "results"
    run = Path(opt["root_path"], experiments if opt["is_train"] else results, opt["name"])
    path.update(log=str(run), visualization=str(run / "visualization"))
    if opt["is_train"]:
        path.update(
            experiments_root=str(run),
            models=str(run / "models"),
            training_states=str(run / "training_states"),
        )
    else:
        path["results_root"] = str(run)


def _start_with(find_state: Callable[[dict[str, Any]], Any], root_path: str, opt: dict[str, Any]) -> Any:
    """In place of `load_resume_state`, just before which `train_pipeline` overwrites `root_path`."""
    opt["root_path"] = root_path
    return find_state(opt)


def _store_options(
    resolved: dict[str, Any], opt: dict[str, Any], name: str, pipeline: dict[str, Any]
) -> None:
    """BasicSR keeps a copy of the file, which lacks its bases and overrides, and none for a test."""

    def store(*_: Any) -> None:
        if opt["rank"] == 0:
            command = "".join(f"# {line}\n" for line in shlex.join(sys.argv).splitlines())
            values = resolved | {"manual_seed": opt["manual_seed"]}
            with atomic_write(Path(opt["path"]["log"], name)) as file:
                file.write(f"# The resolved options of\n{command}{to_yaml(values)}".encode(errors="replace"))

    if opt["is_train"]:
        pipeline["copy_opt_file"] = store
    elif make_exp_dirs := pipeline.get("make_exp_dirs"):

        def make_and_store(opt: dict[str, Any]) -> None:
            make_exp_dirs(opt)
            store()

        pipeline["make_exp_dirs"] = make_and_store
