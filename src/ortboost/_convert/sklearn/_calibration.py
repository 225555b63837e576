"""CalibratedClassifierCV."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ortboost._convert.sklearn._fitted import RefusalError
from ortboost._convert.sklearn._program import FLOAT32, FLOAT64, Program, average
from ortboost._convert.sklearn._table import Table
from ortboost._native import Operation, Precision


def read_calibrated(model: Any, table: Table, read: Callable[[Any, Table], Program]) -> Program:
    folds = [
        _read_fold(model, fold, read(fold.estimator, table))
        for fold in model.calibrated_classifiers_
    ]
    mean = average([replace(fold, dtype=FLOAT64) for fold in folds])
    return mean.as_margins().label_largest(model.classes_).as_probabilities()


def _read_fold(model: Any, fold: Any, member: Program) -> Program:
    """The probabilities of one classifier and its calibrators."""
    has_margins = hasattr(fold.estimator, "decision_function")
    responses = member.margins() if has_margins else _probabilities(member, fold.method)
    if fold.method == "temperature":
        return _by_temperature(fold, responses, has_margins)
    if fold.method not in ("isotonic", "sigmoid"):
        raise RefusalError(model, f"ortboost does not know the method {fold.method!r}")
    return _class_by_class(fold, responses)


def _probabilities(member: Program, method: str) -> Program:
    """Of two classes, only the second's."""
    probabilities, margins = member.probabilities(), member.margins()
    link = probabilities.steps[len(margins.steps) :]
    if method == "isotonic" and link and link[0].precision == Precision.FLOAT32:
        # A steep part of the curve can magnify the last bit of a float32 a thousand times.
        if link[0].operation == Operation.SIGMOID:
            return _xgboosts_sigmoid(margins)
        if link[0].operation == Operation.SOFTMAX and margins.width > 2:
            return _xgboosts_softmax(margins)
    return probabilities.take([1]) if probabilities.width == 2 else probabilities


def _xgboosts_sigmoid(margin: Program) -> Program:
    """1 / (1 + exp(-v)), rounded wherever XGBoost rounds."""
    power = margin.then(Operation.MULTIPLY, -1).then(Operation.EXP, dtype=FLOAT32)
    return power.combine([[0], [1]], [1, 0]).then(Operation.NORMALIZE, dtype=FLOAT32).take([0])


def _xgboosts_softmax(margins: Program) -> Program:
    """The same for the softmax, whose sum XGBoost takes in float64."""
    count = margins.width
    each, ones = np.eye(count), np.ones((count, 1))
    beside_sorted = margins.take([*range(count)] * 2).then(
        Operation.SORT, at=range(count, 2 * count)
    )
    less_largest = beside_sorted.combine(np.hstack([each, -ones * each[-1]]))
    beside_sum = less_largest.then(Operation.EXP, dtype=FLOAT32).combine(np.vstack([each, ones.T]))
    rounded = beside_sum.then(Operation.MULTIPLY, 1, dtype=FLOAT32)
    # No step divides by a value, but normalising the pair [v, sum - v] does just that.
    pairs = rounded.combine(np.hstack([np.kron(each, [[1], [-1]]), np.kron(ones, [[0], [1]])]))
    for first in range(0, 2 * count, 2):
        pairs = pairs.then(Operation.NORMALIZE, at=range(first, first + 2))
    return pairs.take(range(0, 2 * count, 2))


def _class_by_class(fold: Any, responses: Program) -> Program:
    calibrators = fold.calibrators
    if fold.method == "sigmoid":
        shares = responses.then(Operation.MULTIPLY, [-c.a_ for c in calibrators])
        shares = shares.then(Operation.ADD, [-c.b_ for c in calibrators]).then(Operation.SIGMOID)
    else:
        shares = responses
        for i, calibrator in enumerate(calibrators):
            points = np.append(calibrator.X_thresholds_, calibrator.y_thresholds_)
            dtype = calibrator.X_thresholds_.dtype
            shares = shares.then(Operation.INTERPOLATE, points, at=range(i, i + 1), dtype=dtype)
    if len(fold.classes) == 2:
        return shares.two_classes()
    # A fold's training rows may lack some classes.
    if len(calibrators) < len(fold.classes):
        shares = shares.combine(fold.classes[:, None] == fold.estimator.classes_)
    return shares.then(Operation.NORMALIZE)


def _by_temperature(fold: Any, responses: Program, has_margins: bool) -> Program:
    dtype = responses.dtype
    if has_margins:
        logits = responses.combine([[-1], [1]]) if responses.width == 1 else responses
    else:
        shares = responses.two_classes() if responses.width == 1 else responses
        logits = shares.then(Operation.ADD, 1e-12, dtype=dtype).then(Operation.LOG, dtype=dtype)
    [calibrator] = fold.calibrators
    return logits.then(Operation.MULTIPLY, calibrator.beta_).then(Operation.SOFTMAX)
