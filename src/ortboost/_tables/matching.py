"""Which columns of a table feed which inputs of a model."""

import math
import re
import unicodedata
from collections.abc import Sequence

import pyarrow as pa
from onnx import ModelProto

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input, model_inputs

BY_NAME_ONLY = {b"ortboost": b"by name only"}
"""Metadata for a field that is left out when columns are taken in file order."""

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_NAMES_SHOWN = 8


def row_inputs(model: ModelProto) -> list[Input]:
    """Return a model's inputs, whose first axes are taken to count rows."""
    if not (inputs := model_inputs(model)):
        raise OrtboostError("the model has no inputs, so rows cannot feed it")
    if scalar := next((target for target in inputs if target.shape == ()), None):
        raise OrtboostError(f"the input {scalar.name!r} is a scalar, so rows cannot feed it")
    if mapping := next((i for i in inputs if i.keys), None):
        raise OrtboostError(
            f"the input {mapping.name!r} is a dictionary, so columns cannot feed it"
        )
    return inputs


def find_column(names: Sequence[str], wanted: str) -> int:
    """Return a column's position. Case and outer spaces count only where they tell two apart."""
    found = [i for i, name in enumerate(names) if name == wanted] or _alike(names, wanted)
    if not found:
        raise OrtboostError(f"there is no column {wanted!r}; the columns are {_listed(names)}")
    if len(found) > 1:
        raise OrtboostError(f"{len(found)} columns are called {wanted!r}")
    return found[0]


def feature_names(
    inputs: Sequence[Input], schema: pa.Schema, keep: Sequence[str], columns: Sequence[str] | None
) -> list[str]:
    """Return the names of the columns that feed a model, in the order of its inputs."""
    if columns is not None:
        return list(columns)
    if len(inputs) > 1:
        return [target.name for target in inputs]
    (target,), names = inputs, schema.names
    width = row_width(target)
    if any(width == 1 or is_list(schema.field(i).type) for i in _alike(names, target.name)):
        return [target.name]
    aside = {names[find_column(names, name)] for name in keep} | _pandas_index(schema)
    return [field.name for field in schema if field.name not in aside and _is_feature(field)]


def deal(inputs: Sequence[Input], schema: pa.Schema, features: Sequence[str]) -> list[list[int]]:
    """Return the positions of each input's columns. A column of lists fills a whole input."""
    names = schema.names
    left = [find_column(names, name) for name in features]
    hands = []
    for target in inputs:
        count = row_width(target) or (max(len(left), 1) if len(inputs) == 1 else 1)
        if left and is_list(schema.field(left[0]).type):
            count = 1
        hands.append((count, left[:count]))
        del left[:count]
    if (needed := sum(count for count, _ in hands)) != len(features):
        raise OrtboostError(
            f"the model takes {needed} column{'s' * (needed != 1)}, but {len(features)} would feed "
            f"it: {_listed(features)}. Set others aside with --keep, or list the features with "
            "--columns"
        )
    return [hand for _, hand in hands]


def row_width(target: Input) -> int | None:
    """Return how many values an input takes for each row, if it says."""
    if target.shape is None or any(isinstance(size, str) for size in target.shape[1:]):
        return None
    return math.prod(map(int, target.shape[1:]))


def cells_per_row(inputs: Sequence[Input]) -> int:
    return sum(row_width(target) or 1 for target in inputs)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _pandas_index(schema: pa.Schema) -> set[str]:
    """A RangeIndex is described there too, but has no column."""
    described = (schema.pandas_metadata or {}).get("index_columns", ())
    return {name for name in described if isinstance(name, str)}


def _is_feature(field: pa.Field) -> bool:
    return field.metadata != BY_NAME_ONLY and not _PANDAS_INDEX.fullmatch(field.name)


def _alike(names: Sequence[str], wanted: str) -> list[int]:
    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", name).strip().casefold()

    return [i for i, name in enumerate(names) if plain(name) == plain(wanted)]


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name) for name in names]
    if len(shown) > _NAMES_SHOWN:
        shown[_NAMES_SHOWN - 2 : -2] = ["..."]
    return ", ".join(shown) or "none"
