"""Checkpoints: read every layout safely, detect the network, carry weights over, write atomically."""

from atdsr.checkpoints.loading import Model, load, open_model
from atdsr.checkpoints.locating import locate
from atdsr.checkpoints.storage import read_torch_file, save_checkpoint, write_torch_file
from atdsr.checkpoints.transfer import LoadReport, load_weights

__all__ = [
    "LoadReport",
    "Model",
    "load",
    "load_weights",
    "locate",
    "open_model",
    "read_torch_file",
    "save_checkpoint",
    "write_torch_file",
]
