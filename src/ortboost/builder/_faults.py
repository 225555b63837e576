"""Saying what is wrong with a node, and which line of the user's code made it."""

import linecache
import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from onnx.checker import ValidationError

_OUR_FOLDER = str(Path(__file__).parent)


class InvalidNodeError(RuntimeError, ValidationError):
    """A node breaks a rule of ONNX. `algebra` promises the first base, and `light` the second."""


class Origin(NamedTuple):
    filename: str
    line: int

    def error(self, message: str) -> InvalidNodeError:
        source = linecache.getline(self.filename, self.line).strip()
        return InvalidNodeError(f"{self.filename}:{self.line}: {message}\n    {source}".rstrip())

    def warn(self, message: str) -> None:
        warnings.warn_explicit(message, UserWarning, self.filename, self.line)


# A loop makes many nodes from one line, and they can share its object.
_shared_origin = lru_cache(maxsize=256)(Origin)


def users_line() -> Origin:
    """Return the innermost line on the stack that is not the builders' own."""
    frame: FrameType = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_OUR_FOLDER) and frame.f_back:
        frame = frame.f_back
    return _shared_origin(frame.f_code.co_filename, frame.f_lineno)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of a sentence that offers the nearest known name, if one is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
