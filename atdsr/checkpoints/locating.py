"""From what a user calls a model to its file."""

from pathlib import Path

BUNDLED_FOLDER = Path(__file__).with_name("bundled")


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED_FOLDER.glob("*.safetensors"))}


def locate(model: str | Path) -> Path:
    """The file of that name if there is one, else the bundled weights so named, else the path as given."""
    path = Path(model)
    return path if path.is_file() else bundled_models().get(str(model), path)
