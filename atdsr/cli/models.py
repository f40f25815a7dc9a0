"""`atdsr restore`, `info`, `explain` and `export`: the commands that take a trained model."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from atdsr.errors import AtdsrError

if TYPE_CHECKING:
    from atdsr.checkpoints import Model

_MODEL_HELP = "A .pth or .safetensors checkpoint, or the name of bundled weights."
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting that no tensor reveals, such as mean=0.5."),
]
ParamKey = Annotated[str | None, typer.Option(help="Which weights of the file to use; EMA by default.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1...; by default a GPU if there is one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]


@contextmanager
def _importing() -> Iterator[None]:
    """Searching torch's modules for garbage, as they load and again at exit, is a fifth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _open(model: str, overrides: list[str] | None, param_key: str | None) -> "Model":
    from atdsr.checkpoints import open_model

    keys = {}
    for override in overrides or ():
        from atdsr.options.files import parse_override

        if not override.partition("=")[0].strip().isidentifier() or "=" not in override:
            raise AtdsrError(f"--set {override}: expected KEY=VALUE, such as category_size=128")
        (key,), value = parse_override(override)
        keys[key] = value
    return open_model(model, **{"param_key": param_key, **keys})


def _check_output(output: Path, overwrite: bool, *inputs: Path) -> None:
    if not output.exists():
        return
    if any(path.exists() and output.samefile(path) for path in inputs):
        raise AtdsrError(f"{output}: is an input, which is never overwritten")
    if not overwrite:
        raise AtdsrError(f"{output}: exists (see --overwrite)")


def restore(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Images, or folders of them.")],
    model: Annotated[str, typer.Option("--model", "-m", metavar="MODEL", help=_MODEL_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the results, which are PNG.")
    ],
    overwrite: Overwrite = False,
    skip_existing: Annotated[
        bool, typer.Option("--skip-existing", help="Leave out images whose output exists, to continue a run.")
    ] = False,
    self_ensemble: Annotated[
        bool,
        typer.Option("--self-ensemble", help="Average the eight flips and turns: better, 8 times slower."),
    ] = False,
    memory_gb: Annotated[
        float | None,
        typer.Option(help="The network's memory budget, 2 by default. Larger images go in tiles."),
    ] = None,
    tile: Annotated[
        int | None, typer.Option(help="The side of a tile in input pixels, in place of the budget.")
    ] = None,
    precision: Annotated[Literal["fp32", "bf16", "fp16"], typer.Option(help="Number format.")] = "fp32",
    device: Device = None,
    overrides: Overrides = None,
    param_key: ParamKey = None,
) -> None:
    """Restore images of any size with a trained model."""
    if overwrite and skip_existing:
        raise AtdsrError("--overwrite and --skip-existing contradict each other")
    with _importing():
        from atdsr.inference.devices import choose_device
        from atdsr.inference.folders import restore_files
        from atdsr.inference.pixels import PixelRestorer, Settings

    net = _open(model, overrides, param_key).net.to(choose_device(device))
    settings = Settings(memory_gb=memory_gb, tile=tile, self_ensemble=self_ensemble, precision=precision)
    outcome = restore_files(
        PixelRestorer(net, settings),
        inputs,
        output,
        existing="overwrite" if overwrite else "skip" if skip_existing else "fail",
    )
    for path in outcome.passed_over:
        typer.echo(f"{path}: passed over, not a known kind of image", err=True)
    counts = {"in tiles": outcome.tiled, "skipped as already there": outcome.skipped}
    remarks = "".join(f", {len(paths)} {remark}" for remark, paths in counts.items() if paths)
    typer.echo(f"Restored {len(outcome.written)} image(s) into {output}{remarks}.")
    outcome.raise_for_failures()


def info(
    model: ModelArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overrides: Overrides = None,
    param_key: ParamKey = None,
) -> None:
    """Say what a checkpoint is, and where each of its settings came from."""
    facts = _open(model, overrides, param_key).facts()
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    side = facts["macs_input_side"]
    shown = {
        key: facts[key] for key in ("file", "weights", "type", "edition", "scale", "channels") if facts[key]
    }
    shown |= {
        "parameters": f"{facts['parameters']:,}",
        "MACs": f"{facts['macs'] / 1e9:.2f} G on {side}x{side} input",
    }
    for key, value in shown.items():
        typer.echo(f"{key + ':':<12}{value}")
    typer.echo("\nnetwork_g:")
    for key, value in facts["network_g"].items():
        typer.echo(f"  {f'{key}: {json.dumps(value)}':<38} # {facts['sources'][key]}")


def explain(
    model: ModelArgument,
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The picture to look at.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG to write.")],
    layer: Annotated[
        int | None, typer.Option(help="ATD's layer, counted from 0; by default the most varied.")
    ] = None,
    tokens: Annotated[
        list[int] | None, typer.Option("--token", help="A token to draw; by default six unlike ones.")
    ] = None,
    centre: Annotated[
        tuple[int, int] | None, typer.Option(metavar="X Y", help="Where to crop a large picture.")
    ] = None,
    overwrite: Overwrite = False,
    overrides: Overrides = None,
    param_key: ParamKey = None,
) -> None:
    """Draw ATD's token similarities and categories, or AKDT's noise estimates and dilation shares."""
    from atdsr.imaging.files import read_image, write_image
    from atdsr.inference.drawing import draw
    from atdsr.inference.explain import explain

    opened = _open(model, overrides, param_key)
    _check_output(output, overwrite, image, opened.path)
    explanation = explain(
        opened.net, read_image(image).pixels, layer=layer, tokens=tokens or (), centre=centre
    )
    write_image(output, draw(explanation))
    typer.echo(f"Wrote {output}: {explanation.title}.")


def export(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .onnx, .safetensors or .pth file.")],
    half: Annotated[
        bool, typer.Option("--half", help="Store the weights as float16, in half the space.")
    ] = False,
    overwrite: Overwrite = False,
    overrides: Overrides = None,
    param_key: ParamKey = None,
) -> None:
    """Write a model as ONNX, safetensors or .pth, by the extension."""
    from atdsr.inference.export import export

    opened = _open(model, overrides, param_key)
    _check_output(output, overwrite, opened.path)
    scores = export(opened.net, output, half=half)
    for (height, width), psnr in scores.items():
        typer.echo(f"ONNX Runtime against PyTorch at {width}x{height}: {psnr:.1f} dB PSNR")
    typer.echo(f"Wrote {output}.")
