"""The nodes that only move a row's values. They must leave the batch as the first axis."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ortboost._passes.pipelines.values import Array, Call, Rows, require


def move(call: Call) -> list[Rows]:
    """Return the outputs of a node whose type is in `RULES`."""
    source = call.rows()
    moved = RULES[call.op_type](call, source.cells)
    return [Rows(cells, source.dtype) for cells in (moved if isinstance(moved, list) else [moved])]


def within_row(axis: int, rank: int) -> int:
    require(0 < abs(axis) < rank, "it works across the rows")
    return axis % rank


def _axes(call: Call, rank: int) -> tuple[int, ...]:
    return tuple(within_row(axis, rank) for axis in call.constant(1, "axes").ravel().tolist())


def _concat(call: Call, cells: Array) -> Array:
    parts = [call.rows(i) for i in range(len(call.inputs))]
    require(len({part.dtype for part in parts}) == 1, "its inputs differ in type")
    axis = within_row(call.attribute("axis", 1), cells.ndim)
    return np.concatenate([part.cells for part in parts], axis)


def _reshape(call: Call, cells: Array) -> Array:
    first, *rest = call.constant(1, "shape").tolist()
    if not call.attribute("allowzero"):
        rest = [size or cells.shape[axis] for axis, size in enumerate(rest, 1)]
    keeps_rows = first == -1 and prod(rest) == cells.size and -1 not in rest
    require(keeps_rows or (first == 0 and not call.attribute("allowzero")), "it reshapes the batch")
    return cells.reshape(1, *rest)


def _flatten(call: Call, cells: Array) -> Array:
    require(call.attribute("axis", 1) == 1, "it reshapes the batch")
    return cells.reshape(1, -1)


def _gather(call: Call, cells: Array) -> Any:
    return cells.take(call.constant(1), within_row(call.attribute("axis", 0), cells.ndim))


def _extract(call: Call, cells: Array) -> Any:
    positions = call.constant(1).ravel()
    require(positions.min() >= 0, "it has a negative index")
    return cells.take(positions, within_row(-1, cells.ndim))


def _slice(call: Call, cells: Array) -> Array:
    starts, ends = call.constant(1, "starts"), call.constant(2, "ends")
    axes, steps = call.constant(3, "axes"), call.optional_constant(4)
    require(steps is None or (steps == 1).all(), "it takes steps")
    chosen = [slice(None)] * cells.ndim
    for axis, start, end in zip(axes.tolist(), starts.tolist(), ends.tolist(), strict=True):
        chosen[within_row(axis, cells.ndim)] = slice(start, end)
    return cells[tuple(chosen)]


def _split(call: Call, cells: Array) -> list[Array]:
    axis = within_row(call.attribute("axis", 0), cells.ndim)
    sizes = call.optional_constant(1, "split")
    if sizes is None:
        return np.split(cells, len(call.node.output), axis)
    require(sizes.sum() == cells.shape[axis], "its sizes do not fit its input")
    return np.split(cells, np.cumsum(sizes)[:-1], axis)


def _unsqueeze(call: Call, cells: Array) -> Array:
    return np.expand_dims(cells, _axes(call, cells.ndim + np.size(call.constant(1, "axes"))))


RULES: dict[str, Callable[[Call, Array], Array | list[Array]]] = {
    "Identity": lambda _, cells: cells,
    "Concat": _concat,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": lambda call, cells: cells.squeeze(_axes(call, cells.ndim)),
    "Unsqueeze": _unsqueeze,
    "Gather": _gather,
    "ArrayFeatureExtractor": _extract,
    "Slice": _slice,
    "Split": _split,
}
