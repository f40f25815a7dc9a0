import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils import prune

from atdsr import networks
from atdsr.errors import AtdsrError
from tests.archs.networks import ALL, MAIN, gradients, picture, psnr, scrambled


@pytest.mark.parametrize("name", MAIN)
def test_images_of_a_batch_do_not_mix(name):
    net = scrambled(name).double()
    images = picture(net, 3, 9, 14)
    torch.testing.assert_close(net(images), torch.cat([net(image[None]) for image in images]))


@pytest.mark.parametrize("name", MAIN)
def test_checkpointing_changes_no_gradient(name):
    results = []
    for use_checkpoint in (False, True):
        net = scrambled(name, use_checkpoint=use_checkpoint)
        results.append(gradients(net, net(picture(net, 2, 16, 16))))
    torch.testing.assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("how", ["autocast", "cast"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", MAIN)
def test_half_precision_follows_float32(name, dtype, how, batch):
    torch.manual_seed(0)
    net = networks.build(ALL[name])
    image = picture(net, batch, 24, 20)
    expected = net(image)
    if how == "cast":
        net, image = net.to(dtype), image.to(dtype)
    with torch.autocast("cpu", dtype, enabled=how == "autocast"):
        output = net(image)
        with torch.no_grad():
            inferred = net(image)
    assert output.dtype == inferred.dtype == image.dtype
    assert min(psnr(output, expected), psnr(inferred, expected)) > 40
    assert all(gradient.isfinite().all() for gradient in gradients(net, output / output.numel()))


@pytest.mark.parametrize("level", [0.0, 1.0])
@pytest.mark.parametrize("name", MAIN)
def test_flat_images_give_finite_outputs_and_gradients(name, level):
    net = networks.build(ALL[name])
    output = net(torch.full_like(picture(net, 1, 16, 16), level))
    assert output.isfinite().all()
    assert all(gradient.isfinite().all() for gradient in gradients(net, output))


@pytest.mark.parametrize("name", MAIN)
def test_inference_follows_a_change_of_weights(name):
    net = networks.build(ALL[name]).eval()
    trained, image = scrambled(name), picture(net, 1, 16, 16)
    with torch.no_grad():
        net(image)
        # Writing through `.data`, as BasicSR's moving average does, leaves no trace on the parameter.
        for parameter, new in zip(net.parameters(), trained.parameters(), strict=True):
            parameter.data.copy_(new)
        torch.testing.assert_close(net(image), trained(image))


@pytest.mark.parametrize("name", MAIN)
def test_training_works_after_inference_mode(name):
    net = scrambled(name)
    image = picture(net, 1, 20, 28)
    with torch.inference_mode():
        inferred = net(image)
    output = net(image)
    output.sum().backward()
    assert psnr(output, inferred) > 100


def test_each_size_is_compiled_by_itself():
    torch.compiler.reset()
    net, graphs = scrambled("no_dictionary", depths=[1], num_heads=[2]), []
    net.compile_blocks(backend=lambda graph, _: graphs.append(graph) or graph.forward)
    for side in (8, 12, 16):
        net(picture(net, 1, side, side))
    assert len(graphs) == 3


FEW_RATES = {"local_dilations": [1, 2], "global_dilations": []}  # quicker to trace


@pytest.mark.parametrize("name", ["cvpr", "akdt"])
def test_compiled_layers_are_whole_graphs_with_the_same_weights(name):
    torch.compiler.reset()
    net = scrambled(name, **({"depths": [2], "num_heads": [2]} if name == "cvpr" else FEW_RATES))
    image, names = picture(net, 2, 16, 16), list(net.state_dict())
    expected = net(image)
    net.compile_blocks(backend="eager", fullgraph=True)
    assert psnr(net(image), expected) > 100
    assert list(net.state_dict()) == names


@pytest.mark.parametrize("name", MAIN)
def test_networks_can_be_copied_and_rebuilt(name):
    net = scrambled(name)
    image = picture(net, 1, 8, 8)
    rebuilt = networks.NETWORKS[net.config.type](**net.config.network_g())
    rebuilt.load_state_dict(net.state_dict())
    for other in (rebuilt, copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert other.config == net.config
        assert torch.equal(other(image), net(image))


@pytest.mark.parametrize("name", ["u_original", "akdt", "no_dictionary"])
def test_identity_start_returns_the_input(name):
    net = networks.build(ALL[name], init="identity")
    image = picture(net, 1, 9, 9)
    torch.testing.assert_close(net(image), image)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_identity_start_interpolates_a_ramp_exactly(scale):
    net = networks.build("atd_tiny", init="identity", upscale=scale)
    side = torch.arange(16.0) / 64
    ramp = (side[:, None] + 2 * side) * torch.tensor([1.0, 0.5, 0.2]).view(1, 3, 1, 1)
    expected = F.interpolate(ramp, scale_factor=scale, mode="bilinear")
    inside = (..., slice(scale, -scale), slice(scale, -scale))
    torch.testing.assert_close(net(ramp)[inside], expected[inside])


@pytest.mark.parametrize(
    "image",
    [torch.zeros(1, 1, 8, 8), torch.zeros(0, 3, 8, 8), torch.zeros(3, 8, 8), torch.zeros(1, 3, 8, 8).byte()],
)
def test_a_wrong_input_is_refused(image):
    with pytest.raises(AtdsrError, match="batch x 3 x height x width"):
        networks.build("akdt_tiny")(image)


def test_inference_follows_a_pruned_depthwise_convolution():
    net = scrambled("original")
    conv = next(module for name, module in net.named_modules() if name.endswith("depthwise_conv.0"))
    prune.l1_unstructured(conv, "weight", 0.3)
    image = picture(net, 1, 8, 8)
    with torch.no_grad():
        conv.weight_orig *= 2
        inferred = net(image)
    torch.testing.assert_close(inferred, net(image))


@pytest.mark.parametrize("name", ["original", "akdt"])
def test_a_margin_is_mirrored_around_the_image_outside_training(name):
    net, with_margin = scrambled(name).double(), scrambled(name, margin=4).double()
    image, edge = picture(net, 1, 8, 16), 4 * net.config.scale
    torch.testing.assert_close(with_margin(image), net(image))
    mirrored = np.pad(image, [(0, 0), (0, 0), (4, 4), (4, 4)], "symmetric" if net.repeats_edge else "reflect")
    torch.testing.assert_close(
        with_margin.eval()(image), net(torch.from_numpy(mirrored))[..., edge:-edge, edge:-edge]
    )
