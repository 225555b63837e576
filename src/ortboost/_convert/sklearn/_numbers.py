"""The steps that take each column of numbers through a function: scalers, weights and bins."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._convert.sklearn._fitted import for_probing, own_name
from ortboost._convert.sklearn._program import FLOAT64
from ortboost._convert.sklearn._table import Table
from ortboost._fold import (
    Floats,
    Monotone,
    freeze,
    one_hot,
    transform,
)

# The fitted attributes that have an entry for each column, and that `transform` reads.
_PER_COLUMN = ("bin_edges_", "center_", "mean_", "min_", "scale_")


def _evaluator(step: Any, table: Table, **changes: Any) -> Callable[[NDArray[Any], Floats], Any]:
    """The step's own `transform`, for any choice of its columns, on the table's kind of matrix."""
    table.require_width(step.n_features_in_)
    table.record_arithmetic()
    dtype, is_sparse = table.float_type, table.is_sparse
    # scikit-learn raises an error for an infinity, so the nearest number may stand for it.
    largest = min(np.finfo(dtype).max, np.finfo(getattr(step, "dtype", None) or FLOAT64).max)

    def evaluate(lanes: NDArray[Any], x: Floats) -> Any:
        from scipy.sparse import csr_array

        probe = for_probing(step)
        for name in _PER_COLUMN:
            if getattr(step, name, None) is not None:
                setattr(probe, name, getattr(step, name)[lanes])
        vars(probe).update(changes, n_features_in_=len(lanes))
        numbers = x.clip(-largest, largest).astype(dtype)
        if is_sparse:  # The scalers then multiply where they would divide.
            return probe.transform(csr_array(numbers)).toarray()
        return probe.transform(numbers)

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
        with np.errstate(all="ignore"):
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
    table.record_arithmetic()
    step = Monotone(lambda _, x: np.where(weight == 0, 0, x.astype(float_type) * weight), lines)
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
    result = _count_edges_passed(binarizer, table.as_array(), [2] * len(table)).as_dense()
    return result.as_sparse() if table.is_sparse else result
