"""CalibratedClassifierCV."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ortboost._convert.sklearn._fitted import RefusalError
from ortboost._convert.sklearn._program import FLOAT64, Program, average
from ortboost._convert.sklearn._table import Table
from ortboost._native import Operation


def read_calibrated(model: Any, table: Table, read: Callable[[Any, Table], Program]) -> Program:
    folds = [
        _read_fold(model, fold, read(fold.estimator, table))
        for fold in model.calibrated_classifiers_
    ]
    mean = replace(average(folds), dtype=FLOAT64)
    return mean.as_margins().label_largest(model.classes_).as_probabilities()


def _read_fold(model: Any, fold: Any, member: Program) -> Program:
    """The probabilities of one classifier and its calibrators."""
    has_margins = hasattr(fold.estimator, "decision_function")
    responses = member.margins() if has_margins else member.probabilities()
    if len(fold.classes) == 2 and not has_margins:
        responses = responses.take([1])
    calibrate = _by_temperature if fold.method == "temperature" else _class_by_class
    if fold.method not in ("isotonic", "sigmoid", "temperature"):
        raise RefusalError(model, f"ortboost does not know the method {fold.method!r}")
    return calibrate(fold, responses, has_margins)


def _class_by_class(fold: Any, responses: Program, has_margins: bool) -> Program:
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
