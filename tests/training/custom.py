"""What a user might register: they know nothing of this package."""

import random

import numpy as np
import torch
from torch import nn


class NormNet(nn.Module):
    """Has running statistics and dropout."""

    def __init__(self, upscale=2, width=4):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.Dropout(0.2),
            nn.Conv2d(width, 3 * upscale**2, 3, padding=1),
            nn.PixelShuffle(upscale),
        )

    def forward(self, x):
        return self.body(x)


class DrawnDataset(torch.utils.data.Dataset):
    """Draws from all three global generators."""

    def __init__(self, opt):
        self.opt = opt

    def __len__(self):
        return self.opt.get("length", 3)

    def __getitem__(self, index):
        gt = (torch.rand(3, 16, 16) + random.random() + np.random.rand()) / 3
        return {"lq": gt[:, ::2, ::2].clone(), "gt": gt, "lq_path": f"drawn/{index}.png"}


class CubeLoss(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, output, gt):
        return self.gain * (output - gt).abs().pow(3).mean()


def largest_error(img, img2, **kwargs):
    return np.abs(img.astype(float) - img2).max()
