"""What one step of a pipeline hands to the next, described and never computed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ortboost._columns import listed
from ortboost._convert.sklearn._fitted import name_of
from ortboost._convert.sklearn._program import FLOAT64
from ortboost._errors import OrtboostError
from ortboost._fold import Feature, Folder, NumberFeature, TextColumn, blank_zeros

OBJECT = np.dtype(object)


@dataclass
class Findings:
    """What following a whole estimator shows about its input. The notes of the model hold it."""

    used_columns: set[int] = field(default_factory=set)
    # What each model makes of an entry that a sparse input lacks.
    absent_meanings: set[str] = field(default_factory=set)
    # The input columns of each step whose rounding depends on their type.
    float32_groups: set[tuple[int, ...]] = field(default_factory=set)
    # The columns that go from a polars frame into an array, and keep their type.
    taken_from_polars: set[int] = field(default_factory=set)
    # The input columns of each array so far. An array has one type for all of them.
    arrays: list[set[int]] = field(default_factory=list)
    # The columns that shared an array on the way to a step of `float32_groups`.
    joined_columns: set[int] = field(default_factory=set)
    # The columns that a part of a ColumnTransformer or a FeatureUnion hands on alone.
    lone_columns: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Table:
    """A feature for each column, and the type in which scikit-learn holds it.

    The types matter, because a step computes in float32 only if it gets nothing wider.
    """

    folder: Folder
    findings: Findings  # All tables of an estimator share these two.
    features: Sequence[Feature | TextColumn]
    dtypes: Sequence[np.dtype[Any]]
    # For a sparse matrix, the features as they were when it was made: it lacks their zeros.
    sparse_since: Sequence[Feature] | None = None
    names: Sequence[str] | None = None  # Those of a frame's columns, if they are known.
    # A step that needs floats does not look at the types of a polars frame, and takes float64.
    is_polars: bool = False

    def __len__(self) -> int:
        return len(self.features)

    @property
    def is_sparse(self) -> bool:
        return self.sparse_since is not None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of one array that holds all columns."""
        return np.result_type(*set(self.dtypes))

    @property
    def float_type(self) -> np.dtype[Any]:
        """What a step that needs floats converts the columns to."""
        return self.dtype if self.dtype.kind == "f" and not self.is_polars else FLOAT64

    def require_width(self, width: int) -> None:
        if len(self) != width:
            raise OrtboostError(f"it takes {width} features, but gets {len(self)}")

    def require_names(self, fitted: Iterable[str]) -> None:
        """Some steps find their columns by name, but here all are followed by position."""
        own, given = list(fitted), self.names or ()
        # CatBoost forgets some names, and LightGBM stores "a b" as "a_b".
        pairs = zip(own, given, strict=False)
        if any(a and b and a.replace(" ", "_") != b.replace(" ", "_") for a, b in pairs):
            raise OrtboostError(
                f"it was fitted on the columns {listed(own)}, but gets {listed(given)}. Fit all "
                "parts on the same columns, in the same order"
            )

    def numbers(self) -> list[Feature]:
        for feature in self.features:
            if isinstance(feature, TextColumn):
                raise OrtboostError(
                    f"it takes numbers, but {self.folder.describe(feature)} is text"
                )
        return [feature for feature in self.features if not isinstance(feature, TextColumn)]

    def refuse_missing(self, step: object) -> None:
        """Record that the step raises an error for NaN in any column."""
        for feature in self.features:
            if not isinstance(feature, TextColumn):
                self.folder.refuse(feature, np.isnan(feature.values), name_of(step))

    def record_use(self) -> None:
        """Record that a step reads this table, and does not just hand its columns on."""
        self.findings.used_columns.update(feature.column for feature in self.features)

    def record_arithmetic(self) -> None:
        """Record that a step computes in this table's type."""
        columns = {
            feature.column
            for feature in self.features
            if isinstance(feature, NumberFeature) and feature.follows_curve.any()
        }
        if group := tuple(sorted(c for c in columns if c < len(self.folder.inputs))):
            self.findings.float32_groups.add(group)
            for array in reversed(self.findings.arrays):
                if not columns.isdisjoint(array):
                    columns |= array
                    self.findings.joined_columns |= array

    def record_reader(self, absent_means: str = "zero") -> None:
        """Record that a model reads this table, and what it takes an absent entry for."""
        self.record_use()
        for feature in self.features:
            if feature.column < len(self.folder.inputs):
                # The steps compute otherwise on a sparse matrix than they were followed here.
                is_raw = isinstance(feature, NumberFeature) and feature.is_unchanged
                self.findings.absent_meanings.add(absent_means if is_raw else "refused")

    def with_features(
        self, features: Sequence[Feature | TextColumn], dtype: np.dtype[Any]
    ) -> "Table":
        """An array of these features. A sparse matrix keeps the entries that it has."""
        inputs = len(self.folder.inputs)
        self.findings.arrays.append({f.column for f in self.features if f.column < inputs})
        dtypes = [dtype] * len(features)
        return Table(self.folder, self.findings, features, dtypes, self.sparse_since)

    def take(self, positions: Iterable[int]) -> Self:
        positions = list(positions)
        since = None if self.sparse_since is None else [self.sparse_since[i] for i in positions]
        features = [self.features[i] for i in positions]
        dtypes = [self.dtypes[i] for i in positions]
        names = self.names and [self.names[i] for i in positions]
        return replace(self, features=features, dtypes=dtypes, sparse_since=since, names=names)

    def as_array(self) -> "Table":
        if self.is_polars:
            self.findings.taken_from_polars.update(feature.column for feature in self.features)
        return self.with_features(self.features, self.dtype) if len(self) else self

    def as_block(self) -> "Table":
        """What `np.hstack` makes of it. There pandas joins bools and numbers as objects."""
        if len(self) == 1 and getattr(self.features[0], "is_unchanged", False):
            self.findings.lone_columns.add(self.features[0].column)
        kinds = {dtype.kind for dtype in self.dtypes}
        if "b" in kinds and len(kinds) > 1 and not self.is_polars:
            return self.with_features(self.features, OBJECT)
        return self.as_array()

    def as_dense(self) -> Self:
        return replace(self, sparse_since=None)

    def as_sparse(self) -> Self:
        return self if self.is_sparse else replace(self, sparse_since=self.numbers())

    def stack(self, blocks: Sequence["Table"]) -> "Table":
        """The blocks side by side, each column with its own type. It is sparse if any block is."""
        features = [feature for block in blocks for feature in block.features]
        dtypes = [dtype for block in blocks for dtype in block.dtypes]
        if not any(block.is_sparse for block in blocks):
            is_polars = any(block.is_polars for block in blocks)
            return Table(self.folder, self.findings, features, dtypes, is_polars=is_polars)
        since = [feature for block in blocks for feature in block.as_sparse().sparse_since or ()]
        return Table(self.folder, self.findings, features, dtypes, since)

    def with_absent_as_missing(self) -> Self:
        """The table as XGBoost sees it."""
        if self.sparse_since is None:
            return self
        return replace(self, features=blank_zeros(self.numbers(), self.sparse_since))
