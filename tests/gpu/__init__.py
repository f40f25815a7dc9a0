"""What `make gpu` runs. Without a GPU the CPU stands in, on fewer cases, so that these stay working."""

import torch

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"


def cases(*values):
    return values if HAS_GPU else values[:1]
