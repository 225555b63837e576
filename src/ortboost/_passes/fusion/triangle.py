"""Matrices with one value below the diagonal, one on it and one above it, such as causal masks."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ortboost._onnx.graphs import DRAFT
from ortboost._operators.graph import Graph
from ortboost._operators.spec import FLOATS
from ortboost._passes.fusion.found import Fusion, replacing
from ortboost._passes.fusion.view import Node, View

_COMPARISONS = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
# A row and a column below the diagonal, on it and above it.
_PLACES = ((1, 0), (0, 0), (0, 1))


class _Grid(NamedTuple):
    """The Ranges that number a matrix's rows and columns."""

    rows: str
    columns: str


def find(view: View) -> Iterator[Fusion]:
    inner: set[str] = set()
    for node in reversed(view.nodes):
        if view.type(node.output) not in FLOATS or view.is_constant(node.output):
            continue
        if node.op == "Trilu" and (fusion := _from_trilu(view, node)):
            yield fusion
        elif (
            node.op == "Where" and node.output not in inner and (fusion := _from_where(view, node))
        ):
            inner.update(name for name in node.inputs if view.only_reader(name, "Where"))
            yield fusion


def _from_trilu(view: View, node: Node) -> Fusion | None:
    fill = view.producer(node.inputs[0], "ConstantOfShape")
    if not fill or view.shape(fill.inputs[0]) != (2,) or not (value := fill.attribute("value")):
        return None
    offset = view.number(node.inputs[1]) if any(node.inputs[1:]) else 0
    upper = node.attribute("upper", 1) != 0
    if offset not in (0, 1 if upper else -1):
        return None
    array = numpy_helper.to_array(value).reshape(())
    values = np.where([not upper, offset == 0, upper], array, np.zeros_like(array))
    graph = Graph(DRAFT, view.opset)
    inputs = [fill.inputs[0], graph.constant(values, array.dtype.type)]
    return replacing(node, "TriMatrix", inputs, "ConstantOfShape and Trilu", graph.nodes)


def _from_where(view: View, node: Node) -> Fusion | None:
    if not (found := _choices(view, node, depth=2)):
        return None
    grid, names = found
    graph = Graph(DRAFT, view.opset)
    shape = graph.add("Concat", *(graph.add("Shape", numbers) for numbers in grid), axis=0)
    numbers = [view.number(name) if view.is_constant(name) else None for name in names]
    if None in numbers:
        one = graph.constant([1], np.int64)
        values = graph.add("Concat", *(graph.add("Reshape", name, one) for name in names), axis=0)
    else:
        dtype = helper.tensor_dtype_to_np_dtype(view.type(node.output))
        values = graph.constant(numbers, dtype.type)
    detail = "Where on row and column numbers"
    return replacing(node, "TriMatrix", [shape, values], detail, graph.nodes)


def _choices(view: View, where: Node, depth: int) -> tuple[_Grid, list[str]] | None:
    """The single values that nested Wheres choose at each of the three places."""
    if not (condition := _condition(view, where.inputs[0])):
        return None
    grid, truths = condition
    branches = []
    for name in where.inputs[1:]:
        inner = view.producer(name, "Where") if depth > 1 else None
        if view.shape(name) in ((), (1,), (1, 1)):
            branches.append([name] * len(_PLACES))
        elif inner and (found := _choices(view, inner, depth - 1)) and found[0] == grid:
            branches.append(found[1])
        else:
            return None
    return grid, [a if truth else b for truth, a, b in zip(truths, *branches, strict=True)]


def _condition(view: View, name: str) -> tuple[_Grid, list[bool]] | None:
    if not (test := view.producer(name, *_COMPARISONS)):
        return None
    left, right = (_numbering(view, operand) for operand in test.inputs)
    if not left or not right or left[0] == right[0]:
        return None
    truths = [_COMPARISONS[test.op](place[left[0]], place[right[0]]) for place in _PLACES]
    return _Grid(*(numbers for _, numbers in sorted((left, right)))), truths


def _numbering(view: View, name: str) -> tuple[int, str] | None:
    """The axis of a matrix along which a value counts 0, 1, 2..., and the Range behind it."""
    axis = 1
    if layout := view.producer(name, "Reshape", "Unsqueeze"):
        name = layout.inputs[0]
        match layout.op, layout.attribute("axes") or view.integers(layout.inputs[-1]):
            case ("Reshape", [-1, 1]) | ("Unsqueeze", [1] | [-1]):
                axis = 0
            case ("Reshape", [1, -1]) | ("Unsqueeze", [0] | [-2]):
                pass
            case _:
                return None
    numbers = view.producer(name, "Range")
    if not numbers or view.type(name) not in (TensorProto.INT32, TensorProto.INT64):
        return None
    start, _, step = map(view.number, numbers.inputs)
    return (axis, name) if (start, step) == (0, 1) else None
