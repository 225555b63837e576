"""Following the nodes that join an ensemble's members: calibration, voting and stacking.

If all nodes from the members to the graph's outputs are of these kinds, they become the head of
the one folded model. The arithmetic is float32 and in the nodes' order. Only the functions that
take an exponential or a linear classifier's sums may differ from ONNX Runtime's, in the last bits.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ortboost import _fold
from ortboost._native import Operation, Precision
from ortboost._onnx import graphs
from ortboost._passes.pipelines import layout
from ortboost._passes.pipelines.head import Formula, Value, make_formula, results_of
from ortboost._passes.pipelines.members import coefficients
from ortboost._passes.pipelines.preprocessing import UNFOLDABLE, Graph
from ortboost._passes.pipelines.values import FLOAT32, INT64, Array, Call, Rows, require, rows_of


@dataclass(frozen=True)
class Choice:
    """For each row, the entry of `table` at the place of the largest of some values."""

    among: list[Value]
    table: Array
    shape: tuple[int, ...]  # With -1 for the batch.


@dataclass(frozen=True)
class _Distances:
    """From one value to each of some points. skl2onnx's isotonic calibration seeks the nearest."""

    value: Value
    points: Array
    stage: str  # The type of the last node: Sub, Abs or ArgMin.


@dataclass(frozen=True)
class _Sideways:
    """One value in the shape [1, rows], as ArrayFeatureExtractor gives it from a list."""

    value: Value


@dataclass(frozen=True)
class Joined:
    """The nodes that the head replaces, and those of their results that the graph still needs."""

    nodes: list[int]
    scores: dict[str, Rows]
    labels: dict[str, Choice]


def join(graph: Graph, scores: Mapping[str, Rows], labels: Iterable[str]) -> Joined | None:
    """Return None unless the members end in one matrix of scores, and at most one label for it."""
    values: dict[str, Any] = {**scores, **dict.fromkeys(labels)}
    needed, nodes = [output.name for output in graph.model.graph.output], []
    for index, node in enumerate(graph.nodes):
        if graph.needed.isdisjoint(node.output) or values.keys().isdisjoint(
            graphs.names_read(node)
        ):
            continue
        if graphs.is_standard(node, "ZipMap"):
            needed += node.input
            continue
        try:
            require(graphs.is_standard(node, *_RULES, *layout.RULES), "it has no rule")
            inputs = [values[n] if n in values or not n else graph.constant(n) for n in node.input]
            values.update(zip(node.output, _apply(Call(node, inputs)), strict=True))
        except UNFOLDABLE:
            return None
        nodes.append(index)

    results = {name: values[name] for name in needed if name in values}
    matrices = {name: rows for name, rows in results.items() if isinstance(rows, Rows)}
    choices = {name: choice for name, choice in results.items() if isinstance(choice, Choice)}
    is_one_matrix = [rows.cells.ndim for rows in matrices.values()] == [2]
    is_one_label = [choice.shape for choice in choices.values()] in ([], [(-1,)])
    is_whole = is_one_matrix and is_one_label and len(matrices) + len(choices) == len(results)
    return Joined(nodes, matrices, choices) if is_whole else None


def _apply(call: Call) -> Sequence[Any]:
    if any(isinstance(value, Choice | _Distances | _Sideways) for value in call.inputs):
        return [_look_up(call)]
    if call.op_type in layout.RULES:
        return layout.move(call)
    result = _RULES[call.op_type](call)
    return result if isinstance(result, list) else [result]


def _step(
    operation: Operation, values: Sequence[Value], numbers: Iterable[Any] = ()
) -> list[Value]:
    return results_of(make_formula(operation, Precision.FLOAT32, values, map(float, numbers)))


def _sum(constant: Any, values: Sequence[Value], weights: Iterable[Any]) -> Value:
    return _step(Operation.COMBINE, values, [constant, *weights])[0]


def _made_by(value: Value, operation: Operation) -> Formula:
    require(value.formula and value.formula.operation == operation, "it follows another node")
    assert value.formula
    return value.formula


def _cast(call: Call) -> Rows:
    require(call.attribute("to") == TensorProto.FLOAT, "it changes the type")
    return call.rows()


def _of_several(call: Call) -> Rows:
    terms = [call.rows(i) for i in range(len(call.inputs))]
    require(call.op_type in ("Add", "Sub", "Sum"), "it is not linear")
    require(len({term.cells.shape for term in terms}) == 1, "its inputs differ in shape")
    signs = [1, -1] if call.op_type == "Sub" else [1] * len(terms)
    return terms[0].holding([_sum(0, v, signs) for v in zip(*(t.flat for t in terms), strict=True)])


def _arithmetic(call: Call) -> Rows | _Distances:
    if all(isinstance(value, Rows) for value in call.inputs):
        return _of_several(call)
    rows, constants, is_first = call.with_constant()
    require(constants.dtype == FLOAT32 and np.isfinite(constants).all(), "its constant is unusual")
    values = rows.flat
    match call.op_type, is_first:
        case "Add", _:
            return rows.holding(_step(Operation.ADD, values, constants))
        case "Mul", _:
            return rows.holding(_step(Operation.MULTIPLY, values, constants))
        case "Div", False:
            return rows.holding(_step(Operation.DIVIDE, values, constants))
        case "Sub", True:
            return rows.holding(
                [_sum(c, [v], [-1]) for c, v in zip(constants, values, strict=True)]
            )
        case "Sub", False if call.rows().cells.shape == (1, 1) and len(values) > 1:
            return _Distances(values[0], constants, "Sub")
        case "Sub", False:
            return rows.holding(_step(Operation.ADD, values, -constants))
    require((constants == 1).all(), "it divides by a score")
    return rows.holding([_reciprocal(value) for value in values])


