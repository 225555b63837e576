"""Matrices with one value below the diagonal, one on it and one above it, such as causal masks.

Exporters write one as Trilu of a filled matrix, or as `Where(row < column, a, b)` on two Ranges.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import TensorProto, helper
from onnx_ir.tape import Tape

from ortboost._operators.spec import FLOATS
from ortboost._passes.fusion.found import Fusion
from ortboost._passes.fusion.view import Input, View, attribute, optional_input, output

_COMPARISONS = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
# A (row, column) below the diagonal, one on it and one above it.
_PLACES = ((1, 0), (0, 0), (0, 1))
_ROW_AXIS, _COLUMN_AXIS = 0, 1


class _Grid(NamedTuple):
    """The outputs of the Ranges that number a matrix's rows and columns."""

    rows: Input
    columns: Input


class _Numbering(NamedTuple):
    """A Range's output, laid along one axis of a matrix."""

    axis: int
    numbers: Input


def find(view: View) -> Iterator[Fusion]:
    absorbed: set[Input] = set()
    # Backwards, so that of two nested Wheres the outer one is found first.
    for node in reversed(list(view.nodes_of("Trilu", "Where"))):
        if view.type(output(node)) not in FLOATS or output(node) in absorbed:
            continue
        if fusion := (_from_trilu if node.op_type == "Trilu" else _from_where)(view, node):
            absorbed.update(value for value in node.inputs if view.only_reader(value, "Where"))
            yield fusion


def _from_trilu(view: View, node: ir.Node) -> Fusion | None:
    fill = view.producer(node.inputs[0], "ConstantOfShape")
    if not fill or view.shape(fill.inputs[0]) != (2,) or "value" not in fill.attributes:
        return None
    offset = view.number(given) if (given := optional_input(node, 1)) else 0
    keeps_upper = attribute(node, "upper", 1) != 0
    if offset not in (0, 1 if keeps_upper else -1):
        return None
    filler = attribute(fill, "value").numpy().reshape(())
    values = np.where([not keeps_upper, offset == 0, keeps_upper], filler, np.zeros_like(filler))
    detail = "ConstantOfShape and Trilu"
    return Fusion(
        [node], "TriMatrix", fill.inputs, detail, prepare=lambda tape: [_constant(tape, values)]
    )


def _from_where(view: View, node: ir.Node) -> Fusion | None:
    if not (found := _choices(view, node, depth=2)):
        return None
    prepare = partial(_shape_and_values, view, view.type(output(node)), *found)
    return Fusion([node], "TriMatrix", [], "Where on row and column numbers", prepare=prepare)


def _shape_and_values(
    view: View, element_type: int, grid: _Grid, choices: Sequence[Input], tape: Tape
) -> list[ir.Value]:
    """Record the nodes that make TriMatrix's two inputs."""
    shape = tape.op("Concat", [tape.op("Shape", [numbers]) for numbers in grid], {"axis": 0})
    numbers = [view.number(value) if view.is_constant(value) else None for value in choices]
    if None not in numbers:
        dtype = helper.tensor_dtype_to_np_dtype(element_type)
        return [shape, _constant(tape, np.array(numbers, dtype))]
    one = _constant(tape, np.array([1], np.int64))
    vectors = [tape.op("Reshape", [value, one]) for value in choices]
    return [shape, tape.op("Concat", vectors, {"axis": 0})]


def _constant(tape: Tape, array: NDArray[Any]) -> ir.Value:
    return tape.op("Constant", [], {"value": ir.tensor(array)})


def _choices(view: View, where: ir.Node, depth: int) -> tuple[_Grid, list[Input]] | None:
    """Return the single values that up to `depth` nested Wheres choose at the three places."""
    if not (condition := _condition(view, where.inputs[0])):
        return None
    grid, truths = condition
    branches = []
    for value in where.inputs[1:]:
        inner = view.producer(value, "Where") if depth > 1 else None
        if view.shape(value) in ((), (1,), (1, 1)):
            branches.append([value] * len(_PLACES))
        elif inner and (found := _choices(view, inner, depth - 1)) and found[0] == grid:
            branches.append(found[1])
        else:
            return None
    return grid, [a if truth else b for truth, a, b in zip(truths, *branches, strict=True)]


def _condition(view: View, value: Input) -> tuple[_Grid, list[bool]] | None:
    """If a value compares row and column numbers, return whether it holds at the three places."""
    if not (test := view.producer(value, *_COMPARISONS)):
        return None
    left, right = (_numbering(view, operand) for operand in test.inputs)
    if not left or not right or left.axis == right.axis:
        return None
    rows, columns = (left, right) if left.axis == _ROW_AXIS else (right, left)
    compare = _COMPARISONS[test.op_type]
    truths = [compare(place[left.axis], place[right.axis]) for place in _PLACES]
    return _Grid(rows.numbers, columns.numbers), truths


def _numbering(view: View, value: Input) -> _Numbering | None:
    """Match a value that counts 0, 1, 2 and so on along one axis of a matrix."""
    axis = _COLUMN_AXIS  # A vector is broadcast as a row, so it counts the columns.
    if layout := view.producer(value, "Reshape", "Unsqueeze"):
        value = layout.inputs[0]
        match layout.op_type, attribute(layout, "axes") or view.integers(layout.inputs[-1]):
            case ("Reshape", [-1, 1]) | ("Unsqueeze", [1] | [-1]):
                axis = _ROW_AXIS
            case ("Reshape", [1, -1]) | ("Unsqueeze", [0] | [-2]):
                pass
            case _:
                return None
    counter = view.producer(value, "Range")
    if not counter or view.type(value) not in (TensorProto.INT32, TensorProto.INT64):
        return None
    start, _, step = map(view.number, counter.inputs)
    return _Numbering(axis, value) if (start, step) == (0, 1) else None
