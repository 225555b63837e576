"""The nodes that compute on numbers, as functions of one column.

Each is written with the arithmetic of ONNX Runtime's kernel, in its types and in its order.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from ortboost import _fold
from ortboost._fold import Feature, Floats, Monotone, NumberFeature, TextColumn
from ortboost._passes.pipelines.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    TEXT,
    Array,
    Call,
    Rows,
    require,
    require_exact,
)

_COMPARISONS = {
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Equal": np.equal,
}


def is_in_steps(feature: Feature) -> bool:
    """Whether the feature is constant in each of its cells, so that any function can follow it."""
    return not (isinstance(feature, NumberFeature) and feature.follows_curve.any())


def round_to_float32(features: Sequence[Feature]) -> list[Feature]:
    lines = np.ones(len(features)), np.zeros(len(features))
    return _fold.transform(features, Monotone(lambda _, x: x.astype(np.float32), lines))


def cast(rows: Rows, dtype: np.dtype[Any]) -> Rows:
    if dtype == rows.dtype:
        return rows
    is_plain = dtype.kind in "biu" or dtype in (FLOAT32, FLOAT64)
    require(rows.dtype != TEXT and is_plain, f"it casts {rows.dtype} to {dtype}")
    if np.can_cast(rows.dtype, dtype):
        return Rows(rows.cells, dtype)
    if dtype == FLOAT32:
        return rows.holding(round_to_float32(rows.flat), dtype)
    if dtype == BOOL:
        return _compared(rows, np.not_equal, np.zeros(rows.cells.size))
    return _truncated(rows, dtype) if rows.dtype.kind == "f" else _narrowed(rows, dtype)


def _truncated(rows: Rows, dtype: np.dtype[Any]) -> Rows:
    """What NaN and a number out of range become is up to the CPU, and NumPy asks the same CPU."""
    require(dtype in (INT64, np.int32), f"it casts {rows.dtype} to {dtype}")
    limit = -float(np.iinfo(dtype).min)
    cuts = [np.array([-limit, _fold.just_below(np.array(limit))])] * rows.cells.size
    features = [
        feature.with_constants(feature.values.astype(dtype).astype(float), _is_constant(feature))
        for feature in _fold.freeze(rows.flat, cuts, only_beyond=True)
    ]
    return rows.holding(_fold.transform(features, Monotone(lambda _, x: np.trunc(x))), dtype)


def _is_constant(feature: Feature) -> Any:
    return ~feature.follows_curve if isinstance(feature, NumberFeature) else True


def _narrowed(rows: Rows, dtype: np.dtype[Any]) -> Rows:
    limits = np.iinfo(dtype)
    for feature in rows.flat:
        is_outside = (feature.values < limits.min) | (feature.values > limits.max)
        require(is_in_steps(feature) and not is_outside.any(), f"its input may not fit {dtype}")
    return Rows(rows.cells, dtype)


def _cast(call: Call) -> Rows:
    return cast(call.rows(), helper.tensor_dtype_to_np_dtype(call.attribute("to")))


def _numbers(call: Call, *dtypes: np.dtype[Any]) -> Rows:
    rows = call.rows()
    require(rows.dtype in dtypes, f"it reads {rows.dtype}")
    return rows


def _for_each_column(rows: Rows, listed: Sequence[float], dtype: np.dtype[Any]) -> Array:
    """An attribute that has one number for each column of a matrix, or one for all."""
    is_by_column = rows.cells.shape == (1, len(listed))
    require(is_by_column or len(listed) == 1, "it has not one number for each column")
    return np.broadcast_to(np.array(listed, dtype), rows.cells.size)


def _times(rows: Rows, factors: Array) -> Rows:
    """A factor of 0 is no monotone step: it gives 0 for a number, but NaN for an infinity."""
    require(np.isfinite(factors).all(), "it has a factor that is not finite")
    features, zeros = rows.flat, np.flatnonzero(factors == 0).tolist()
    finite = np.array([-np.inf, np.finfo(rows.dtype).max], np.float64)
    frozen = _fold.freeze([features[i] for i in zeros], [finite] * len(zeros))
    for i, feature in zip(zeros, frozen, strict=True):
        features[i] = feature.with_constants(feature.values * 0)
    lines = factors.astype(np.float64), np.zeros(len(factors))
    step = Monotone(lambda lanes, x: x.astype(rows.dtype) * factors[lanes], lines)
    return rows.holding(_fold.transform(features, step))


def _plus(rows: Rows, terms: Array) -> Rows:
    require(np.isfinite(terms).all(), "it adds a number that is not finite")
    lines = np.ones(len(terms)), terms.astype(np.float64)
    step = Monotone(lambda lanes, x: x.astype(rows.dtype) + terms[lanes], lines)
    return rows.holding(_fold.transform(rows.flat, step))


def _negated(rows: Rows) -> Rows:
    return _times(rows, np.full(rows.cells.size, -1, rows.dtype))


def _with_constant(call: Call) -> Rows:
    rows, constants, is_first = call.with_constant()
    require(rows.dtype in (FLOAT32, FLOAT64), f"it computes in {rows.dtype}")
    require(constants.dtype == rows.dtype, "its inputs differ in type")
    if call.op_type == "Mul":
        return _times(rows, constants)
    if call.op_type == "Add":
        return _plus(rows, constants)
    if call.op_type == "Sub":
        return _plus(_negated(rows), constants) if is_first else _plus(rows, -constants)
    require(not is_first, "it divides by a column")
    require(np.isfinite(constants).all() and constants.all(), "it divides by 0 or by infinity")
    lines = 1 / constants.astype(np.float64), np.zeros(len(constants))
    step = Monotone(lambda lanes, x: x.astype(rows.dtype) / constants[lanes], lines)
    return rows.holding(_fold.transform(rows.flat, step))


def _scaler(call: Call) -> Rows:
    """Integers become float32 first. A float64 is rounded only at the end."""
    rows = _numbers(call, FLOAT32, FLOAT64, INT64, np.dtype(np.int32))
    rows = rows if rows.dtype == FLOAT64 else cast(rows, FLOAT32)
    offsets, scales = call.attribute("offset", []), call.attribute("scale", [])
    require(len(offsets) == len(scales), "its lists differ in length")
    centred = _plus(rows, -_for_each_column(rows, offsets, rows.dtype))
    return cast(_times(centred, _for_each_column(rows, scales, rows.dtype)), FLOAT32)


def _imputer(call: Call) -> Rows:
    rows = _numbers(call, FLOAT32, INT64)
    kind = "float" if rows.dtype == FLOAT32 else "int64"
    old = call.attribute(f"replaced_value_{kind}", 0)
    new = _for_each_column(rows, call.attribute(f"imputed_value_{kind}s", []), FLOAT64)
    require_exact(np.append(new, old), rows.dtype)
    require(not np.isinf(old), "it replaces an infinity")
    return rows.holding(_fold.replace_value(rows.flat, old, new))


def _clip(call: Call) -> Rows:
    rows = _numbers(call, FLOAT32, FLOAT64)
    limits = np.finfo(rows.dtype)
    low, high = call.optional_constant(1, "min"), call.optional_constant(2, "max")
    low, high = (
        limits.min if low is None else low.item(),
        limits.max if high is None else high.item(),
    )
    require(-np.inf < low <= high < np.inf, "its bounds are not finite and in order")
    cuts = [np.array([low, high], np.float64)] * rows.cells.size
    frozen = _fold.freeze(rows.flat, cuts, only_beyond=True)
    # Where a feature still follows its curve, it lies between the bounds.
    clipped = [f.with_constants(np.clip(f.values, low, high), _is_constant(f)) for f in frozen]
    return rows.holding(clipped)


def _compared(rows: Rows, compare: Callable[[Floats, float], Any], constants: Array) -> Rows:
    require(rows.dtype != TEXT, "it compares text")
    require(np.isfinite(constants).all(), "it compares with a number that is not finite")
    require_exact(constants, rows.dtype)
    constants = constants.astype(np.float64)
    frozen = _fold.freeze(rows.flat, [_fold.around(constant) for constant in constants[:, None]])
    answers = [
        feature.with_constants(compare(feature.values, constant).astype(np.float64))
        for feature, constant in zip(frozen, constants, strict=True)
    ]
    return rows.holding(answers, BOOL)


def _comparison(call: Call) -> Rows:
    rows, constants, is_first = call.with_constant()
    compare = _COMPARISONS[call.op_type]
    return _compared(rows, (lambda x, c: compare(c, x)) if is_first else compare, constants)


def binarize(call: Call) -> Rows:
    rows, threshold = _numbers(call, FLOAT32), call.attribute("threshold")
    require(threshold is not None, "it has no threshold")
    return cast(_compared(rows, np.greater, np.full(rows.cells.size, threshold)), FLOAT32)


def _is_nan(call: Call) -> Rows:
    rows = _numbers(call, FLOAT32, FLOAT64)
    return rows.holding([f.with_constants(np.isnan(f.values) * 1.0) for f in rows.flat], BOOL)


def _not(call: Call) -> Rows:
    rows = _numbers(call, BOOL)
    return rows.holding([feature.with_constants(1 - feature.values) for feature in rows.flat])


def _where(call: Call) -> Rows:
    """One choice must be a constant. The other may also be a function of the condition's column."""
    replaces_where_true = not isinstance(call.inputs[1], Rows)
    constant = call.constant(1 if replaces_where_true else 2)
    other = call.inputs[2 if replaces_where_true else 1]
    conditions, constants = _numbers(call, BOOL).broadcast_with(constant)
    require(constant.dtype in (FLOAT32, FLOAT64, TEXT), f"it chooses between {constant.dtype}")
    if not isinstance(other, Rows):
        require(constant.dtype != TEXT, "it makes text")
        conditions, others = conditions.broadcast_with(other)
        require(len(others) == len(constants), "its constants differ in shape")
        pairs = zip(conditions.flat, others, strict=True)
        other = conditions.holding([f.with_constants(np.array(value)) for f, value in pairs])
    require(other.cells.shape == conditions.cells.shape, "its inputs differ in shape")
    chosen = [
        _replaced(*each, replaces_where_true)
        for each in zip(other.flat, conditions.flat, constants, strict=True)
    ]
    return conditions.holding(chosen, constant.dtype)


