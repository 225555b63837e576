"""Any model as standard ONNX: look-ups for its columns, operators for its trees, and its head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._native import ColumnKind, OnUnknown, Precision
from ortboost._onnx import graphs
from ortboost._passes.trees.graph_writer import BOOL, FLOAT32, FLOAT64, INT64, GraphWriter, Value
from ortboost._passes.trees.nodes import is_table_node, score_type, table_number_type
from ortboost._passes.trees.standard_head import HeadWriter

# What `_native.standard_forest` and the look-ups here give for NaN, and for what is refused.
_MISSING, _REFUSED = -1.0, -2.0


def compares_float64(node: NodeProto, model: _native.Model, inputs: Sequence[Value]) -> bool:
    """Whether our operator would keep the numbers of these inputs in float64."""
    dtypes = [value.dtype for value in inputs]
    dtype = dtypes[0] if _is_bare_matrix(node) else table_number_type(model, dtypes)
    return model.keeps_float64_input and dtype == FLOAT64


def write_standard(
    writer: GraphWriter,
    node: NodeProto,
    model: _native.Model,
    inputs: Sequence[Value],
    widths: Sequence[int],
) -> None:
    """Add the nodes that give the outputs of one of ours. An input's width is 0 if unknown."""
    if "hashed" in model.category_kinds.values():
        raise OrtboostError(
            "CatBoost knows its categories only by their hashes, and ONNX has no operator for those"
        )
    is_float64 = compares_float64(node, model, inputs)
    if "text" in model.category_kinds.values() and not _is_bare_matrix(node) and all(widths):
        inputs = [
            each for pair in zip(inputs, widths, strict=True) for each in _apart(writer, *pair)
        ]
    features = _features(writer, node, model, inputs, FLOAT64 if is_float64 else FLOAT32)
    width = model.column_count
    for stage in _native.ModelParts(model).stages:
        scores = _scores(writer, stage, features, width, FLOAT64).row
        features = writer.side_by_side([writer.cast(features, FLOAT64), scores])
        width += stage.score_columns

    score_dtype = helper.tensor_dtype_to_np_dtype(score_type(node))
    head = _scores(writer, model, features, width, score_dtype)
    scores = writer.cast(head.row, score_dtype)
    results = [writer.columns(scores, 0) if model.scores_are_vector else scores]
    if head.labels:
        labels = writer.side_by_side(head.labels)
        results.insert(0, writer.columns(labels, 0) if len(head.labels) == 1 else labels)
    for result, name in zip(results, node.output, strict=True):
        writer.add("Identity", result)
        writer.nodes[-1].output[0] = name


def _apart(writer: GraphWriter, matrix: Value, width: int) -> list[Value]:
    return [matrix] if width == 1 else [writer.columns(matrix, [i]) for i in range(width)]


def _is_bare_matrix(node: NodeProto) -> bool:
    return not is_table_node(node) or graphs.attribute(node, "bare_matrix") == 1


def _features(
    writer: GraphWriter,
    node: NodeProto,
    model: _native.Model,
    inputs: Sequence[Value],
    dtype: np.dtype[Any],
) -> Value:
    is_bare, columns = _is_bare_matrix(node), _native.ModelParts(model).columns.inputs
    matrices = list(inputs) if is_bare else [writer.add("Flatten", value) for value in inputs]
    looked_up = {
        position
        for position in model.category_kinds
        if not (is_bare and columns[position].matrix_holds_codes)
    }
    if looked_up and len(matrices) != len(columns):
        if any(matrix.dtype == object for matrix in matrices):
            raise OrtboostError("it reads text, and not all of its inputs are single columns")
        numbers = writer.side_by_side([writer.cast(matrix, FLOAT64) for matrix in matrices])
        matrices = [writer.columns(numbers, [position]) for position in range(len(columns))]
    for position in looked_up:
        matrices[position] = _codes(writer, columns[position], matrices[position])
    features = writer.side_by_side([writer.cast(matrix, dtype) for matrix in matrices])

    if required := [i for i, column in enumerate(columns) if column.refuses_missing]:
        values = writer.columns(features, required)
        is_number = writer.add("Equal", values, values, gives=BOOL)
        is_missing = writer.add("Not", is_number)
        features = _refusing(writer, features, is_missing, "the model takes no missing value")
    return features


