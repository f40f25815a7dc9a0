"""`atdsr info`, `explain`, `export` and `blend`: the commands that take a trained model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]


def parse_overrides(overrides: list[str] | None) -> dict[str, Any]:
    keys = {}
    for override in overrides or ():
        from atdsr.options.files import parse_override

        if not override.partition("=")[0].strip().isidentifier() or "=" not in override:
            raise AtdsrError(f"--set {override}: expected KEY=VALUE, such as category_size=128")
        (key,), value = parse_override(override)
        keys[key] = value
    return keys


def open_with(model: str, overrides: list[str] | None, param_key: str | None) -> "Model":
    from atdsr.checkpoints import open_model

    return open_model(model, **{"param_key": param_key, **parse_overrides(overrides)})


def check_output(output: Path, overwrite: bool, *inputs: Path) -> None:
    if not output.exists():
        return
    if any(path.exists() and output.samefile(path) for path in inputs):
        raise AtdsrError(f"{output}: is an input, which is never overwritten")
    if not overwrite:
        raise AtdsrError(f"{output}: exists (see --overwrite)")


def info(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A checkpoint, bundled weights, a preset or an option file."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overrides: Overrides = None,
    param_key: ParamKey = None,
) -> None:
    """Say what a network is, and where each of its settings came from."""
    from atdsr.options.facts import facts_of

    facts = facts_of(model, param_key, parse_overrides(overrides))
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    side = facts["macs_input_side"]
    shown = {
        key: facts[key]
        for key in ("file", "preset", "weights", "type", "edition", "scale", "channels")
        if facts.get(key)
    }
    shown |= {
        "parameters": f"{facts['parameters']:,}",
        "MACs": f"{facts['macs'] / 1e9:.2f} G on {side}x{side} input" if facts["macs"] else "unknown",
    }
    for key, value in shown.items():
        typer.echo(f"{key + ':':<12}{value}")
    if facts["spandrel"]:
        typer.echo(f"# {facts['spandrel']}")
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

    opened = open_with(model, overrides, param_key)
    check_output(output, overwrite, image, opened.path)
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
    from atdsr.checkpoints import spandrel
    from atdsr.inference.export import export

    opened = open_with(model, overrides, param_key)
    check_output(output, overwrite, opened.path)
    scores = export(opened.net, output, half=half)
    for (height, width), psnr in scores.items():
        typer.echo(f"ONNX Runtime against PyTorch at {width}x{height}: {psnr:.1f} dB PSNR")
    typer.echo(f"Wrote {output}.")
    if not scores and not opened.net.built_from:
        typer.echo(spandrel.verdict(opened.net.config, exported=True))


def blend(
    first: Annotated[str, typer.Argument(metavar="A", help=_MODEL_HELP)],
    second: Annotated[str, typer.Argument(metavar="B", help="Another, trained from A or A from it.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .safetensors or .pth file.")],
    share: Annotated[float, typer.Option(help="How much of B: 0 gives A, and 1 gives B.")] = 0.5,
    overwrite: Overwrite = False,
) -> None:
    """Interpolate two sets of weights of one network, such as a fidelity stage and a GAN stage."""
    from atdsr.checkpoints import blending, locate, save_checkpoint
    from atdsr.checkpoints.registered import holder_of_weights

    if output.suffix.lower() not in (".pth", ".safetensors"):
        raise AtdsrError(f"{output}: must end in .pth or .safetensors")
    check_output(output, overwrite, locate(first), locate(second))
    net = blending.blend(first, second, share)
    save_checkpoint(output, {"params": holder_of_weights(net).state_dict()}, net.network_g())
    typer.echo(f"Wrote {output}.")
