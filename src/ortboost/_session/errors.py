"""Errors that are caught both by code written for ortboost and by code written for ONNX Runtime."""

from typing import Any

from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from ortboost._errors import OrtboostError


class MalformedForestError(OrtboostError, Fail):  # type: ignore[misc]
    """Trees that are never handed to ONNX Runtime, which may hang or crash on them."""


def is_from_runtime(error: Exception) -> bool:
    """Whether this is one of ONNX Runtime's own errors, which have no common base class."""
    return bool(type(error).__module__ == Fail.__module__)


def also_of_type(error: Exception, other: type[Exception]) -> Exception:
    """Return the same error, in a class that derives from its own and from `other`."""
    return _make(type(error), other, error.__reduce__()[1])


def _make(first: type[Exception], second: type[Exception], arguments: Any) -> Exception:
    def reduce(error: Exception) -> Any:
        """A worker process pickles its errors, and pickle cannot find this class by name."""
        return _make, (first, second, first.__reduce__(error)[1])

    members = {"__module__": first.__module__, "__reduce__": reduce}
    both: type[Exception] = type(first.__name__, (first, second), members)
    return both(*arguments)
