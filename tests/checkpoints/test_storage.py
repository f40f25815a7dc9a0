import errno
import os

import pytest
import torch

import atdsr
from atdsr.checkpoints import load_weights, locating, read_torch_file, save_checkpoint, write_torch_file
from atdsr.errors import AtdsrError
from tests.inference.small import same_weights, saved, small


@pytest.mark.parametrize("key", ["params_ema", "params-ema", "params", "state_dict", None])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
def test_every_layout_loads(tmp_path, key, prefix):
    net = small("cvpr")
    weights = {prefix + name: tensor for name, tensor in net.state_dict().items()}
    torch.save({key: weights, "iter": 5} if key else weights, tmp_path / "net.pth")
    assert same_weights(atdsr.load(tmp_path / "net.pth"), net)
    other = small("cvpr", seed=1)
    report = load_weights(other, tmp_path / "net.pth", param_key="params")
    assert report.exact and report.param_key == key and same_weights(other, net)


def test_half_precision_in_the_legacy_format_without_the_index_loads(tmp_path):
    net = small().half()
    weights = {name: tensor for name, tensor in net.state_dict().items() if "index" not in name}
    torch.save(weights, tmp_path / "net.pth", _use_new_zipfile_serialization=False)
    assert same_weights(atdsr.load(tmp_path / "net.pth"), net.float())


def test_ema_is_preferred_unless_another_key_is_named(tmp_path):
    raw, ema = small(seed=1), small(seed=2)
    for name in ("net.safetensors", "net.pth"):
        path = tmp_path / name
        save_checkpoint(
            path, {"params": raw.state_dict(), "params_ema": ema.state_dict()}, raw.config.network_g()
        )
        assert same_weights(atdsr.load(path), ema)
    assert same_weights(atdsr.load(path, param_key="params"), raw)
    with pytest.raises(AtdsrError, match="no weights under 'parms'"):
        atdsr.load(path, param_key="parms")


def test_a_bundled_name_serves_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(locating, "BUNDLED_FOLDER", tmp_path / "bundled")
    bundled, own = small(seed=1), small(seed=2)
    saved(bundled, tmp_path / "bundled/denoise.safetensors")
    (tmp_path / "denoise").mkdir()  # such as last time's output folder
    assert same_weights(atdsr.load("denoise"), bundled) and load_weights(small(), "denoise").exact
    (tmp_path / "denoise").rmdir()
    saved(own, tmp_path / "denoise")
    assert same_weights(atdsr.load("denoise"), own)
    with pytest.raises(AtdsrError, match="denoiser: no such file, and the bundled models are denoise"):
        atdsr.load("denoiser")


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickled_call_is_not_run(tmp_path):
    torch.save({"params": small().state_dict(), "extra": MakesFolder(tmp_path / "ran")}, tmp_path / "net.pth")
    with pytest.raises(AtdsrError, match=r"net\.pth: holds a Python object \(\w+\.mkdir\)"):
        atdsr.load(tmp_path / "net.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["net.pth", "net.safetensors"])
def test_unreadable_files_are_named(tmp_path, name):
    path = saved(small(), tmp_path / name)
    whole = path.read_bytes()
    for content in (b"", whole[:100], whole[:-100], b"<!DOCTYPE html>", b"version https://git-lfs"):
        path.write_bytes(content)
        with pytest.raises(AtdsrError, match=name):
            atdsr.load(path)
    path.unlink()
    with pytest.raises(AtdsrError, match=f"{name}: no such file"):
        atdsr.load(path)


@pytest.mark.parametrize("content", [[1, 2], {}, {"iter": 3, "optimizers": []}, torch.zeros(2)])
def test_a_file_without_weights_is_refused(tmp_path, content):
    torch.save(content, tmp_path / "5.state")
    with pytest.raises(AtdsrError, match=r"5\.state: holds"):
        atdsr.load(tmp_path / "5.state")


def test_a_failed_write_raises_and_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "state.pth"
    write_torch_file(path, {"iter": 1})

    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(AtdsrError, match="No space left"):
        write_torch_file(path, {"iter": 2})
    assert read_torch_file(path) == {"iter": 1} and list(tmp_path.iterdir()) == [path]
