"""Looking into scikit-learn's objects, and refusing those that cannot be read."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ortboost._errors import OrtboostError


class RefusalError(OrtboostError):
    """An object cannot be converted. The message names it."""

    def __init__(self, obj: object, reason: str) -> None:
        super().__init__(f"cannot convert {name_of(obj)}: {reason}")


def name_of(obj: object) -> str:
    return type(obj).__name__


def own_name(obj: object) -> str:
    """The name of its class, if that is scikit-learn's own. A subclass may do anything."""
    return name_of(obj) if type(obj).__module__.startswith("sklearn.") else ""


def version() -> str:
    return str(sys.modules["sklearn"].__version__)


def changed(obj: object, what: str) -> RefusalError:
    """The error for a release of scikit-learn that works otherwise than those we know."""
    return RefusalError(obj, f"in scikit-learn {version()}, {what}. Try a newer ortboost")


@contextmanager
def reading(obj: object) -> Iterator[None]:
    """Name the object in any error from the block, unless a part of it is named already.

    The readers use attributes freely, private ones too. One that is gone ends up here.
    """
    try:
        yield
    except RefusalError:
        raise
    except OrtboostError as error:
        raise RefusalError(obj, str(error)) from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(obj)
        except NotFittedError:
            raise RefusalError(obj, "it is not fitted") from error
        raise changed(obj, f"it is not as ortboost expects ({error})") from error


def takes_nan(estimator: Any) -> bool:
    if hasattr(estimator, "__sklearn_tags__"):
        return bool(estimator.__sklearn_tags__().input_tags.allow_nan)
    return bool(estimator._get_tags()["allow_nan"])  # Before scikit-learn 1.6.


def for_probing(estimator: Any) -> Any:
    """A shallow copy that takes and gives arrays, quietly and on the calling thread."""
    probe = copy.copy(estimator)
    attributes = vars(probe)
    attributes.pop("feature_names_in_", None)
    attributes["_sklearn_output_config"] = {"transform": "default"}
    quiet = {"n_jobs": None, "verbose": 0, "copy": True}
    attributes.update({name: value for name, value in quiet.items() if name in attributes})
    return probe