def _reciprocal(value: Value) -> Value:
    """No step divides by a value, but 1 / (1 + exp(z)) is the sigmoid of -z."""
    addition = _made_by(value, Operation.ADD)
    require(set(addition.numbers) == {1}, "it divides by a score")
    power = addition.inputs[value.position]
    exponent = _made_by(power, Operation.EXP).inputs[power.position]
    return _step(Operation.SIGMOID, _step(Operation.MULTIPLY, [exponent], [-1]))[0]


def _each(operation: Operation) -> Callable[[Call], Rows]:
    return lambda call: call.rows().holding(_step(operation, call.rows().flat))


def _clip(call: Call) -> Rows:
    bounds = [call.constant(1, "min").item(), call.constant(2, "max").item()]
    require(-np.inf < bounds[0] <= bounds[1] < np.inf, "its bounds are not finite and in order")
    return call.rows().holding(_step(Operation.CLIP, call.rows().flat, bounds))


def _linear_classifier(call: Call) -> list[Any]:
    weights, constants, link = coefficients(call)
    margins = [_sum(c, call.rows().flat, own) for c, own in zip(constants, weights, strict=True)]
    return [None, rows_of(_step(link, margins), [len(margins)], FLOAT32)]


def _normalizer(call: Call) -> Rows:
    rows = call.rows()
    require(call.attribute("norm") == b"L1" and rows.cells.ndim == 2, "it is no share of a sum")
    links = {value.formula and value.formula.operation for value in rows.flat}
    require(links <= {Operation.SIGMOID, Operation.SOFTMAX}, "its values may be negative")
    return rows.holding(_step(Operation.NORMALIZE, rows.flat))


def _arg_max(call: Call) -> Choice:
    rows = call.rows()
    require(rows.cells.ndim == 2 and call.attribute("axis") in (1, -1), "it works across the rows")
    require(not call.attribute("select_last_index"), "it takes the last of equal values")
    shape = (-1, 1) if call.attribute("keepdims", 1) else (-1,)
    return Choice(rows.flat, np.arange(rows.cells.size, dtype=INT64), shape)


def _look_up(call: Call) -> Any:
    """The nodes on the way from a place in a list to that list's entry, and its new shape."""
    is_last_axis = call.attribute("axis") in (1, -1) and not call.attribute("select_last_index")
    match call.op_type, call.inputs:
        case "Identity", [value]:
            return value
        case "Cast", [Choice() as choice] if choice.table.dtype.kind in "if":
            dtype = helper.tensor_dtype_to_np_dtype(call.attribute("to"))
            require(dtype.kind in "if", "it makes no number")
            return replace(choice, table=choice.table.astype(dtype))
        case "ArrayFeatureExtractor", [np.ndarray(ndim=1) as table, Choice() as choice]:
            return Choice(choice.among, table[choice.table], (1, -1))
        case "Reshape", [Choice() as choice, np.ndarray() as shape] if shape.tolist() == [-1]:
            return replace(choice, shape=(-1,))
        case "Abs", [_Distances(stage="Sub") as distances]:
            return replace(distances, stage="Abs")
        case "ArgMin", [_Distances(stage="Abs") as distances] if is_last_axis:
            return replace(distances, stage="ArgMin")
        case "ArrayFeatureExtractor", [np.ndarray() as table, _Distances(stage="ArgMin") as found]:
            return _Sideways(_at_nearest(found.value, found.points, table))
        case "Reshape", [_Sideways(value), np.ndarray() as shape] if shape.tolist() == [-1, 1]:
            return rows_of([value], [1], FLOAT32)
    raise ValueError("it has no rule")


def _at_nearest(value: Value, points: Array, table: Array) -> Value:
    """The table's entry for the nearest point, as a curve that jumps between adjacent floats."""
    require(table.dtype == FLOAT32 and table.shape == points.shape, "its table does not fit")
    require(np.isfinite(table).all() and (np.diff(points) >= 0).all(), "its table is unusual")
    points, firsts = np.unique(points, return_index=True)
    table, gaps = table[firsts], np.diff(points)
    # Far from two close points, their distances round to the same number, and the first wins.
    low, high = _made_by(value, Operation.CLIP).numbers
    is_within = points[0] <= low and high <= points[-1]
    require(
        is_within and len(gaps) and (gaps[:-1] > gaps[1:] / 2**22).all(), "its points are close"
    )

    def is_nearer_to_next(lanes: Array, x: Array) -> Array:
        x = x.astype(np.float32)
        return np.asarray(x - points[lanes] > points[lanes + 1] - x)

    step = _fold.Monotone(is_nearer_to_next)
    curves = [((step, lane),) for lane in range(len(gaps))]
    crossings = _fold.find_crossings(curves, [np.array([0.5])] * len(gaps), is_float32=True)
    last = np.concatenate(crossings).astype(np.float32)
    x = np.union1d(last, np.nextafter(last, np.float32(np.inf)))
    return _step(Operation.INTERPOLATE, [value], [*x, *table[np.searchsorted(last, x)]])[0]


_RULES: dict[str, Callable[[Call], Any]] = {
    "Cast": _cast,
    "Sum": _of_several,
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    "Exp": _each(Operation.EXP),
    "Sigmoid": _each(Operation.SIGMOID),
    "Clip": _clip,
    "LinearClassifier": _linear_classifier,
    "Normalizer": _normalizer,
    "ArgMax": _arg_max,
    **dict.fromkeys(("Abs", "ArgMin"), _look_up),
}
