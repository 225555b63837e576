"""Spark and Dask unpickle a scorer for each task, so a process remembers the latest open model."""

import threading
import uuid
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Model = TypeVar("_Model")

_latest: dict[uuid.UUID, Any] = {}
_opening = threading.Lock()


def latest_or_new(identity: uuid.UUID, open_model: Callable[[], _Model]) -> _Model:
    with _opening:
        if identity not in _latest:
            _latest.clear()
            _latest[identity] = open_model()
        return cast(_Model, _latest[identity])
