"""Choosing the reader for each estimator, and putting the model together."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ortboost import _native
from ortboost._convert.boosters import is_booster, read_booster
from ortboost._convert.sklearn import _ensembles
from ortboost._convert.sklearn._boosters import read_boosted
from ortboost._convert.sklearn._calibration import read_calibrated
from ortboost._convert.sklearn._fitted import RefusalError, own_name, reading, version
from ortboost._convert.sklearn._linear import is_linear, read_linear
from ortboost._convert.sklearn._program import FLOAT32, FLOAT64, Program
from ortboost._convert.sklearn._steps import follow
from ortboost._convert.sklearn._table import OBJECT, Findings, Table
from ortboost._convert.sklearn._trees import READERS, read_trees
from ortboost._fold import Folder


def is_estimator(obj: object) -> bool:
    """Whether the object derives from scikit-learn's estimators. The boosters' wrappers do too."""
    return any(
        (base.__module__, base.__name__) == ("sklearn.base", "BaseEstimator")
        for base in type(obj).__mro__
    )


def read_estimator(
    estimator: Any, *, dtype: DTypeLike | list[DTypeLike], is_polars: bool = False
) -> _native.Model:
    """The model of a fitted estimator or pipeline.

    Args:
        estimator: It is only read.
        dtype: The float type of the table that will be scored, or a list of each column's type.
            scikit-learn's steps round otherwise in float32 than in float64, and so does the model.
        is_polars: Whether that table is a polars frame.
    """
    estimator = unwrapped(estimator)
    if is_booster(estimator):
        return read_booster(estimator)
    with reading(estimator):
        names, notes = _describe_input(estimator)
        given = dtype if isinstance(dtype, list) else [dtype] * len(names)
        dtypes = [np.dtype(each) for each in given]
        # For float64 the kind of frame changes no number, so this shows what polars would need.
        is_polars |= set(dtypes) == {FLOAT64}
        table, program = _read_all(estimator, names, dtypes, is_polars)
        parts = table.folder.build(program.forests)
        parts.head = program.head()
        rounds = own_name(estimator) in READERS and not own_name(estimator).startswith("Hist")
        notes |= {"trainer": "scikit-learn", "version": version()}
        notes |= {"default_dtype": "float32" if rounds else "float64"}
        parts.notes = notes | program.notes() | _notes_on_input(table.findings, names)
        return parts.build()


def _notes_on_input(findings: Findings, names: list[str]) -> dict[str, str]:
    meanings = findings.absent_meanings
    notes = {"sparse_absent": meanings.pop() if len(meanings) == 1 else "refused"}
    if findings.float32_groups:
        notes["float32_groups"] = json.dumps(sorted(findings.float32_groups))
    if any(not findings.taken_from_polars.isdisjoint(group) for group in findings.float32_groups):
        notes["float32_from_polars"] = "1"
    if ignored := [i for i, name in enumerate(names) if name and i not in findings.used_columns]:
        notes["ignored_columns"] = json.dumps(ignored)
    return notes


def unwrapped(estimator: Any) -> Any:
    """The estimator that does all the work, if this one only holds it."""
    with reading(estimator):
        if own_name(estimator) == "FrozenEstimator":
            return unwrapped(estimator.estimator)
        if own_name(estimator) in _SEARCHES:
            if not estimator.refit:
                raise RefusalError(estimator, "with refit=False it keeps no fitted estimator")
            return unwrapped(estimator.best_estimator_)
        if own_name(estimator) == "Pipeline" and len(steps := _real_steps(estimator)) == 1:
            return unwrapped(steps[0])
    return estimator


def _real_steps(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step is not None and step != "passthrough"]


def _first_readers(estimator: Any) -> list[Any]:
    """The steps and the members that get the input as it is."""
    estimator = unwrapped(estimator)
    if own_name(estimator) == "Pipeline":
        return _first_readers(_real_steps(estimator)[0])
    if own_name(estimator) == "CalibratedClassifierCV":
        return _first_readers(estimator.calibrated_classifiers_[0].estimator)
    if own_name(estimator) in _WRAPPERS:
        members = [m for m in estimator.estimators_ if own_name(m) != "_ConstantPredictor"]
        return [first for member in members for first in _first_readers(member)]
    return [estimator]


def _describe_input(estimator: Any) -> tuple[list[str], dict[str, str]]:
    """A name for each input column, which may be empty, and the notes on those names."""
    # An ensemble copies its first member's names, which a booster may have changed or made up.
    first = min(_first_readers(estimator), key=is_booster)
    if is_booster(first):
        parts = _native.ModelParts(read_booster(first))
        notes = {"spaces_as_underscores": "1"} if parts.notes["trainer"] == "lightgbm" else {}
        return [column.name for column in parts.columns.inputs], notes
    with reading(first):
        names = [str(name) for name in getattr(first, "feature_names_in_", ())]
        return names or [""] * first.n_features_in_, {}


def _read_all(
    estimator: Any, names: list[str], dtypes: list[np.dtype[Any]], is_polars: bool
) -> tuple[Table, Program]:
    folder = Folder(names, [dtype == FLOAT32 for dtype in dtypes])
    known = names if any(names) else None
    table = Table(folder, Findings(), folder.inputs, dtypes, names=known, is_polars=is_polars)
    program = _read(estimator, table)
    # An array that holds text holds objects, and a later step reads the numbers in it as float64.
    # Which columns are text shows only once they reach an encoder, so that may take a second look.
    texts = {i for i in folder.text_columns() if dtypes[i] != OBJECT}
    if texts and FLOAT32 in dtypes:
        with_texts = [OBJECT if i in texts else dtype for i, dtype in enumerate(dtypes)]
        return _read_all(estimator, names, with_texts, is_polars)
    return table, program


def _read_pipeline(pipeline: Any, table: Table, read: _ensembles.Read) -> Program:
    *steps, (_, last) = pipeline.steps
    for _, step in steps:
        table = follow(step, table)
    return read(last, table)


_SEARCHES = ("GridSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV", "RandomizedSearchCV")
_WRAPPERS: dict[str, Callable[[Any, Table, _ensembles.Read], Program]] = {
    "CalibratedClassifierCV": read_calibrated,
    "MultiOutputClassifier": _ensembles.read_multi_output,
    "MultiOutputRegressor": _ensembles.read_multi_output,
    "OneVsRestClassifier": _ensembles.read_one_vs_rest,
    "Pipeline": _read_pipeline,
    "StackingClassifier": _ensembles.read_stacking,
    "StackingRegressor": _ensembles.read_stacking,
    "VotingClassifier": _ensembles.read_voting_classifier,
    "VotingRegressor": _ensembles.read_voting_regressor,
}


def _read(estimator: Any, table: Table) -> Program:
    estimator = unwrapped(estimator)
    with reading(estimator):
        if is_booster(estimator):
            return read_boosted(estimator, table)
        if own_name(estimator) in READERS:
            return read_trees(estimator, table)
        if own_name(estimator) in _WRAPPERS:
            return _WRAPPERS[own_name(estimator)](estimator, table, _read)
        if is_linear(estimator):
            return read_linear(estimator, table)
    raise RefusalError(
        estimator, "it is no tree model, linear model or ensemble of those that ortboost knows"
    )
