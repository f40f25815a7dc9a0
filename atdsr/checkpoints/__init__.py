"""Checkpoints: read every layout safely, detect the network, carry weights over, write atomically."""

from atdsr.checkpoints.storage import read_torch_file, save_checkpoint, write_torch_file
from atdsr.checkpoints.transfer import LoadReport, load_weights

__all__ = ["LoadReport", "load_weights", "read_torch_file", "save_checkpoint", "write_torch_file"]
