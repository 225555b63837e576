"""The one-hot, ordinal and target encoders. Each is run on every category that it knows."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._convert.sklearn._fitted import RefusalError, changed, for_probing, name_of, own_name
from ortboost._convert.sklearn._table import Table
from ortboost._fold import Feature, TextColumn, one_hot
from ortboost._native import ColumnKind


@dataclass(frozen=True)
class _Column:
    """One column of an encoder, as a feature whose values are positions among `probes`."""

    positions: Feature
    # Each known category, an unknown one and a missing value. In place of one that the encoder
    # refuses stands one that it takes.
    probes: list[Any]


def encode(encoder: Any, table: Table) -> Table:
    table.require_width(len(encoder.categories_))
    columns = [
        _look_up(encoder, categories, feature, table)
        for categories, feature in zip(encoder.categories_, table.features, strict=True)
    ]
    encoded = _run_on_probes(encoder, columns)
    if own_name(encoder) == "OneHotEncoder":
        result = table.as_dense().with_features(_one_hot(encoder, columns, encoded), encoded.dtype)
        return result.as_sparse() if encoder.sparse_output else result
    # A target encoder of several classes gives each column a feature for each class.
    tables = encoded.astype(np.float64).T.reshape(len(columns), -1, len(encoded))
    features = [
        column.positions.with_constants(values[column.positions.values.astype(np.int64)])
        for column, own_tables in zip(columns, tables, strict=True)
        for values in own_tables
    ]
    return table.as_dense().with_features(features, encoded.dtype)


def _look_up(
    encoder: Any, listed: NDArray[Any], feature: Feature | TextColumn, table: Table
) -> _Column:
    categories = listed.tolist()
    known = [c for c in categories if c is not None and c == c]
    missing = [c for c in categories if c is None or c != c]
    if listed.dtype.kind in "OU" and all(isinstance(category, str) for category in known):
        kind, unknown = ColumnKind.TEXT_CATEGORY, max(known, default="") + "?"
    elif all(isinstance(category, Real) and float(category) == category for category in known):
        kind = ColumnKind.NUMBER_CATEGORY
        unknown = min(set(range(len(known) + 1)) - set(known))
    else:
        raise RefusalError(
            encoder,
            f"the categories of {table.folder.describe(feature)} must be all text, or all numbers "
            "that float64 can hold",
        )
    if missing == [None] and isinstance(feature, TextColumn):
        # The training table marked its gaps with None, which an imputer of NaN lets through.
        kept = dict(feature.replacements)
        kept.pop(None, None)
        feature = TextColumn(feature.column, kept)
    positions = table.folder.look_up(feature, kind, known)

    if getattr(encoder, "handle_unknown", None) == "error":
        is_refused = positions.values == len(known) if missing else positions.values >= len(known)
        table.folder.refuse(positions, is_refused, name_of(encoder))
        unknown = categories[0]
    # NaN comes after None among the categories, and stands for both.
    return _Column(positions, [*known, unknown, missing[-1] if missing else unknown])


def _run_on_probes(encoder: Any, columns: list[_Column]) -> Any:
    """Row i of the result encodes probe i of each column that has so many."""
    rows: NDArray[Any] = np.empty(
        (max(len(column.probes) for column in columns), len(columns)), object
    )
    for i, column in enumerate(columns):
        rows[:, i] = column.probes[0]
        rows[: len(column.probes), i] = column.probes
    probe = for_probing(encoder)
    if own_name(encoder) == "OneHotEncoder":
        probe.sparse_output = True
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Found unknown categories")
        return probe.transform(rows)


def _one_hot(encoder: Any, columns: list[_Column], encoded: Any) -> list[Feature]:
    widths = encoder._n_features_outs
    encoded = encoded.tocsc()
    features: list[Feature] = []
    for column, width in zip(columns, widths, strict=True):
        ones = encoded[:, len(features) : len(features) + width].tocoo()
        if (ones.data != 1).any() or len(set(ones.row.tolist())) != ones.nnz:
            raise changed(encoder, "a category does not become a single 1")
        hot = np.full(encoded.shape[0], -1.0)
        hot[ones.row] = ones.col
        positions = column.positions
        features += one_hot(positions.with_constants(hot[positions.values.astype(np.int64)]), width)
    if len(features) != encoded.shape[1]:
        raise changed(encoder, "its features are not those of one column after another")
    return features
