"""The one exception type of our own."""


class OrtboostError(ValueError):
    """A fault in a user's model, data or arguments. The message is one line that names the cause."""
