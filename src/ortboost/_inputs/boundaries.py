"""The input values at which a model's answers change: thresholds and categories."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, numpy_helper

from ortboost._onnx import graphs
from ortboost._passes.trees.nodes import forests_in

_CATEGORY_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s")
_KEEP_COLUMNS = ("Identity", "Cast", "Imputer", "DictVectorizer")
_PICK_COLUMNS = ("Gather", "ArrayFeatureExtractor")


@dataclass
class Boundaries:
    """The thresholds and categories that the values of one input are compared with."""

    columns: list[NDArray[np.int64]] = field(default_factory=list)
    thresholds: list[NDArray[np.float64]] = field(default_factory=list)
    """Each threshold applies to the column at the same place in `columns`."""
    categories: dict[int, list[Any]] = field(default_factory=dict)
    """The categories that an encoder knows, for each column that has one."""


def find_boundaries(model: ModelProto) -> dict[str, Boundaries]:
    """Trace what trees and encoders compare with back to the inputs, as far as that is simple."""
    found: dict[str, Boundaries] = defaultdict(Boundaries)
    tracer = _Tracer(model)
    for node, forest in forests_in(model.graph):
        for name, columns, values in tracer.trace(node.input[0], *forest.thresholds()):
            found[name].columns.append(columns)
            found[name].thresholds.append(values)
    for name, column, _, categories in find_encoders(model):
        found[name].categories[column] = categories
    return found


def find_encoders(model: ModelProto) -> Iterator[tuple[str, int, NodeProto, list[Any]]]:
    """Yield each encoder that reads a column of an input: input, column, node and categories."""
    tracer = _Tracer(model)
    for node in graphs.nodes_in(model.graph.node):
        if node.domain != graphs.ML_DOMAIN or not node.input:
            continue
        if listed := next(filter(None, (graphs.attribute(node, a) for a in _CATEGORY_LISTS)), None):
            categories = [c.decode(errors="replace") if isinstance(c, bytes) else c for c in listed]
            for name, columns, _ in tracer.trace(node.input[0], np.zeros(1, np.int64), np.zeros(1)):
                yield name, int(columns[0]), node, categories


_Marks = tuple[str, NDArray[np.int64], NDArray[np.float64]]
"""The name of a matrix, some of its columns, and a threshold for each of those."""


class _Tracer:
    def __init__(self, model: ModelProto) -> None:
        self._producers = graphs.producers(graphs.nodes_in(model.graph.node))
        self._constants = graphs.constants(model.graph)
        self._starts: dict[str, NDArray[np.int64]] = {}
        shapes = {v.name: v.type.tensor_type.shape.dim for v in model.graph.input}
        self._widths: dict[str, int] = {
            name: dims[-1].dim_value for name, dims in shapes.items() if dims
        }
        for node in model.graph.node:
            if node.input and node.output:
                self._widths[node.output[0]] = self._width(node)

    def trace(
        self, name: str, columns: NDArray[np.int64], values: NDArray[np.float64]
    ) -> list[_Marks]:
        """Return the marks on inputs that stand for these values in these columns of `name`."""
        pending: list[_Marks] = [(name, columns, values)]
        arrived, seen = [], set()
        while pending:
            name, columns, values = pending.pop()
            if name not in self._producers:
                arrived.append((name, columns, values))
            elif name not in seen:
                seen.add(name)
                marks = self._step_back(self._producers[name], columns, values)
                pending += [mark for mark in marks if len(mark[1])]
        return arrived

    def _step_back(
        self, node: NodeProto, columns: NDArray[np.int64], values: NDArray[np.float64]
    ) -> list[_Marks]:
        if graphs.is_standard(node, *_KEEP_COLUMNS, "Reshape"):
            return [(node.input[0], columns, values)]
        if graphs.is_standard(node, "Scaler"):
            scale, offset = (
                np.take(graphs.attribute(node, name) or [default], columns, mode="wrap")
                for name, default in (("scale", 1), ("offset", 0))
            )
            return [(node.input[0], columns, values / np.where(scale, scale, 1) + offset)]
        if graphs.is_standard(node, *_PICK_COLUMNS) and (picked := self._last_input(node)).size:
            return [(node.input[0], picked.take(columns, mode="wrap"), values)]
        if graphs.is_standard(node, "Concat") and graphs.attribute(node, "axis") in (1, -1):
            return self._step_into_parts(node, columns, values)
        return []

    def _step_into_parts(
        self, concat: NodeProto, columns: NDArray[np.int64], values: NDArray[np.float64]
    ) -> list[_Marks]:
        """Find the input of a Concat that holds each column, up to the first of unknown width."""
        if concat.output[0] not in self._starts:
            widths = takewhile(bool, (self._widths.get(name, 0) for name in concat.input))
            self._starts[concat.output[0]] = np.cumsum([0, *widths])
        starts = self._starts[concat.output[0]]
        parts = np.searchsorted(starts, columns, side="right") - 1
        order = np.argsort(parts, kind="stable")
        used, firsts = np.unique(parts[order], return_index=True)
        return [
            (concat.input[part], columns[inside] - starts[part], values[inside])
            for part, inside in zip(used.tolist(), np.split(order, firsts[1:]), strict=False)
            if 0 <= part < len(starts) - 1
        ]

    def _width(self, node: NodeProto) -> int:
        """Return the columns of the node's output, or 0. ONNX infers no shape through a Scaler."""
        widths = [self._widths.get(name, 0) for name in node.input]
        if graphs.is_standard(node, *_KEEP_COLUMNS, "Scaler"):
            return widths[0]
        if graphs.is_standard(node, "Concat"):
            return sum(widths) * all(widths)
        if graphs.is_standard(node, "Reshape"):
            return int(self._last_input(node)[-1:].max(initial=0))
        return len(self._last_input(node)) if graphs.is_standard(node, *_PICK_COLUMNS) else 0

    def _last_input(self, node: NodeProto) -> NDArray[np.int64]:
        """Return a node's indices or shape. Empty if they are not constant."""
        tensor = self._constants.get(node.input[-1])
        return np.ravel([] if tensor is None else numpy_helper.to_array(tensor)).astype(np.int64)
