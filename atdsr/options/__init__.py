"""Option files: reading, translating and checking them."""

from atdsr.options.loading import load_options

__all__ = ["load_options"]
