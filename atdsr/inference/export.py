"""Writing a network as safetensors, `.pth` or an ONNX graph that has been checked."""

import json
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from atdsr.archs import Restorer
from atdsr.checkpoints import save_checkpoint, spandrel
from atdsr.checkpoints.registered import holder_of_weights
from atdsr.errors import AtdsrError
from atdsr.files import atomic_write
from atdsr.inference.tiling import evaluating
from atdsr.networks import ATD

SUFFIXES = (".onnx", ".pth", ".safetensors")
# A rounding can flip one pixel's category, so the largest error would say nothing.
LEAST_PSNR = 50.0
_OPSET = 20


def export(net: Restorer, path: Path, *, half: bool = False) -> dict[tuple[int, int], float]:
    """Write `net` in the format of the extension. For ONNX, returns the PSNR at each size checked."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise AtdsrError(f"{path}: the extension chooses the format, one of {', '.join(SUFFIXES)}")
    if suffix != ".onnx":
        weights, settings = holder_of_weights(net).state_dict(), net.network_g()
        if type(net) is ATD:
            config, weights = spandrel.for_export(net.config, weights)
            settings = config.network_g()
        save_checkpoint(path, {"params": _halved(weights) if half else weights}, settings)
        return {}
    if half:
        raise AtdsrError(f"{path}: ONNX graphs are float32; only .pth and .safetensors store float16")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise AtdsrError(f"{path}: ONNX export needs more packages: pip install onnx onnxruntime onnxscript")
    graph = to_onnx(net)
    multiple = net.config.size_multiple
    # One smaller than a window, and one of several windows; neither square, nor a multiple, nor traced.
    scores = compare_with_pytorch(graph, net, [(5, 7), (max(multiple, 40) + 3, max(2 * multiple, 64) + 9)])
    for (height, width), psnr in scores.items():
        if not psnr >= LEAST_PSNR:
            raise AtdsrError(
                f"{path}: not written: at {width}x{height} the graph matches PyTorch to only "
                f"{psnr:.1f} dB PSNR, and {LEAST_PSNR:g} are needed"
            )
    with atomic_write(path) as file:
        file.write(graph)
    return scores


def _halved(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    halved = {
        name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in weights.items()
    }
    if overflowing := [name for name, tensor in halved.items() if tensor.isinf().any()]:
        raise AtdsrError(f"{overflowing[0]} has values too large for float16")
    return halved


def to_onnx(net: Restorer) -> bytes:
    """A graph from `input` to `output`, both 1 x channels x height x width, for any height and width."""
    config = net.config
    # Tracing takes a count of 0 or 1 for a constant, so every level must see several windows each way.
    side = max(config.size_multiple, 16)
    example = torch.zeros(1, config.in_channels, 3 * side + 1, 4 * side + 2)
    with evaluating(net), _quiet_exporter():
        program = torch.onnx.export(
            net,
            (example,),
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=({2: "height", 3: "width"},),
            opset_version=_OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        model: Any = program.model
        _simplify(model)
    for axis, name in ((2, "height"), (3, "width")):
        model.graph.outputs[0].shape[axis] = name if config.scale == 1 else f"{config.scale}*{name}"
    model.metadata_props.update(scale=str(config.scale), network_g=json.dumps(net.network_g()))
    return program.model_proto.SerializeToString()


def _simplify(model: Any) -> None:
    """The exporter's clean-up without its pattern rewriter, whose time grows as the square of the depth."""
    from onnx_ir.passes import common
    from onnxscript import optimizer

    common.InlinePass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    for step in (
        common.RemoveUnusedNodesPass(),
        common.RemoveUnusedOpsetsPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.NameFixPass(),
        common.ClearMetadataAndDocStringPass(),  # stack traces, with the paths of the exporting machine
    ):
        step(model)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns of its own deprecations and of optional packages, which users cannot help."""
    loggers = {
        logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir"))
    }
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def compare_with_pytorch(
    graph: bytes, net: Restorer, sizes: list[tuple[int, int]]
) -> dict[tuple[int, int], float]:
    """The PSNR of ONNX Runtime's result against the network's, at each height and width."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    scores = {}
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        for size in sizes:
            image = _test_picture(net.config.in_channels, size)
            with evaluating(net):
                expected = net(image)
            actual = torch.from_numpy(session.run(None, {"input": image.numpy()})[0])
            error = (
                (actual - expected).square().mean()
                if actual.shape == expected.shape
                else torch.tensor(math.inf)
            )
            scores[size] = -10 * error.log10().item()
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        raise AtdsrError(f"the exported graph fails in ONNX Runtime: {error}") from error
    return scores


def _test_picture(channels: int, size: tuple[int, int]) -> Tensor:
    """Smooth shapes under a little noise, which is nearer to a photograph than noise alone."""
    generator = torch.Generator().manual_seed(0)
    coarse = torch.rand(1, channels, size[0] // 6 + 2, size[1] // 6 + 2, generator=generator)
    shapes = torch.nn.functional.interpolate(coarse, size, mode="bilinear")
    return (shapes + 0.03 * torch.randn(shapes.shape, generator=generator)).clamp(0, 1)
