"""Importing optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from ortboost._errors import OrtboostError


class MissingExtraError(OrtboostError, ImportError):
    """An optional package is absent: one line for the command, an `ImportError` for code."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into a message with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise MissingExtraError(
            f"this needs {package}, which is not installed: pip install 'ortboost[{extra}]'"
        ) from error
