import pytest

pytest.importorskip("basicsr")

from basicsr.utils import registry

from atdsr.training.model import RestorationModel
from tests.training.runs import make_images


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A working directory with five training and three validation images."""
    monkeypatch.chdir(tmp_path)
    make_images("train", 5, seed=0)
    make_images("val", 3, seed=10)
    return tmp_path


@pytest.fixture
def register(monkeypatch):
    """`register("ARCH", thing)` adds to one of BasicSR's registries for this test, and returns the name."""

    def add(kind, thing):
        monkeypatch.setitem(getattr(registry, f"{kind}_REGISTRY")._obj_map, thing.__name__, thing)
        return thing.__name__

    return add


@pytest.fixture
def before_step(monkeypatch):
    """`before_step(action)` calls `action(model, step)` ahead of each step, in forks too. None ends that."""
    original = RestorationModel.optimize_parameters

    def install(action):
        def optimize_parameters(model, step):
            if action:
                action(model, step)
            original(model, step)

        monkeypatch.setattr(RestorationModel, "optimize_parameters", optimize_parameters)

    return install
