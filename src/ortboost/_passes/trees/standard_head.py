"""A model's head as standard ONNX. cpp/trees/model/head.h says what each step does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ortboost._errors import OrtboostError
from ortboost._native import Operation, Precision, Step
from ortboost._passes.trees.graph_writer import BOOL, FLOAT32, FLOAT64, INT64, GraphWriter, Value

_ARITHMETIC = {Operation.ADD: "Add", Operation.MULTIPLY: "Mul", Operation.DIVIDE: "Div"}


class HeadWriter:
    """Takes a matrix of totals through the steps. Then `row` is the scores."""

    def __init__(
        self, writer: GraphWriter, totals: Value, width: int, types: dict[Precision, np.dtype[Any]]
    ) -> None:
        self.row, self._width = totals, width
        self.labels: list[Value] = []
        """Each of the shape [rows, 1]."""
        self._writer = writer
        self._types = types | {Precision.FLOAT32: FLOAT32, Precision.FLOAT64: FLOAT64}

    def run(self, step: Step) -> None:
        writer, dtype = self._writer, self._types[step.precision]
        if step.operation == Operation.COMBINE:
            self.row = _combine(writer, writer.cast(self.row, dtype), self._width, step)
            self._width = step.count
            return
        end = step.first + step.count
        values = writer.cast(self._part(step.first, end), dtype)
        if step.operation in (Operation.LABEL_LARGEST, Operation.LABEL_ABOVE):
            self.labels.append(_label(writer, values, step))
            return
        before = [self._part(0, step.first)] if step.first else []
        after = [self._part(end, self._width)] if end < self._width else []
        self.row = writer.side_by_side([*before, _apply(writer, values, step), *after])

    def _part(self, first: int, end: int) -> Value:
        is_whole = end - first == self._width
        return self.row if is_whole else self._writer.columns(self.row, range(first, end))


def _apply(writer: GraphWriter, values: Value, step: Step) -> Value:
    if op_type := _ARITHMETIC.get(step.operation):
        return writer.add(op_type, values, writer.constant(step.numbers, values.dtype))
    if step.operation in _IN_OWN_TYPE:
        return _IN_OWN_TYPE[step.operation](writer, values, step)
    if step.operation not in _IN_FLOAT64:
        raise OrtboostError(f"no standard node has its link, {step.operation.name.lower()}")
    wide = _IN_FLOAT64[step.operation](writer, writer.cast(values, FLOAT64), step)
    return writer.cast(wide, values.dtype)


def _combine(writer: GraphWriter, row: Value, width: int, step: Step) -> Value:
    to, source = np.reshape(step.integers, (-1, 2)).astype(np.int64).T
    weights = np.zeros((width, step.count))
    np.add.at(weights, (source, to), step.numbers[step.count :])
    product = writer.add("MatMul", row, writer.constant(weights, row.dtype))
    return writer.add("Add", product, writer.constant(step.numbers[: step.count], row.dtype))


def _label(writer: GraphWriter, values: Value, step: Step) -> Value:
    if step.operation == Operation.LABEL_LARGEST:
        position = writer.add("ArgMax", values, gives=INT64, axis=1)
    else:
        position = writer.cast(writer.add("Greater", values, step.numbers[0], gives=BOOL), INT64)
    return writer.add("Gather", writer.constant(step.integers, INT64), position)


def _sum_of_row(writer: GraphWriter, values: Value) -> Value:
    return writer.add("ReduceSum", values, writer.constant([1], INT64))


def _running_sum(writer: GraphWriter, values: Value, *_: Step) -> Value:
    return writer.add("CumSum", values, writer.constant(1, INT64))


def _sort(writer: GraphWriter, values: Value, step: Step) -> tuple[Value, Value]:
    """Return the values in ascending order, and where each of those was."""
    count = writer.constant([step.count], INT64)
    ascending = writer.add("TopK", values, count, axis=1, largest=0)
    order = Value(writer.fresh(), INT64)
    writer.nodes[-1].output.append(order.name)
    return ascending, order


def _weighted_median(writer: GraphWriter, values: Value, step: Step) -> Value:
    ascending, order = _sort(writer, values, step)
    weights = writer.add("Gather", writer.constant(step.numbers, values.dtype), order)
    running = _running_sum(writer, weights)
    half = writer.add("Div", writer.columns(running, [-1]), 2)
    falls_short = writer.cast(writer.add("Less", running, half, gives=BOOL), INT64)
    median = writer.add("GatherElements", ascending, _sum_of_row(writer, falls_short), axis=1)
    rest = [writer.columns(ascending, range(1, step.count))] if step.count > 1 else []
    return writer.side_by_side([median, *rest])


def _mark_largest(writer: GraphWriter, values: Value, step: Step) -> Value:
    largest = writer.add("ArgMax", values, gives=INT64, axis=1)
    positions = writer.constant(range(step.count), INT64)
    return writer.cast(writer.add("Equal", largest, positions, gives=BOOL), values.dtype)


def _normalize(writer: GraphWriter, values: Value, step: Step) -> Value:
    total = _sum_of_row(writer, values)
    is_zero = writer.add("Equal", total, 0, gives=BOOL)
    return writer.where(is_zero, 1 / step.count, writer.add("Div", values, total))


def _softplus(writer: GraphWriter, values: Value, _: Step) -> Value:
    """ONNX Runtime has `Softplus` only for float32. This form cannot overflow."""
    small = writer.add("Exp", writer.add("Neg", writer.add("Abs", values)))
    rest = writer.add("Log", writer.add("Add", small, 1))
    return writer.add("Add", writer.add("Relu", values), rest)


def _interpolate(writer: GraphWriter, values: Value, step: Step) -> Value:
    """The first y, and from each stretch between two points the share that lies below the value."""
    x, y = np.reshape(step.numbers, (2, -1))
    x, y = np.append(x, x[-1] + max(abs(x[-1]), 1)), np.append(y, y[-1])  # One point has none.
    spread = writer.add("Unsqueeze", values, writer.constant([2], INT64))
    beyond = writer.add("Sub", spread, writer.constant(x[:-1], FLOAT64))
    shares = writer.add("Div", beyond, writer.constant(np.diff(x), FLOAT64))
    rises = writer.constant(np.diff(y), FLOAT64)
    return writer.add("Add", writer.add("MatMul", writer.add("Clip", shares, 0, 1), rises), y[0])


_Rule = Callable[[GraphWriter, Value, Step], Value]
_IN_OWN_TYPE: dict[Operation, _Rule] = {
    Operation.CLIP: lambda w, v, step: w.add("Clip", v, *step.numbers),
    Operation.SIGNED_SQUARE: lambda w, v, _: w.add("Mul", v, w.add("Abs", v)),
    Operation.IS_POSITIVE: lambda w, v, _: w.cast(w.add("Greater", v, 0, gives=BOOL), v.dtype),
    Operation.NORMALIZE: _normalize,
    Operation.SORT: lambda w, v, step: _sort(w, v, step)[0],
    Operation.RUNNING_SUM: _running_sum,
    Operation.MARK_LARGEST: _mark_largest,
    Operation.WEIGHTED_MEDIAN: _weighted_median,
}
# ONNX Runtime's float32 forms of these lose the digits of a small result.
_IN_FLOAT64: dict[Operation, _Rule] = {
    Operation.EXP: lambda w, v, _: w.add("Exp", v),
    Operation.LOG: lambda w, v, _: w.add("Log", v),
    Operation.SIGMOID: lambda w, v, _: w.add("Sigmoid", v),
    Operation.SOFTMAX: lambda w, v, _: w.add("Softmax", v, axis=1),
    Operation.SOFTPLUS: _softplus,
    Operation.INTERPOLATE: _interpolate,
}
