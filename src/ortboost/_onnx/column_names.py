"""The column names that a model stores. docs/reference/column-names.md specifies the format."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ortboost._errors import OrtboostError

if TYPE_CHECKING:
    from onnx import ModelProto

_KEY = "ortboost.columns"


def stored_columns(model: "ModelProto", store: Sequence[str] | None = None) -> list[str] | None:
    """Return the names of the columns that feed a model, in order, or None if it has none.

    Args:
        store: Names to write into the model first, in the place of any that it has.
    """
    entry = next((entry for entry in model.metadata_props if entry.key == _KEY), None)
    if store is not None:
        entry = entry or model.metadata_props.add(key=_KEY)
        entry.value = json.dumps(list(store))
    if entry is None:
        return None
    try:
        names = json.loads(entry.value)
    except (ValueError, RecursionError):
        names = None
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise OrtboostError(f"the model's metadata {_KEY!r} is not a JSON list of column names")
    return names
