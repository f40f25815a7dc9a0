"""However a network is changed, the result is the changed network's."""

import copy
import pickle
import shutil
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrize, prune

from atdsr import networks
from atdsr.archs import akdt_block, atd_layer
from atdsr.fast import backends, plain_layers
from tests.archs.networks import ALL, MAIN, gradients, picture, psnr, scrambled
from tests.fast.test_launch import ROOT, python

# A layer, its FFN, and a linear map in that.
PLACES = {
    "cvpr": ("layers.0.residual_group.layers.1", "convffn", "fc2"),
    "akdt": ("transformer.decoder_level1.0", "ffn", "project_out"),
}


class Adapted(nn.Module):
    """Shows its base's weight, as LoRA's wrappers do."""

    def __init__(self, base):
        super().__init__()
        self.base, self.weight, self.bias = base, base.weight, base.bias

    def forward(self, x):
        return 3 * self.base(x)


def subclassed(ffn, _):
    ffn.__class__ = type("Mine", (type(ffn),), {"forward": lambda self, x, *_: x.sin()})


CHANGES = {
    "swapped": lambda ffn, _: setattr(ffn, "act", nn.Sigmoid()),
    "a setting": lambda ffn, _: setattr(ffn.act, "approximate", "tanh"),
    "wrapped": lambda ffn, last: setattr(ffn, last, Adapted(getattr(ffn, last))),
    "parametrised": lambda ffn, last: parametrize.register_parametrization(
        getattr(ffn, last), "weight", nn.Tanhshrink()
    ),
    "pruned": lambda ffn, last: prune.l1_unstructured(getattr(ffn, last), "weight", 0.5),
    "hooked": lambda ffn, last: getattr(ffn, last).register_forward_hook(lambda *call: -call[2]),
    "patched on the instance": lambda ffn, _: setattr(ffn.act, "forward", torch.sin),
    "subclassed": subclassed,
}


def twins(name, **overrides):
    fast, plain = scrambled(name, **overrides).double(), networks.build_plain(ALL[name], **overrides).double()
    plain.load_state_dict(fast.state_dict())
    return fast, plain


def assert_alike(fast, plain):
    image = picture(fast, 2, 8, 16).requires_grad_()
    with torch.no_grad():
        torch.testing.assert_close(fast(image), plain(image))
    torch.testing.assert_close(*(torch.autograd.grad(net(image).sin().sum(), image) for net in (fast, plain)))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", PLACES)
def test_a_changed_layer_runs_plainly_the_others_stay_fast_and_it_is_said_once(name, change, monkeypatch):
    said = []
    monkeypatch.setattr(backends, "_said", set())
    monkeypatch.setattr(backends.logger, "warning", said.append)
    (layer, ffn, last), (fast, plain) = PLACES[name], twins(name)
    fast(picture(fast, 1, 8, 8))
    for net in (fast, plain):
        CHANGES[change](net.get_submodule(f"{layer}.{ffn}"), last)
    assert_alike(fast, plain)
    assert plain_layers(fast) == [layer]
    assert len(said) == 1 and layer in said[0]


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "patch"),
    [
        ("cvpr", atd_layer.ConvFFN, "forward", lambda self, x, _: x.sin()),
        ("cvpr", atd_layer, "attention", lambda qkv, *_: qkv.chunk(3, dim=-1)[2]),
        ("cvpr", nn.GELU, "forward", lambda self, x: x.sigmoid()),
        ("akdt", akdt_block.ChannelNorm, "forward", lambda self, x: x.tanh()),
        ("akdt", F, "gelu", lambda x, **_: x.sigmoid()),
    ],
)
def test_patched_code_counts_for_as_long_as_it_is_patched(name, owner, attribute, patch, monkeypatch):
    fast, plain = twins(name)
    assert_alike(fast, plain)
    with monkeypatch.context() as patching:
        patching.setattr(owner, attribute, patch)
        assert_alike(fast, plain)
    assert not plain_layers(fast)


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_network_is_the_quantised_plain_one():
    fast, plain = (
        torch.ao.quantization.quantize_dynamic(net.float(), {nn.Linear}) for net in twins("original")
    )
    with torch.no_grad():
        assert psnr(*(net(picture(net, 1, 8, 8)) for net in (fast, plain))) > 60


