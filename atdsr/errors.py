"""The error that users can act on."""


class AtdsrError(ValueError):
    """Bad input or a failed job. Commands print its message, which names the file or key, and exit."""