def _codes(writer: GraphWriter, column: _native.InputColumn, cells: Value) -> Value:
    texts, numbers = column.texts, column.numbers
    unknown = {OnUnknown.FAIL: _REFUSED, OnUnknown.MISSING: _MISSING}.get(
        column.on_unknown, float(len(texts) + len(numbers))
    )
    if column.kind == ColumnKind.TEXT_CATEGORY:
        by_text = {"": _MISSING} | {text: float(code) for code, text in enumerate(texts)}
        codes = writer.add(
            "LabelEncoder",
            cells,
            gives=FLOAT32,
            domain=graphs.ML_DOMAIN,
            keys_strings=list(by_text),
            values_floats=list(by_text.values()),
            default_float=unknown,
        )
    else:
        codes = writer.trees(
            _native.code_of_category(numbers, unknown), writer.cast(cells, FLOAT64)
        )
    if unknown == _REFUSED:
        is_unknown = writer.add("Equal", codes, _REFUSED, gives=BOOL)
        codes = _refusing(writer, codes, is_unknown, f"unknown category in {column.name!r}")
    return _with_nan(writer, codes)


def _with_nan(writer: GraphWriter, values: Value) -> Value:
    return writer.where(writer.add("Equal", values, _MISSING, gives=BOOL), np.nan, values)


def _refusing(writer: GraphWriter, matrix: Value, is_fault: Value, reason: str) -> Value:
    """Return the matrix, but make a run fail if there is a fault.

    ONNX has no assertion. So the number of a row's faults indexes a list that holds only a zero,
    in a node whose name gives the reason.
    """
    faults = writer.add("ReduceSum", writer.cast(is_fault, INT64), writer.constant([1], INT64))
    zero = writer.add("Gather", writer.constant([0], matrix.dtype), faults)
    writer.nodes[-1].name = f"{zero.name}: {reason}"
    return writer.add("Add", matrix, zero)


def _scores(
    writer: GraphWriter, model: _native.Model, features: Value, width: int, dtype: np.dtype[Any]
) -> HeadWriter:
    parts, is_float64 = _native.ModelParts(model), features.dtype == FLOAT64
    forests = [
        _native.standard_forest(forest, is_float64, width, writer.has_tree_ensemble)
        for forest in parts.forests
    ]
    totals = writer.side_by_side([_totals(writer, forest, features, width) for forest in forests])
    types = {Precision.OF_INPUT: features.dtype, Precision.OF_OUTPUT: dtype}
    count = sum(forest.totals.score_columns - len(forest.terms) for forest in forests)
    head = HeadWriter(writer, totals, count, types)
    for step in parts.head.steps:
        head.run(step)
    return head


def _totals(
    writer: GraphWriter, forest: _native.StandardForest, features: Value, width: int
) -> Value:
    if forest.rounds_input:
        features = writer.cast(features, FLOAT32)
    matrix = features = writer.cast(features, FLOAT64 if forest.reads_float64 else FLOAT32)
    sum_type = FLOAT64 if forest.sums_in_float64 else FLOAT32
    if forest.ranks:
        ranks = _with_nan(writer, writer.trees(forest.ranks, features))
        # A model that declares no columns takes a matrix of any width.
        kept = [writer.columns(features, range(width))] if features.dtype == sum_type else []
        matrix = writer.side_by_side([*kept, ranks])
    totals = writer.trees(forest.totals, writer.cast(matrix, sum_type))
    if not forest.terms:
        return totals

    outputs, term_features = np.transpose(forest.terms)
    count = forest.totals.score_columns - len(outputs)
    coefficients = writer.columns(totals, range(count, count + len(outputs)))
    products = writer.add("Mul", coefficients, writer.columns(features, term_features))
    # A feature that none of a row's leaves uses may be NaN.
    products = writer.where(writer.add("Equal", coefficients, 0, gives=BOOL), 0, products)
    sums = writer.add("MatMul", products, writer.constant(np.eye(count)[outputs], FLOAT64))
    return writer.add("Add", writer.columns(totals, range(count)), sums)
