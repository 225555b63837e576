"""The input values at which a model's answers change: thresholds and categories."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, numpy_helper

from ortboost.passes import graphs
from ortboost.passes.tree_nodes import forests_in

_CATEGORY_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s")
_KEEP_COLUMNS = ("Identity", "Cast", "Imputer")


@dataclass
class Landmarks:
    """Those of one input."""

    columns: list[NDArray[np.int64]] = field(default_factory=list)
    thresholds: list[NDArray[np.float64]] = field(default_factory=list)
    """Pairs with `columns`, entry by entry."""
    categories: dict[int, list[Any]] = field(default_factory=dict)
    """By column."""


def find_landmarks(model: ModelProto) -> dict[str, Landmarks]:
    """Trace what trees and encoders compare with back to the inputs, as far as that is simple."""
    found: dict[str, Landmarks] = defaultdict(Landmarks)
    tracer = _Tracer(model)
    for node, forest in forests_in(model.graph):
        for name, columns, values in tracer.trace(node.input[0], *forest.thresholds()):
            found[name].columns.append(columns)
            found[name].thresholds.append(values)
    for node in graphs.nodes_in(model.graph.node):
        categories = next(filter(None, (graphs.attribute(node, a) for a in _CATEGORY_LISTS)), None)
        if categories and node.domain == graphs.ML_DOMAIN:
            for name, columns, _ in tracer.trace(node.input[0], np.zeros(1, np.int64), np.zeros(1)):
                found[name].categories[int(columns[0])] = [
                    c.decode(errors="replace") if isinstance(c, bytes) else c for c in categories
                ]
    return found


_Marks = tuple[str, NDArray[np.int64], NDArray[np.float64]]


class _Tracer:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._producers = {o: n for n in graphs.nodes_in(model.graph.node) for o in n.output}
        self._constants = graphs.constants(model.graph)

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
        if graphs.is_standard(node, "Gather", "ArrayFeatureExtractor"):
            indices = self._constants.get(node.input[-1])
            if indices is not None and (picked := numpy_helper.to_array(indices)).size:
                return [(node.input[0], picked.take(columns, mode="wrap").astype(np.int64), values)]
        if graphs.is_standard(node, "Concat") and graphs.attribute(node, "axis") in (1, -1):
            marks, first = [], 0
            for name in node.input:
                if not (width := self._widths.get(name)):
                    break
                inside = (columns >= first) & (columns < first + width)
                marks.append((name, columns[inside] - first, values[inside]))
                first += width
            return marks
        return []

    @cached_property
    def _widths(self) -> dict[str, int]:
        graph = onnx.shape_inference.infer_shapes(self._model).graph
        shapes = {v.name: v.type.tensor_type.shape.dim for v in (*graph.input, *graph.value_info)}
        return {name: dims[1].dim_value for name, dims in shapes.items() if len(dims) == 2}
