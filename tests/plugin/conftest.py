from tests.options.conftest import workdir

__all__ = ["workdir"]