def _replaced(value: Feature | TextColumn, condition: Any, new: Any, answer: bool) -> Any:
    require(value.column == condition.column, "it needs more than one column for a value")
    if not isinstance(value, TextColumn):
        value, condition = _fold.in_common_cells([value, condition])
        return value.with_constants(np.array(new, np.float64), condition.values == answer)
    *listed, others, _ = condition.values == answer
    require(not others and not value.replacements, "it replaces more than a list of texts")
    return TextColumn(value.column, dict.fromkeys(condition.categories[listed], new))


def _feature_vectorizer(call: Call) -> Rows:
    parts = [cast(call.rows(i), FLOAT32).cells for i in range(len(call.inputs))]
    shapes = [(1, width) for width in call.attribute("inputdimensions", [])]
    require([part.shape for part in parts] == shapes, "it pads or cuts its inputs")
    return Rows(np.hstack(parts), FLOAT32)


RULES: dict[str, Callable[[Call], Rows]] = {
    "Cast": _cast,
    "Scaler": _scaler,
    "Imputer": _imputer,
    "Clip": _clip,
    "Neg": lambda call: _negated(_numbers(call, FLOAT32, FLOAT64)),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _with_constant),
    **dict.fromkeys(_COMPARISONS, _comparison),
    "IsNaN": _is_nan,
    "Not": _not,
    "Where": _where,
    "FeatureVectorizer": _feature_vectorizer,
}
