from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file

from atdsr.errors import AtdsrError
from atdsr.imaging import perceptual, vgg
from atdsr.imaging.degrade import compress_jpeg
from tests.imaging.samples import photo

CLEAN = photo(51, 70)
DAMAGED = compress_jpeg(CLEAN, 10)


@pytest.mark.filterwarnings("ignore")
def test_scores_are_those_of_the_reference_packages(random_vgg, monkeypatch):
    import DISTS_pytorch
    import lpips

    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    features.load_state_dict({name.removeprefix("features."): x for name, x in load_file(random_vgg).items()})
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: SimpleNamespace(features=features))
    pair = [torch.from_numpy(image / np.float32(255)).permute(2, 0, 1)[None] for image in (DAMAGED, CLEAN)]
    bgr = DAMAGED[..., ::-1], CLEAN[..., ::-1]
    with torch.no_grad():
        expected = (
            lpips.LPIPS(net="vgg", verbose=False)(*pair, normalize=True).item(),
            DISTS_pytorch.DISTS()(*pair).item(),
        )
    assert (perceptual.lpips(*bgr), perceptual.dists(*bgr)) == pytest.approx(expected, abs=1e-5)
    assert min(expected) > 0.005


@pytest.mark.usefixtures("random_vgg")
@pytest.mark.parametrize("metric", [perceptual.lpips, perceptual.dists])
def test_tiles_give_the_whole_images_score(metric, monkeypatch):
    clean = photo(20, 411)
    whole = metric(compress_jpeg(clean, 10), clean)
    monkeypatch.setattr(perceptual, "_TILE", 128)
    assert metric(compress_jpeg(clean, 10), clean) == pytest.approx(whole, abs=1e-6)


def test_without_the_weights_the_message_says_what_to_put_where(tmp_path, monkeypatch):
    def offline(*_):
        raise OSError

    monkeypatch.setenv("ATDSR_WEIGHTS", str(tmp_path))
    with pytest.raises(AtdsrError, match=r"Save https://.* as vgg16\.safetensors in that folder"):
        vgg.weights_file()
    monkeypatch.delenv("ATDSR_WEIGHTS")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(AtdsrError, match="set ATDSR_WEIGHTS"):
        vgg.weights_file()
