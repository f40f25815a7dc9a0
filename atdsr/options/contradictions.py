"""Checks across the blocks of an option file, and against the disk. The options may still be malformed."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from atdsr.checkpoints import locate
from atdsr.data.options import as_list
from atdsr.options.problems import Problems
from atdsr.options.translation import Registered, block_at, blocks_under

_DATASET_PATH = re.compile(r"dataroot_(gt|lq)|meta_info_file|pairs_file")
_RUN_PATH = re.compile(r"pretrain_network_.*|resume_state|(experiments|results)_root")


def check_parts(options: dict[str, Any], problems: Problems, *, is_train: bool, our_model: bool) -> None:
    """Whether the file has what its kind of run needs."""
    datasets = block_at(options, "datasets")
    phases = ("train", "val") if is_train else ("test", "val")
    for key in datasets:
        if key.split("_")[0] not in phases or key.startswith("train_"):
            usual = (
                "'train', 'val' or 'val_...' in training" if is_train else "'test' or 'test_...' in a test"
            )
            problems.add(["datasets", key], f"must be called {usual}")
    names = Counter(
        str(block.get("name")) for at, block in blocks_under(options, "datasets") if at[1] != "train"
    )
    for name in (name for name, count in names.items() if count > 1):
        problems.add(
            ["datasets"], f"two sets have the name '{name}', so one's results would replace the other's"
        )

    if is_train:
        if "train" not in datasets:
            problems.add(["datasets", "train"], "is required for training")
        elif our_model:
            _check_batches(block_at(datasets, "train"), problems)
        if options.get("train") is None:
            problems.add(["train"], "is required for training")
        elif our_model:
            _check_gan(options, problems)
    else:
        if not datasets:
            problems.add(["datasets"], "a test needs a set, such as 'test_1'")
        if not block_at(options, "path").get("pretrain_network_g"):
            problems.add(["path", "pretrain_network_g"], "a test needs weights")
    if (
        our_model
        and not is_train
        and not any(block_at(options, "val").get(key) for key in ("metrics", "save_img"))
    ):
        problems.add(["val"], "the test would produce nothing: set metrics or save_img")


def _check_gan(options: dict[str, Any], problems: Problems) -> None:
    parts = {f"train.{key}": block_at(options, "train", key) for key in ("optim_d", "gan_opt")}
    parts["network_d"] = block_at(options, "network_d")
    if given := [key for key, block in parts.items() if block]:
        for key in (key for key in parts if key not in given):
            problems.add([key], f"is required beside {given[0]}")


def _check_batches(dataset: dict[str, Any], problems: Problems) -> None:
    if not (dataset.get("batch_size_per_gpu") or dataset.get("mini_batch_sizes")):
        problems.add(["datasets", "train", "batch_size_per_gpu"], "is required for training")


def named_paths(options: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], dict[str, Any], str]]:
    """Each path in the options, as the location of its block, the block and its key."""
    blocks = [(at, block, _DATASET_PATH) for at, block in blocks_under(options, "datasets")]
    for location, block, pattern in [*blocks, (("path",), block_at(options, "path"), _RUN_PATH)]:
        for key, value in block.items():
            if value is not None and pattern.fullmatch(key):
                yield location, block, key


def expand_home(path: Any) -> Any:
    """`~` spelt out, in one path or a list of them."""
    if isinstance(path, list):
        return [expand_home(item) for item in path]
    return os.path.expanduser(path) if isinstance(path, str) else path  # noqa: PTH111 (never raises)


def check_paths(
    options: dict[str, Any], registered: Registered, problems: Problems, *, resuming: bool
) -> None:
    resuming = resuming or bool(block_at(options, "path").get("resume_state"))
    for location, block, key in named_paths(options):
        if location[0] == "datasets":
            # Another dataset's root need not be on a disk.
            needed = registered.is_ours("dataset", block.get("type"))
        else:
            used = key == "pretrain_network_g" or (key == "pretrain_network_d" and "network_d" in options)
            needed = key == "resume_state" or (used and not resuming)
        for path in as_list(block[key]) if needed else []:
            if isinstance(path, str) and (reason := _why_missing(path, weights=key == "pretrain_network_g")):
                problems.add([*location, key], f"{path} {reason}")


def _why_missing(path: str, *, weights: bool) -> str | None:
    try:
        path = expand_home(path)
        # Not Path.stat, which takes "" for the working directory.
        os.stat(locate(path) if weights and path else path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return "does not exist"
    except (OSError, ValueError) as error:
        return f"cannot be read: {getattr(error, 'strerror', error)}"
    return None
