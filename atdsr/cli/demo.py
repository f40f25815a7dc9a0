"""`atdsr demo`."""

from typing import Annotated

import typer


def demo(
    steps: Annotated[int | None, typer.Option(min=1, help="Train each network for this many steps.")] = None,
) -> None:
    """Train a tiny ATD and a tiny AKDT on bundled photographs, and test them on others."""
    from atdsr.demo import PAGE, run_demo

    results = run_demo(steps)
    print("\nPSNR on photographs that the networks did not train on:")
    for result in results:
        print(
            f"  {result.task}: {result.psnr:.2f} dB, against {result.baseline_psnr:.2f} dB "
            f"for {result.baseline} ({result.convention})\n    before and after: {result.pictures}"
        )
    print(f"To look closely, open {PAGE} in a browser.")