@pytest.mark.parametrize("name", PLACES)
def test_hooks_see_every_map_unchanged(name):
    seen = []
    for net in twins(name):
        maps = []
        for module in net.modules():
            module.register_forward_hook(lambda *call, maps=maps: maps.append(call[2]))
        with torch.no_grad():
            net(picture(net, 1, 8, 8))
        seen.append(maps)
    torch.testing.assert_close(*seen)


@pytest.mark.parametrize("name", PLACES)
def test_dropout_under_checkpointing_gives_the_right_gradients(name):
    results, (layer, ffn, _) = [], PLACES[name]
    for use_checkpoint in (False, True):
        net = scrambled(name, use_checkpoint=use_checkpoint)
        net.get_submodule(f"{layer}.{ffn}").act = nn.Dropout(0.5)
        results.append(gradients(net, net(picture(net, 2, 8, 8))))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", MAIN)
def test_second_derivatives_pass_through_the_kernels(name):
    def second_derivative(net):
        image = picture(net, 1, 16, 16).requires_grad_()
        (slope,) = torch.autograd.grad(net(image).square().sum(), image, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), image)[0]

    fast, plain = twins(name)
    wanted = second_derivative(plain)
    assert (second_derivative(fast.float()) - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize("name", MAIN)
def test_copies_and_the_replicas_of_data_parallel_stay_fast(name, monkeypatch):
    def on_the_cpu(tensors, devices, detach=False):
        return [[tensor.detach() if detach else tensor.clone() for tensor in tensors] for _ in devices]

    module = sys.modules["torch.nn.parallel.replicate"]
    monkeypatch.setattr(module, "_broadcast_coalesced_reshape", on_the_cpu)
    monkeypatch.setattr(module.comm, "broadcast_coalesced", on_the_cpu)
    net = scrambled(name)
    image = picture(net, 1, 8, 8)
    for other in (copy.deepcopy(net), pickle.loads(pickle.dumps(net)), nn.parallel.replicate(net, [0, 1])[1]):
        assert torch.equal(other(image), net(image)) and not plain_layers(other)


def test_the_switch_gives_the_plain_network(monkeypatch):
    monkeypatch.setenv("ATDSR_PLAIN", "1")
    assert not [m for m in networks.build("atd_tiny").modules() if "fast" in type(m).__module__]


def test_a_branch_with_a_setting_is_an_edit_of_two_files(tmp_path):
    shutil.copytree(ROOT / "atdsr", tmp_path / "atdsr", ignore=shutil.ignore_patterns("bundled"))
    edits = {
        "config.py": {
            "    threshold: float\n": "    echo: float\n",
            '"Channels of the image.")\n': '    echo: float = setting(0.0, "", minimum=0)\n',
            "            threshold=self.threshold,\n": "            echo=self.echo,\n",
        },
        "atd_layer.py": {"        x = x + self.attn_win(qkv)\n": "        x = x + self.config.echo * y\n"},
    }
    for name, additions in edits.items():
        path = tmp_path / "atdsr" / "archs" / name
        for line, added in additions.items():
            assert line in path.read_text()
            path.write_text(path.read_text().replace(line, line + added))
    program = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import torch, atdsr
from atdsr import checkpoints, fast, networks
net, plain = atdsr.build("atd_tiny", echo=0.5), networks.build_plain("atd_tiny", echo=0.5)
plain.load_state_dict(net.state_dict())
path = {str(tmp_path / "net.pth")!r}
checkpoints.save_checkpoint(path, {{"params": net.state_dict()}}, net.network_g())
image = torch.rand(1, 3, 8, 8)
with torch.no_grad():
    torch.testing.assert_close(atdsr.load(path)(image), plain(image))
print(len(fast.plain_layers(net)), len(fast.plain_layers(atdsr.build("atd_tiny"))))
"""
    assert python(program, NUMBA_DISABLE_JIT="1").split() == ["4", "0"]
