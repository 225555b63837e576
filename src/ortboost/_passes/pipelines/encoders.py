"""The nodes that look a value up among categories, or that raise an error for some values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import numpy_helper

from ortboost import _fold
from ortboost._fold import CategoryFeature, Feature, Folder, NumberFeature
from ortboost._native import ColumnKind
from ortboost._passes.pipelines import arithmetic
from ortboost._passes.pipelines.values import (
    FLOAT32,
    FLOAT64,
    INT64,
    TEXT,
    Array,
    Call,
    NotFoldableError,
    Rows,
    require,
    require_exact,
    rows_of,
)

_LIST_TYPES: dict[str, np.dtype[Any]] = {"string": TEXT, "int64": INT64, "float": FLOAT32}
_DEFAULTS = {"string": b"_Unused", "int64": -1, "float": -0.0}


def _listed(call: Call, stem: str) -> Array:
    """Return whichever of the attributes `stem_strings`, `stem_int64s` and so on the node has."""
    if (tensor := call.attribute(f"{stem}_tensor")) is not None:
        return numpy_helper.to_array(tensor).ravel()
    found = {kind: values for kind in _LIST_TYPES if (values := call.attribute(f"{stem}_{kind}s"))}
    require(len(found) == 1, f"it has not one list of {stem}")
    [(kind, values)] = found.items()
    return _as_array(values, kind)


def _as_array(values: list[Any], kind: str) -> Array:
    return np.array([v.decode() for v in values] if kind == "string" else values, _LIST_TYPES[kind])


def _default(call: Call, dtype: np.dtype[Any]) -> Any:
    if (tensor := call.attribute("default_tensor")) is not None:
        return numpy_helper.to_array(tensor).item()
    kind = {dtype: kind for kind, dtype in _LIST_TYPES.items()}[dtype]
    return _as_array([call.attribute(f"default_{kind}", _DEFAULTS[kind])], kind).item()


def _positions(folder: Folder, rows: Rows, keys: Array) -> list[Feature]:
    """Each value's position among the keys, or else their number."""
    require(rows.dtype == keys.dtype, f"it looks {rows.dtype} up among {keys.dtype}")
    # Releases of ONNX Runtime differ on both of these.
    require(len(set(keys.tolist())) == len(keys), "it lists a category twice")
    require(keys.dtype.kind != "f" or np.isfinite(keys).all(), "a category is NaN or infinite")
    if keys.dtype == TEXT:
        found = [folder.look_up(text, ColumnKind.TEXT_CATEGORY, list(keys)) for text in rows.flat]
        return [_with_missing_as_empty(feature) for feature in found]

    require_exact(keys, keys.dtype)
    features = rows.flat
    if keys.dtype == FLOAT32 and (keys % 1).any():
        # `Forest` may be given the float64 0.1, which must find the float32 0.1.
        features = arithmetic.round_to_float32(features)
    found = [folder.look_up(f, ColumnKind.NUMBER_CATEGORY, keys.tolist()) for f in features]
    return [f.with_constants(np.minimum(f.values, len(keys))) for f in found]


def _with_missing_as_empty(positions: Feature) -> Feature:
    """ONNX has no missing text. Our operators read an empty text as one, unless it is listed."""
    assert isinstance(positions, CategoryFeature)
    values = positions.values.copy()
    values[-1] = values[[*positions.categories, ""].index("")]
    return positions.with_constants(values)


def _mapped(folder: Folder, call: Call, keys: Array, values: Array) -> Rows | Array:
    require(len(keys) == len(values), "its lists differ in length")
    default = _default(call, values.dtype)
    if isinstance(constant := call.inputs[0], np.ndarray):
        # skl2onnx makes the text that an imputer fills in from a number.
        table = dict(zip(keys.tolist(), values.tolist(), strict=True))
        mapped = [table.get(key, default) for key in constant.ravel().tolist()]
        return np.array(mapped, values.dtype).reshape(constant.shape)
    require(values.dtype != TEXT, "it makes text")
    numbers = np.append(values, np.array(default, values.dtype))
    require_exact(numbers, numbers.dtype)
    features = [
        feature.with_constants(numbers[feature.values.astype(int)].astype(FLOAT64))
        for feature in _positions(folder, call.rows(), keys)
    ]
    return call.rows().holding(features, values.dtype)


def _label_encoder(folder: Folder, call: Call) -> Rows | Array:
    if classes := call.attribute("classes_strings"):  # The form of ai.onnx.ml 1.
        return _mapped(folder, call, _as_array(classes, "string"), np.arange(len(classes)))
    return _mapped(folder, call, _listed(call, "keys"), _listed(call, "values"))


def _category_mapper(folder: Folder, call: Call) -> Rows | Array:
    require(call.rows().dtype == TEXT, "it makes text")
    keys = _as_array(call.attribute("cats_strings", []), "string")
    return _mapped(folder, call, keys, _as_array(call.attribute("cats_int64s", []), "int64"))


def _one_hot_encoder(folder: Folder, call: Call) -> Rows:
    rows, categories = call.rows(), _listed(call, "cats")
    if categories.dtype == INT64 and rows.dtype != TEXT:
        rows = arithmetic.cast(rows, INT64)
    features = []
    for positions in _positions(folder, rows, categories):
        if not call.attribute("zeros", 1):
            _refuse(folder, call, positions, positions.values == len(categories))
        features += _fold.one_hot(positions, len(categories))
    return rows_of(features, [*rows.cells.shape[1:], len(categories)], FLOAT32)


def _binarizer(folder: Folder, call: Call) -> Rows:
    result = arithmetic.binarize(call)
    for feature in call.rows().flat:
        _refuse(folder, call, feature, np.isnan(feature.values))
    return result


def _refuse(folder: Folder, call: Call, feature: Feature, cells: Array) -> None:
    """Our operators can refuse a missing value, and all values but a list of categories."""
    if isinstance(feature, NumberFeature):
        accepts_a_list = (cells[:-1] | feature.is_point()).all()
    else:
        accepts_a_list = cells[-2]
    if cells[:-1].any() and not accepts_a_list:
        reason = "a later node raises an error for some of its results"
        raise NotFoldableError(reason, blames_input=True)
    folder.refuse(feature, cells, call.op_type)


RULES: dict[str, Callable[[Folder, Call], Rows | Array]] = {
    "OneHotEncoder": _one_hot_encoder,
    "LabelEncoder": _label_encoder,
    "CategoryMapper": _category_mapper,
    "Binarizer": _binarizer,
}
