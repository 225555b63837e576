"""Linear models, as members of ensembles."""

from dataclasses import replace
from typing import Any

import numpy as np

from ortboost import _native
from ortboost._convert.sklearn._agreement import ROWS, require_agreement
from ortboost._convert.sklearn._fitted import for_probing, name_of, own_name
from ortboost._convert.sklearn._program import Program
from ortboost._convert.sklearn._table import Table
from ortboost._fold import Floats
from ortboost._native import Operation, Precision


def is_linear(model: Any) -> bool:
    is_in_module = type(model).__module__.startswith("sklearn.linear_model.")
    others = ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR")
    unlike = ("RANSACRegressor", "SGDOneClassSVM")
    return (is_in_module and own_name(model) not in unlike) or own_name(model) in others


def read_linear(model: Any, table: Table) -> Program:
    weights, constants = _coefficients(model)
    table.require_width(weights.shape[1])
    table.require_names(getattr(model, "feature_names_in_", ()))
    table.refuse_missing(model)
    table.record_reader()
    sums = table.folder.add_sums(table.features, weights, constants)
    return _finish(model, Program(len(weights), (sums,)), table.float_type)


def read_linear_on_row(model: Any, row: Program) -> Program:
    """The program that ends with a linear model of this one's values."""
    return _finish(model, row.combine(*_coefficients(model)), row.dtype)


def _coefficients(model: Any) -> tuple[Floats, Floats]:
    weights = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    weights = np.atleast_2d(weights).astype(np.float64)
    return weights, np.broadcast_to(model.intercept_, len(weights)).astype(np.float64)


def _finish(model: Any, sums: Program, input_type: np.dtype[Any]) -> Program:
    weights, constants = _coefficients(model)
    # The rows are so small that no sum is far from its constant, where a link would hide a change.
    rows = np.random.default_rng(0).normal(size=(ROWS, weights.shape[1]))
    rows /= max(np.linalg.norm(weights, axis=1).max(), 1e-6)
    same = (np.empty(0), np.zeros(1), np.ones(1), 0)
    lines = [_native.PiecewiseLine(i, i, *same) for i in range(len(weights))]
    identity = _native.Forest.sum_of_lines(lines, [0.0] * len(lines), Precision.OF_INPUT)
    probe = for_probing(model)
    require_agreement(
        probe, rows, _linked(model, Program(len(lines))), identity, rows @ weights.T + constants
    )

    method = probe.decision_function if hasattr(model, "classes_") else probe.predict
    sample = method(rows[:1].astype(input_type))
    is_vector = sample.ndim == 1 and not hasattr(model, "predict_proba")
    return replace(_linked(model, sums), is_vector=is_vector, dtype=sample.dtype)


def _linked(model: Any, sums: Program) -> Program:
    margins = sums.as_margins()
    if not hasattr(model, "classes_"):
        link = name_of(model._base_loss.link) if hasattr(model, "_base_loss") else None
        return margins.then(Operation.EXP) if link == "LogLink" else margins

    if "multilabel" in getattr(getattr(model, "_label_binarizer", None), "y_type_", ""):
        for position in range(sums.width):
            margins = margins.label_above(0, [0, 1], position)
        return margins
    is_binary = sums.width == 1
    labelled = (
        margins.label_above(0, model.classes_)
        if is_binary
        else margins.label_largest(model.classes_)
    )
    if not hasattr(model, "predict_proba"):
        return labelled
    if getattr(model, "loss", None) == "modified_huber":
        shares = (
            labelled.then(Operation.CLIP, [-1, 1]).then(Operation.ADD, 1).then(Operation.DIVIDE, 2)
        )
    elif is_binary or own_name(model) == "SGDClassifier":
        shares = labelled.then(Operation.SIGMOID)
    else:
        return labelled.then(Operation.SOFTMAX).as_probabilities()
    return (
        shares.two_classes() if is_binary else shares.then(Operation.NORMALIZE)
    ).as_probabilities()
