from tests.training.conftest import before_step, project  # noqa: F401
