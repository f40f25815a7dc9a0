import numpy as np
from typer.testing import CliRunner

from atdsr.cli.main import app


def run(*arguments):
    """A command's result; its errors are raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def levels(tensor, white=255):
    return np.rint(tensor.permute(1, 2, 0).numpy() * white).astype(int)
