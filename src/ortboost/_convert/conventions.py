"""What a trainer's own methods return and take, as its reader noted in the model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ortboost import _native

_T = TypeVar("_T")
Prediction = Literal["labels", "scores", "second_score", "margins"]


@dataclass(frozen=True)
class Conventions:
    """docs/reference/forest-format.md lists the notes that these come from."""

    trainer: str
    prediction: Prediction
    """What `predict` returns."""
    labels_are_column: bool
    """Whether one label for each row comes as [rows, 1]."""
    lists_outputs: bool
    """Whether the classes and the probabilities come in lists, although there is one output."""
    has_probabilities: bool
    """Whether the scores are class probabilities."""
    has_anomaly_scores: bool
    """Whether the scores are an isolation forest's `score_samples`."""
    default_dtype: np.dtype[Any]
    score_dtype: np.dtype[Any]
    sparse_absent: float | None
    """What a cell holds that a sparse matrix does not store. None if the members disagree."""
    spaces_as_underscores: bool
    """Whether the name "a b" is stored as "a_b"."""
    has_unpaired_categories: bool
    """Whether a LightGBM file lists categories without telling which columns they are for."""
    float32_groups: list[list[int]]
    """The columns of each step of a pipeline that rounds otherwise if they are all float32."""
    joined_columns: frozenset[int]
    """The columns that share an array, and so a type, on the way to such a step."""
    lone_columns: frozenset[int]
    """Those of them that a part of a ColumnTransformer or a FeatureUnion hands on alone."""
    takes_float32_from_polars: bool
    """Whether such a step may get float32 from a polars frame, by way of an earlier step."""
    ignored_columns: frozenset[int]
    """The named columns that a pipeline drops, and that a table therefore need not have."""

    @classmethod
    def of(cls, model: _native.Model) -> Self:
        notes = model.notes
        trainer = notes.get("trainer", "")
        prediction = notes.get("predict_part") or notes.get("predict", "scores")
        return cls(
            trainer=trainer,
            prediction=cast(Prediction, prediction),
            labels_are_column=notes.get("labels_are_column") == "1",
            lists_outputs="lists_outputs" in notes,
            has_probabilities=notes.get("probabilities") == "1",
            has_anomaly_scores="anomaly_scores" in notes,
            default_dtype=_float_type(notes.get("default_dtype")),
            score_dtype=_float_type(notes.get("score_dtype")),
            sparse_absent={"missing": np.nan, "zero": 0.0}.get(notes.get("sparse_absent", "")),
            spaces_as_underscores=trainer == "lightgbm" or "spaces_as_underscores" in notes,
            has_unpaired_categories="unpaired_categories" in notes,
            float32_groups=json.loads(notes.get("float32_groups", "[]")),
            joined_columns=frozenset(json.loads(notes.get("joined_columns", "[]"))),
            lone_columns=frozenset(json.loads(notes.get("lone_columns", "[]"))),
            takes_float32_from_polars="float32_from_polars" in notes,
            ignored_columns=frozenset(json.loads(notes.get("ignored_columns", "[]"))),
        )

    @property
    def output_names(self) -> tuple[str, ...]:
        """Those of the converted graph. The first is what `predict` returns, the second scores."""
        if self.prediction == "labels" and self.has_probabilities:
            return "label", "probabilities"
        return ("prediction", "scores") if self.has_anomaly_scores else ("prediction",)

    @property
    def is_scikit_learn(self) -> bool:
        return self.trainer == "scikit-learn"


def for_each_column(fed: Sequence[int], given: Sequence[_T]) -> list[_T]:
    """Return an item for each column, given one for each or one for each that is not ignored.

    Args:
        fed: What `columns_to_feed` returned.
    """
    if len(given) == len(fed):
        return [given[column] for column in fed]
    by_column = dict(zip(sorted(set(fed)), given, strict=True))
    return [by_column[column] for column in fed]


def columns_to_feed(model: _native.Model) -> Sequence[int]:
    """Return each column's position, but another's for an ignored one, which is never read."""
    columns, ignored = range(model.column_count), Conventions.of(model).ignored_columns
    if not ignored:
        return columns
    kinds = model.category_kinds
    # A column of numbers stands in best, since it changes nothing about their common type.
    stand_in = min(columns, key=lambda column: (column in ignored, column in kinds))
    return [stand_in if column in ignored else column for column in columns]


def class_arrays(model: _native.Model) -> list[NDArray[Any]]:
    """Return the classes of each column of labels, in the order of their scores."""
    return [_as_array(list(classes.values())) for classes in model.classes]


def label_table(model: _native.Model) -> NDArray[Any] | None:
    """Return the array that the model's labels index, or None if they are the classes."""
    by_label = {label: value for classes in model.classes for label, value in classes.items()}
    values = list(by_label.values())
    if all(type(value) is int for value in values):
        return None
    return _as_array([by_label.get(label, values[0]) for label in range(max(by_label) + 1)])


def _as_array(values: list[Any]) -> NDArray[Any]:
    return np.array(values, object if isinstance(values[0], str) else None)


def _float_type(name: str | None) -> np.dtype[Any]:
    return np.dtype(np.float32 if name == "float32" else np.float64)
