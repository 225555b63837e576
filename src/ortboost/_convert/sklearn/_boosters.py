"""XGBoost, LightGBM and CatBoost, as the last step of a pipeline or as members of an ensemble."""

from dataclasses import replace
from typing import Any

import numpy as np

from ortboost import _native
from ortboost._columns import listed
from ortboost._convert.boosters import read_booster
from ortboost._convert.sklearn._fitted import name_of
from ortboost._convert.sklearn._program import Program
from ortboost._convert.sklearn._table import Table
from ortboost._errors import OrtboostError
from ortboost._fold import NumberFeature


def read_boosted(booster: Any, table: Table) -> Program:
    parts = _native.ModelParts(read_booster(booster))
    notes = parts.notes
    table.require_names(column.name for column in parts.columns.inputs)
    _require_categories(booster, parts, table)
    table.record_reader(notes["sparse_absent"])
    if notes["sparse_absent"] == "missing":
        table = table.with_absent_as_missing()
    forests = table.folder.add_model(parts, table.features, name_of(booster))
    program = replace(
        Program.from_head(parts.head, sum(forest.outputs for forest in parts.forests)),
        forests=tuple(forests),
        gives_probabilities=notes["probabilities"] == "1",
        dtype=np.dtype(notes["score_dtype"]),
        flags=("labels_are_column",) if "labels_are_column" in notes else (),
    )
    if notes["predict"] == "labels":
        return program
    # It is a regressor to scikit-learn, even if its objective has classes.
    part = notes.get("predict_part")
    scores = (
        program.margins().as_margins(explained=True) if part == "margins" else program.unlabelled()
    )
    scores = scores.take([1]) if part == "second_score" else scores
    return replace(
        program,
        steps=scores.steps,
        classes=(),
        gives_probabilities=False,
        is_vector=scores.width == 1,
    )


def _require_categories(booster: Any, parts: _native.ModelParts, table: Table) -> None:
    """A booster reads the codes of a category column. Without its categories, we would not."""
    if "unpaired_categories" in parts.notes:
        raise OrtboostError(
            "it does not tell which columns its categories are for. Fit it on category columns "
            "that are not ordered, or encode them with an OrdinalEncoder"
        )
    if parts.notes["trainer"] != "xgboost" or not table.names:
        return
    types = booster.get_booster().feature_types or ()
    lacking = [
        column.name
        for column, kind, feature in zip(parts.columns.inputs, types, table.features, strict=False)
        if kind == "c" and column.kind == _native.ColumnKind.NUMBER
        if isinstance(feature, NumberFeature) and feature.is_unchanged
    ]
    if lacking:
        raise OrtboostError(
            f"it stores no categories for {listed(lacking)}. Fit it with a newer XGBoost, or "
            "encode them with an OrdinalEncoder"
        )
