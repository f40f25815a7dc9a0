import numpy as np
import pytest
import torch

from atdsr.errors import AtdsrError
from atdsr.imaging.color import to_float
from atdsr.inference.drawing import draw
from atdsr.inference.explain import explain
from tests.inference.small import SMALL, small
from tests.inference.test_pixels import noise


@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("image", [noise(13, 22, 4), noise(1, 1, dtype=np.uint16)], ids=["rgba", "one pixel"])
def test_every_network_is_drawn_on_the_images_own_pixels(kind, image):
    explanation = explain(small(kind), image)
    assert len(explanation.heat_maps) >= 6
    assert all(values.shape == image.shape[:2] for values in explanation.heat_maps.values())
    picture = draw(explanation)
    assert picture.dtype == np.uint8 and picture.shape[2] == 3 and picture.std() > 10


def test_the_maps_are_those_of_the_chosen_layer_and_token():
    net, image = small("u_tpami"), noise(13, 22, 3)
    readings = []  # at half the size
    attention = net.get_submodule("encoders.1.block.layers.0.attn_atd")
    with attention.register_forward_hook(lambda *call: readings.append(call[2])), torch.no_grad():
        net(torch.from_numpy(to_float(image)).permute(2, 0, 1)[None])
    explanation = explain(net, image, layer=2, tokens=[4])
    (values,) = explanation.heat_maps.values()
    np.testing.assert_allclose(values[::2, ::2], readings[0].similarity[0, :7, :11, 4], atol=1e-6)
    np.testing.assert_array_equal(
        explanation.categories[::2, ::2], readings[0].weights.argmax(-1)[0, :7, :11]
    )


def test_dilation_shares_are_the_learned_ones():
    net = small("akdt", local_dilations=[1, 2], global_dilations=[2, 9])
    net.transformer.latent[0].ffn.ldr.noise_est_global.combine_weights.data = torch.tensor([1.0, 3.0]).log()
    local, wide = explain(net, noise(8, 8, 3)).shares["latent 0 ffn"]
    np.testing.assert_allclose(wide, [(2, 0.25), (9, 0.75)], atol=1e-6)
    assert [dilation for dilation, _ in local] == [1, 2]


def test_a_large_picture_is_cropped_where_asked():
    image = noise(4, 3000, 3)
    explanation = explain(small(), image, centre=(2900, 0))
    np.testing.assert_array_equal(explanation.image, to_float(image[:, -512:]))
    assert "512x4 pixels from x=2488" in explanation.title


@pytest.mark.parametrize(
    ("net", "arguments", "message"),
    [
        (small(), {"layer": 2}, "layer must be from 0 to 1"),
        (small(), {"tokens": [6]}, "token must be from 0 to 5"),
        (small(), {"centre": (8, 0)}, "outside"),
        (small("akdt"), {"layer": 0}, "no dictionary"),
        (small(dictionary="none"), {}, "no dictionary"),
    ],
)
def test_what_cannot_be_drawn_is_refused(net, arguments, message):
    with pytest.raises(AtdsrError, match=message):
        explain(net, noise(8, 8, 3), **arguments)


@pytest.mark.parametrize("kind", ["original", "akdt"])
def test_a_margin_is_cut_off_the_maps(kind):
    net, image = small(kind), noise(8, 8, 3)
    mirrored = np.pad(image, [(8, 8), (8, 8), (0, 0)], "symmetric" if net.repeats_edge else "reflect")
    where = {"layer": 0, "tokens": [1]} if kind == "original" else {}
    ours, whole = explain(small(kind, margin=8), image, **where), explain(net, mirrored, **where)
    for cut, full in zip(ours.heat_maps.values(), whole.heat_maps.values(), strict=True):
        np.testing.assert_allclose(cut, full[8:-8, 8:-8], atol=1e-6)
