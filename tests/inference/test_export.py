"""Tracing costs seconds a layer, so three small graphs stand here for what scripts/check_onnx.py covers."""

import json

import pytest
import torch

from atdsr.errors import AtdsrError
from atdsr.inference import export as exporting
from atdsr.inference.export import compare_with_pytorch, export
from tests.inference.small import small

onnx = pytest.importorskip("onnx")


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [
        ("cvpr", {"category_size": 48, "upscale": 3}),
        ("u_tpami", {"depths": [1] * 4, "in_chans": 1}),
        ("akdt", {"local_dilations": [2], "global_dilations": [], "ffn": "plain"}),
    ],
)
def test_the_graph_takes_any_size(tmp_path, monkeypatch, kind, overrides):
    net, path = small(kind, **overrides), tmp_path / "net.onnx"
    assert len(export(net, path)) == 2
    graph = path.read_bytes()
    assert min(compare_with_pytorch(graph, net, [(1, 1), (1, 20), (16, 16), (37, 11)]).values()) > 80
    model = onnx.load_from_string(graph)
    onnx.checker.check_model(model)
    assert (
        json.loads({item.key: item.value for item in model.metadata_props}["network_g"])
        == net.config.network_g()
    )
    assert b".py" not in graph and list(tmp_path.iterdir()) == [path]

    # The check must catch a graph that is not this network's, or that gives no numbers.
    monkeypatch.setattr(exporting, "to_onnx", lambda _: graph)
    for wrong in (small(kind, seed=1, **overrides), small(kind, disturbance=torch.nan, **overrides)):
        with pytest.raises(AtdsrError, match=r"wrong\.onnx: not written"):
            export(wrong, tmp_path / "wrong.onnx")
    assert not (tmp_path / "wrong.onnx").exists()


def test_missing_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "find_spec", lambda _: None)
    with pytest.raises(AtdsrError, match="pip install onnx"):
        export(small(), tmp_path / "net.onnx")
