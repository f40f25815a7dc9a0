"""All is declared in pyproject.toml but the .pth file and the recipes, which have no declarative form."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PTH_FILE = Path("atdsr/plugin/atdsr.pth")


class BuildWithImportHook(build_py):
    """Puts the .pth file at the wheel's root, which is installed as site-packages, where Python reads it.

    The recipes go into the package.
    """

    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from the build folder, but has its own staging folder.
        root = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.mkpath(root)
        self.copy_file(str(PTH_FILE), str(Path(root, PTH_FILE.name)))
        if not self.editable_mode:
            self.copy_tree("options", str(Path(root, "atdsr/options/packaged")))


setup(cmdclass={"build_py": BuildWithImportHook})
