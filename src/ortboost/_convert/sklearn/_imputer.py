"""SimpleImputer, on numbers and on text."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ortboost._convert.sklearn._fitted import changed, for_probing
from ortboost._convert.sklearn._table import OBJECT, Table
from ortboost._errors import OrtboostError
from ortboost._fold import Feature, NumberFeature, TextColumn, replace_value, split_at_value
from ortboost._native import ColumnKind

# What the imputer replaces. None stands for every kind of missing value.
Marker = str | float | None


def impute(imputer: Any, table: Table) -> Table:
    table.require_width(imputer.n_features_in_)
    holds_objects = imputer._fit_dtype == OBJECT
    keeps_type = imputer.strategy in ("constant", "most_frequent") and not holds_objects
    table = table.as_array() if keeps_type else table
    dtype = OBJECT if holds_objects else table.float_type
    marker = _marker(imputer, dtype)
    if marker is not None:
        table.refuse_missing(imputer)

    marked = imputer.indicator_.features_.tolist() if imputer.add_indicator else []
    fills = _fills(imputer, dtype, len(marked))
    filled = {i: table.features[i] for i in fills}
    texts = {i for i, fill in fills.items() if isinstance(fill, str)}
    filled |= {i: _replace_text(table, i, marker, fills[i]) for i in texts}
    if not isinstance(marker, str):
        numbers = [i for i in fills if i not in texts]
        values = np.array([fills[i] for i in numbers], np.float64)
        exact = np.append(imputer.statistics_[numbers], marker or 0).astype(np.float64)
        if not holds_objects and (exact != exact.astype(np.float32)).any():
            table.record_arithmetic()
        replaced = replace_value(table.take(numbers).numbers(), _as_number(marker), values)
        filled.update(zip(numbers, replaced, strict=True))

    dtype = table.dtype if keeps_type else dtype
    imputed = table.take(fills).with_features(list(filled.values()), dtype)
    marks = [_mark(table, i, marker, i in texts) for i in marked]
    return table.stack([imputed, table.as_dense().with_features(marks, dtype)])


def _marker(imputer: Any, dtype: np.dtype[Any]) -> Marker:
    marker = imputer.missing_values
    if isinstance(marker, str):
        return marker
    if marker is None and dtype != OBJECT:
        raise OrtboostError("its missing_values is None, which a table of numbers cannot hold")
    if not isinstance(marker, int | float | np.number) or np.isnan(marker):
        return None
    return float(np.array(marker, np.result_type(dtype, marker)))  # As NumPy compares with it.


def _as_number(marker: float | None) -> float:
    return np.nan if marker is None else marker


def _fills(imputer: Any, dtype: np.dtype[Any], marks: int) -> dict[int, Any]:
    """What the imputer makes of a row in which all is missing, for each column that it keeps."""
    marker = imputer.missing_values
    is_number = isinstance(marker, int | float | np.number)
    row = np.full(
        (1, imputer.n_features_in_), marker if is_number or dtype == OBJECT else np.nan, dtype
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping features without any observed values")
        [fills] = for_probing(imputer).transform(row)
    keeps_all = imputer.keep_empty_features
    kept = [i for i, fill in enumerate(imputer.statistics_) if keeps_all or fill == fill]
    if len(fills) != len(kept) + marks:
        raise changed(imputer, "it keeps other columns than ortboost expects")
    return dict(zip(kept, fills, strict=False))


def _replace_text(table: Table, position: int, marker: Marker, fill: str) -> TextColumn:
    feature = table.features[position]
    if isinstance(feature, NumberFeature) and feature.is_unchanged:
        feature = TextColumn(feature.column, {})
    if not isinstance(feature, TextColumn) or isinstance(marker, float):
        raise OrtboostError(f"it mixes text and numbers in {table.folder.describe(feature)}")
    earlier = {old: fill if new == marker else new for old, new in feature.replacements.items()}
    return replace(feature, replacements={marker: fill} | earlier)


def _mark(table: Table, position: int, marker: Marker, is_text: bool) -> Feature:
    """The feature that is 1 where a column has the marker, and otherwise 0."""
    if is_text or isinstance(marker, str):
        markers = [] if marker is None else [marker]
        feature = table.folder.look_up(table.features[position], ColumnKind.TEXT_CATEGORY, markers)
        is_marked = feature.values == (0 if markers else 1)
    else:
        [(feature, is_marked)] = split_at_value(
            table.take([position]).numbers(), _as_number(marker)
        )
    return feature.with_constants(is_marked.astype(np.float64))
