"""The one exception type of our own."""


class OrtboostError(ValueError):
    """A fault in a user's model, data or arguments. Its one line names the cause."""
