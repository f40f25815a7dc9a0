"""The model that BasicSR's pipelines drive."""

# Importing BasicSR registers the model, which cannot happen while the model's module is half imported.
import basicsr  # noqa: F401
