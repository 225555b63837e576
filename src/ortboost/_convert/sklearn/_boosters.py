"""XGBoost, LightGBM and CatBoost, as the last step of a pipeline or as members of an ensemble."""

from dataclasses import replace
from typing import Any

import numpy as np

from ortboost import _native
from ortboost._convert.boosters import read_booster
from ortboost._convert.sklearn._fitted import name_of
from ortboost._convert.sklearn._program import Program
from ortboost._convert.sklearn._table import Table


def read_boosted(booster: Any, table: Table) -> Program:
    parts = _native.ModelParts(read_booster(booster))
    notes = parts.notes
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
