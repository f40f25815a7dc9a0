"""Real-ESRGAN's degradations, from BasicSR and from us: `python -m benchmarks.degradations`.

Both run on one CPU thread, at x4, with the same 256-pixel patches and settings. BasicSR's are made for a GPU.
"""

import tempfile
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import torch
from basicsr.data.realesrgan_dataset import RealESRGANDataset
from basicsr.models import realesrnet_model
from basicsr.utils import DiffJPEG
from torch.utils.data import default_collate

from atdsr.data import DegradedDataset
from atdsr.imaging.degradations.real_esrgan import RealESRGAN
from atdsr.imaging.files import write_image
from benchmarks.data import median_seconds, photograph

IMAGES, BATCH = 24, 4


def main() -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    keys = RealESRGAN(type="real_esrgan").model_dump(mode="json") | {"scale": 4, "gt_size": 256}
    keys |= {
        "blur_kernel_size": 21,
        "blur_kernel_size2": 21,
        "use_hflip": True,
        "use_rot": False,
        "gt_usm": False,
    }
    with tempfile.TemporaryDirectory() as folder:
        for number in range(IMAGES):
            write_image(Path(folder, f"{number}.png"), photograph(400, 400, number))
        Path(folder, "list.txt").write_text("".join(f"{number}.png\n" for number in range(IMAGES)))
        files = {"dataroot_gt": folder, "meta_info": f"{folder}/list.txt", "io_backend": {"type": "disk"}}
        stock = RealESRGANDataset(keys | files)
        jpeg = DiffJPEG(differentiable=False)
        # On a CPU, DiffJPEG's result is channels last, and BasicSR's own filter2D cannot take a view of that.
        model = mock.Mock(opt=keys, device="cpu", jpeger=lambda *x, **k: jpeg(*x, **k).contiguous())
        block = {"name": "x", "type": "DegradedDataset", "phase": "train", "scale": 4, "gt_size": 256}
        ours = DegradedDataset(block | {"dataroot_gt": folder, "degradations": "real_esrgan"})
        rng = np.random.default_rng(0)

        def by_basicsr() -> None:
            for start in range(0, IMAGES, BATCH):
                batch = default_collate([stock[start + index] for index in range(BATCH)])
                realesrnet_model.RealESRNetModel.feed_data(model, batch)

        seconds = median_seconds([by_basicsr, lambda: [ours.sample(n, 256, rng) for n in range(IMAGES)]], 3)
    print(f"BasicSR {IMAGES / seconds[0]:.1f} samples/s, ours {IMAGES / seconds[1]:.1f}")


if __name__ == "__main__":
    main()
