"""The steps that take each column of numbers through a function: scalers, bins and imputers."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._convert.sklearn._fitted import changed, for_probing, own_name
from ortboost._convert.sklearn._program import FLOAT64
from ortboost._convert.sklearn._table import OBJECT, Table
from ortboost._errors import OrtboostError
from ortboost._fold import (
    Feature,
    Floats,
    Monotone,
    NumberFeature,
    TextColumn,
    freeze,
    one_hot,
    replace_value,
    split_at_value,
    transform,
)
from ortboost._native import ColumnKind

# The fitted attributes that have an entry for each column, and that `transform` reads.
_PER_COLUMN = ("bin_edges_", "center_", "mean_", "min_", "scale_")


def _evaluator(step: Any, table: Table, **changes: Any) -> Callable[[NDArray[Any], Floats], Any]:
    """The step's own `transform`, for any choice of its columns, on the table's kind of matrix."""
    table.require_width(step.n_features_in_)
    dtype, is_sparse = table.float_type, table.is_sparse
    # scikit-learn raises an error for an infinity, so the nearest number may stand for it.
    largest = np.finfo(np.float32 if getattr(step, "dtype", None) == np.float32 else dtype).max

    def evaluate(lanes: NDArray[Any], x: Floats) -> Any:
        from scipy.sparse import csr_array

        probe = for_probing(step)
        for name in _PER_COLUMN:
            if getattr(step, name, None) is not None:
                setattr(probe, name, getattr(step, name)[lanes])
        vars(probe).update(changes, n_features_in_=len(lanes))
        numbers = x.clip(-largest, largest).astype(dtype)
        return (
            probe.transform(csr_array(numbers)).toarray() if is_sparse else probe.transform(numbers)
        )

    return evaluate


def scale(scaler: Any, table: Table) -> Table:
    lanes = np.arange(len(table))

    def attribute(name: str, otherwise: float) -> Floats:
        values = getattr(scaler, name, None)
        return np.full(len(table), otherwise) if values is None else values.astype(np.float64)

    scales = attribute("scale_", 1)
    slopes = scales if own_name(scaler) == "MinMaxScaler" else 1 / scales
    # Where the result is near 0 it has next to no error, so that is where the line is pinned.
    centers = attribute("center_" if hasattr(scaler, "center_") else "mean_", 0)
    anchors = np.nan_to_num(centers).astype(table.float_type).astype(np.float64)
    [at_anchors] = _evaluator(scaler, table, clip=False)(lanes, anchors[None])
    step = Monotone(_evaluator(scaler, table), (slopes, at_anchors - slopes * anchors))
    features = transform(table.numbers(), step)
    if getattr(scaler, "clip", False):
        with np.errstate(over="ignore"):
            limits = step.evaluate(lanes, np.outer([-np.inf, np.inf], np.ones(len(table))))
        lowest, highest = limits.astype(np.float64)
        cuts = np.column_stack([lowest, np.nextafter(highest, -np.inf)])
        features = freeze(features, list(cuts), only_beyond=True)
    return table.with_features(features, at_anchors.dtype)


def weigh(table: Table, weight: float) -> Table:
    """The table times one of `transformer_weights`."""
    dtype = (np.zeros(0, table.dtype) * weight).dtype
    float_type = dtype if dtype.kind == "f" else FLOAT64
    lines = np.full(len(table), float(weight)), np.zeros(len(table))
    step = Monotone(lambda _, x: np.nan_to_num(x.astype(float_type)) * weight, lines)
    return table.with_features(transform(table.numbers(), step), dtype)


def _count_edges_passed(step: Any, table: Table, counts: list[int], **changes: Any) -> Table:
    """For a step that gives each column a whole number that rises, and stays below its count."""
    table.refuse_missing(step)
    evaluate = _evaluator(step, table, **changes)
    features = transform(table.numbers(), Monotone(evaluate))
    features = freeze(features, [np.arange(count, dtype=np.float64) for count in counts])
    return table.with_features(features, evaluate(np.array([0]), np.zeros((1, 1))).dtype)


def discretize(bins: Any, table: Table) -> Table:
    counts = bins.n_bins_.tolist()
    numbered = _count_edges_passed(bins, table, counts, encode="ordinal")
    if bins.encode == "ordinal":
        return numbered
    by_column = zip(numbered.numbers(), counts, strict=True)
    features = [hot for feature, count in by_column for hot in one_hot(feature, count)]
    result = table.with_features(features, numbered.dtype)
    return result.as_sparse() if bins.encode == "onehot" else result


def binarize(binarizer: Any, table: Table) -> Table:
    result = _count_edges_passed(binarizer, table, [2] * len(table)).as_dense()
    return result.as_sparse() if table.is_sparse else result


def impute(imputer: Any, table: Table) -> Table:
    table.require_width(imputer.n_features_in_)
    holds_objects = imputer._fit_dtype == OBJECT
    marker = imputer.missing_values
    if not isinstance(marker, str | int | float | np.number):  # None, or the NA of pandas.
        if marker is None and not holds_objects:
            raise OrtboostError("its missing_values is None, which a table of numbers cannot hold")
        marker = np.nan
    if marker == marker:
        table.refuse_missing(imputer)

    kept = [
        i
        for i, fill in enumerate(imputer.statistics_)
        if imputer.keep_empty_features or fill == fill
    ]
    marked = imputer.indicator_.features_.tolist() if imputer.add_indicator else []
    fills = _fills(imputer, OBJECT if holds_objects else table.float_type, marker)
    if len(fills) != len(kept) + len(marked):
        raise changed(imputer, "it keeps other columns than ortboost expects")
    fill_of = dict(zip(kept, fills, strict=False))
    if not isinstance(marker, str):
        marker = float(np.array(marker, np.result_type(table.float_type, marker)))

    is_text = [
        isinstance(fill_of.get(i), str) or isinstance(marker, str) for i in range(len(table))
    ]
    numeric = [i for i in kept if not is_text[i]]
    filled: dict[int, Feature | TextColumn] = {
        i: _replace_text(table, i, marker, fill_of[i]) for i in kept if is_text[i]
    }
    if numeric:
        numbers = np.array([fill_of[i] for i in numeric], np.float64)
        filled.update(
            zip(numeric, replace_value(table.take(numeric).numbers(), marker, numbers), strict=True)
        )

    keeps_type = imputer.strategy in ("constant", "most_frequent") and not holds_objects
    dtype = table.dtype if keeps_type else fills.dtype
    imputed = table.take(kept).with_features([filled[i] for i in kept], dtype)
    marks = [_mark(table, i, marker, is_text[i]) for i in marked]
    return table.stack([imputed, table.as_dense().with_features(marks, dtype)])


def _fills(imputer: Any, dtype: np.dtype[Any], marker: Any) -> NDArray[Any]:
    """What the imputer makes of a row in which all is missing."""
    probe = for_probing(imputer)
    row = np.full(
        (1, imputer.n_features_in_), imputer.missing_values if dtype == OBJECT else marker, dtype
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping features without any observed values")
        return np.asarray(probe.transform(row)[0])


def _replace_text(table: Table, position: int, marker: str | float, fill: Any) -> TextColumn:
    feature = table.features[position]
    if isinstance(feature, NumberFeature) and feature.is_unchanged:
        feature = TextColumn(feature.column, {})
    if (
        not isinstance(feature, TextColumn)
        or not isinstance(fill, str)
        or (isinstance(marker, float) and marker == marker)
    ):
        raise OrtboostError(f"it mixes text and numbers in {table.folder.describe(feature)}")
    old = marker if isinstance(marker, str) else None
    earlier = {key: fill if text == old else text for key, text in feature.replacements.items()}
    return replace(feature, replacements={old: fill} | earlier)


def _mark(table: Table, position: int, marker: str | float, is_text: bool) -> Feature:
    """The feature that is 1 where a column has the marker, and otherwise 0."""
    if is_text:
        markers = [marker] if isinstance(marker, str) else []
        feature = table.folder.look_up(table.features[position], ColumnKind.TEXT_CATEGORY, markers)
        is_marked = feature.values == (0 if markers else 1)
    else:
        [(feature, is_marked)] = split_at_value(table.take([position]).numbers(), float(marker))
    return feature.with_constants(is_marked.astype(np.float64))
