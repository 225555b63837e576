"""The models that read the features: our forests, and linear classifiers beside them."""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto

from ortboost import _native
from ortboost._fold import CategoryFeature, Folder, PendingForest
from ortboost._native import Operation, Precision, Step
from ortboost._passes.pipelines import arithmetic
from ortboost._passes.pipelines.values import FLOAT32, FLOAT64, Array, Call, Rows, require
from ortboost._passes.trees.nodes import score_type

_LINKS = {b"LOGISTIC": Operation.SIGMOID, b"SOFTMAX": Operation.SOFTMAX}


@dataclass(frozen=True)
class Member:
    """A node as a forest and the steps of its head, with the precisions of its input fixed."""

    node: NodeProto
    forest: PendingForest
    totals: int
    steps: list[Step]
    precision: Precision


def read_forest(folder: Folder, node: NodeProto, model: _native.Model, rows: Rows) -> Member:
    require(rows.cells.ndim == 2 and rows.cells.size >= model.column_count, "its input is narrow")
    require(rows.dtype == FLOAT64 or not model.needs_float64_input, "its input is not float64")
    rows = rows if rows.dtype == FLOAT64 else arithmetic.cast(rows, FLOAT32)
    sums = Precision.FLOAT64 if rows.dtype == FLOAT64 else Precision.FLOAT32
    scores = Precision.FLOAT64 if score_type(node) == TensorProto.DOUBLE else Precision.FLOAT32
    fixed = {Precision.OF_INPUT: sums, Precision.OF_OUTPUT: scores}
    parts = _native.ModelParts(model)
    steps = [
        Step(s.operation, fixed[s.precision], s.first, s.count, s.numbers, s.integers)
        for s in parts.head.steps
    ]
    [forest] = parts.forests
    takes = Precision.OF_INPUT if rows.dtype == FLOAT64 else Precision.FLOAT32
    pending = folder.add_forest(forest.with_precisions(takes, sums), rows.flat)
    return Member(node, pending, forest.outputs, steps, sums)


def read_linear(folder: Folder, node: NodeProto, rows: Rows) -> Member:
    """A table for each column of categories takes the place of the product with a one-hot matrix.

    The sums are then in float64, where ONNX Runtime's are in float32 and depend on the CPU and the
    batch. So a model without categories, which would gain little, stays as it is.
    """
    rows = arithmetic.cast(rows, FLOAT32)
    weights, constants, link = coefficients(Call(node, [rows]))
    features = rows.flat
    require(any(map(arithmetic.is_in_steps, features)), "it reads no categories")
    for feature, column in zip(features, weights.T, strict=True):
        require(feature.has_lines, "it reads a feature that is no straight line of its column")
        # ONNX Runtime's scores are NaN for a missing feature, even if its weight is 0.
        keeps_nan = column.all() and not isinstance(feature, CategoryFeature)
        present = feature.values[:-1] if keeps_nan else feature.values
        require(not np.isnan(present).any(), "it reads a feature that may be NaN")
    steps = [Step(link, Precision.FLOAT32, 0, len(weights), [], [])]
    sums = folder.add_sums(features, weights, constants)
    return Member(node, sums, len(weights), steps, Precision.FLOAT32)


def coefficients(call: Call) -> tuple[Array, Array, Operation]:
    """Return a LinearClassifier's weights for each class, its constants, and its link."""
    constants = np.array(call.attribute("intercepts", []), np.float64)
    require(len(constants) > 1 and call.rows().cells.ndim == 2, "it has no score for each class")
    weights = np.reshape(call.attribute("coefficients"), (len(constants), call.rows().cells.size))
    require(np.isfinite(weights).all() and np.isfinite(constants).all(), "it is not finite")
    transform = call.attribute("post_transform")
    # Without a link, scores near 0 would show the rounding of their much larger terms.
    require(transform in _LINKS, "its scores are no probabilities")
    return weights, constants, _LINKS[transform]
