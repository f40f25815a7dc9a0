"""`atdsr prepare` and `atdsr score`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from atdsr.errors import AtdsrError


def prepare(
    gt_dir: Annotated[
        Path, Argument(help="The clean images: a folder, searched to any depth, or SIDD's data.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Gets gt.lmdb and lq.lmdb, or gt and lq.")
    ] = None,
    scale: Annotated[int | None, Option(help="Make LR images as the benchmarks' were made.")] = None,
    lq: Annotated[Path | None, Option(help="Your own degraded images, paired by name.")] = None,
    crop: Annotated[int | None, Option(help="Cut into sub-images of this side, in clean pixels.")] = None,
    step: Annotated[int | None, Option(help="Distance between sub-images.", show_default="--crop")] = None,
    format: Annotated[Literal["lmdb", "folder"], Option(help="An LMDB loads fastest.")] = "lmdb",
    compress: Annotated[
        bool, Option("--compress", help="Store PNG in the LMDB: smaller, but slower.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Only decode every image and name the damaged ones.")
    ] = False,
    skip_damaged: Annotated[bool, Option("--skip-damaged", help="Name damaged images and go on.")] = False,
    threads: Annotated[int | None, Option(min=1, help="Images at a time.", show_default="all cores")] = None,
) -> None:
    """Turn folders of images into a training set."""
    from atdsr.data.plan import Settings, make_plan
    from atdsr.data.prepare import build, check_destination, find_damaged, format_size

    settings = Settings(scale, crop, step, format, compress, skip_damaged or check)
    if output is None and not check:
        raise AtdsrError("give the folder to write to, with -o")
    if output and not check:
        check_destination(output, format, gt_dir, lq)
    plan = make_plan(gt_dir, lq, settings)
    kind = f"pairs at scale {plan.scale}" if plan.has_lq else "clean images"
    size = format_size(plan.disk_bytes())
    typer.echo(f"{len(plan.jobs)} images give {plan.output_count()} {kind}, which need about {size} of disk.")
    if trimmed := plan.trimmed_count():
        typer.echo(f"{trimmed} are trimmed at the right or bottom to a multiple of {plan.scale}.")
    if check or output is None:
        if damaged := find_damaged(plan, threads):
            raise AtdsrError("\n  ".join(["these images cannot be read:", *damaged]))
        typer.echo("Every image can be read.")
        return
    prepared = build(plan, output, threads)
    for problem in prepared.left_out:
        typer.echo(f"left out: {problem}", err=True)
    typer.echo(f"Wrote {prepared.count} {kind}. In an option file:")
    for key, folder in zip(("dataroot_gt", "dataroot_lq"), prepared.folders, strict=False):
        typer.echo(f"  {key}: {json.dumps(str(folder), ensure_ascii=False)}")


def score(
    restored: Annotated[Path, Argument(help="The results: a folder, an LMDB or one image.")],
    gt: Annotated[Path | None, Argument(help="The ground truth, paired by name.")] = None,
    metrics: Annotated[
        list[str] | None,
        Option(
            "--metric",
            help="psnr, ssim, lpips, dists, niqe or any registered one. May be repeated.",
            show_default="psnr, ssim",
        ),
    ] = None,
    luma: Annotated[bool, Option("--luma", help="Score BT.601 luma, as super-resolution papers do.")] = False,
    crop_border: Annotated[int, Option(min=0, help="Pixels to leave out at each edge.")] = 0,
    volumetric: Annotated[bool, Option("--volumetric", help="MATLAB's colour SSIM, as SIDD uses.")] = False,
    scale: Annotated[
        int | None,
        Option(
            min=1, help="Ground truth may be trimmed to a multiple of this.", show_default="--crop-border"
        ),
    ] = None,
    template: Annotated[str, Option(help="A result's name, with {} for the ground truth's.")] = "{}",
    csv: Annotated[Path | None, Option(help="Also write each image's scores to this .csv file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with each mean under its metric.")] = False,
) -> None:
    """Score a folder of results."""
    from atdsr.evaluation.folders import score_folders
    from atdsr.evaluation.report import as_json_text, summary_table, write_csv

    if csv and csv.suffix.lower() != ".csv":
        raise AtdsrError(f"--csv: {csv} does not end in .csv")
    report, trimmed = score_folders(
        restored,
        gt,
        metrics=metrics or (),
        luma=luma,
        crop_border=crop_border,
        volumetric=volumetric,
        scale=scale,
        template=template,
    )
    if trimmed:
        typer.echo(
            f"Trimmed the ground truth of {len(trimmed)} image(s) to a multiple of the scale.", err=True
        )
    typer.echo(as_json_text(report) if as_json else summary_table([report]))
    if csv:
        write_csv(csv, report)
