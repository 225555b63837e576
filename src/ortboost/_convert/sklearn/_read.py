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
from ortboost._errors import OrtboostError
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
        if any(names):
            _require_known_order(estimator)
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
    if findings.joined_columns:
        notes["joined_columns"] = json.dumps(sorted(findings.joined_columns))
    if lone := findings.lone_columns & findings.joined_columns:
        notes["lone_columns"] = json.dumps(sorted(lone))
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


def _parts_given_the_input(estimator: Any) -> list[Any]:
    """The step or the members to which an estimator hands its input as it is."""
    if (inner := unwrapped(estimator)) is not estimator:
        return [inner]
    if own_name(estimator) == "Pipeline":
        return _real_steps(estimator)[:1]
    if own_name(estimator) == "CalibratedClassifierCV":
        return [estimator.calibrated_classifiers_[0].estimator]
    if own_name(estimator) in _WRAPPERS:
        return [m for m in estimator.estimators_ if own_name(m) != "_ConstantPredictor"]
    return []


def _first_readers(estimator: Any) -> list[Any]:
    """The steps and the models that read the input as it is."""
    parts = _parts_given_the_input(estimator)
    return [first for part in parts for first in _first_readers(part)] or [estimator]


def _require_known_order(estimator: Any) -> None:
    """A stack passes the columns through by position, and records only its members' names."""
    if _passes_input_through(estimator) and not _shows_order(estimator):
        raise OrtboostError(
            "a stack with passthrough does not record the order of its columns, and these members, "
            "which were fitted beforehand, take any order. With X as the stack was fitted on it, "
            "pass make_pipeline(FunctionTransformer().fit(X), stack)"
        )


def _passes_input_through(estimator: Any) -> bool:
    if own_name(estimator).startswith("Stacking") and estimator.passthrough:
        return True
    return any(map(_passes_input_through, _parts_given_the_input(estimator)))


def _shows_order(estimator: Any, is_prefit: bool = False) -> bool:
    """Whether some part was fitted along with the whole, or takes only its own order of columns."""
    is_prefit |= own_name(estimator) == "FrozenEstimator"
    is_prefit |= own_name(estimator) in _WRAPPERS and getattr(estimator, "cv", None) == "prefit"
    if parts := _parts_given_the_input(estimator):
        return any(_shows_order(part, is_prefit) for part in parts)
    if not is_prefit:
        return True
    is_catboost = any(base.__module__.startswith("catboost") for base in type(estimator).__mro__)
    takes_any_order = is_catboost or own_name(estimator) in ("ColumnTransformer", "FeatureUnion")
    return not takes_any_order and any(_describe_input(estimator)[0])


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
