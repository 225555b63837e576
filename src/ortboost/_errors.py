"""The one exception type of our own."""


class OrtboostError(ValueError):
    """A `ValueError` for a fault in a model, its data or an argument. It names the cause."""
