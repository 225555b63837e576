"""Tracing the columns that a node reads back to the graph's inputs, as far as that is simple."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, numpy_helper

from ortboost._onnx import graphs
from ortboost._onnx.external_data import is_external
from ortboost._passes.trees.nodes import data_inputs

_CATEGORY_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s")
_KEEP_COLUMNS = ("Identity", "Cast", "Imputer", "DictVectorizer", "Flatten", "Normalizer")
# Between a text and its TfIdfVectorizer, the text is the first input of each of these.
_PREPARE_TEXT = ("StringNormalizer", "Tokenizer", "Pad", "Squeeze", "Unsqueeze")
_PICK_COLUMNS = ("Gather", "ArrayFeatureExtractor")


def find_encoders(model: ModelProto) -> Iterator[tuple[str, int, NodeProto, list[Any]]]:
    """Yield each encoder that reads a column of an input: input, column, node and categories."""
    tracer = Tracer(model)
    for node in graphs.nodes_in(model.graph.node):
        if node.domain != graphs.ML_DOMAIN or not node.input:
            continue
        if listed := next(filter(None, (graphs.attribute(node, a) for a in _CATEGORY_LISTS)), None):
            categories = [c.decode(errors="replace") if isinstance(c, bytes) else c for c in listed]
            for name, columns, _ in tracer.trace(node.input[0], np.zeros(1, np.int64), np.zeros(1)):
                yield name, int(columns[0]), node, categories


def counts_words(node: NodeProto) -> bool:
    return graphs.is_standard(node, "TfIdfVectorizer") and bool(node.input and node.output)


_Marks = tuple[str, NDArray[np.int64], NDArray[np.float64]]
"""The name of a matrix, some of its columns, and a threshold for each of those."""


class Tracer:
    def __init__(self, model: ModelProto) -> None:
        self._producers = graphs.producers(graphs.nodes_in(model.graph.node))
        self._constants = {
            name: tensor
            for name, tensor in graphs.constants(model.graph).items()
            if not is_external(tensor)  # Those may not have been loaded.
        }
        self._starts: dict[str, NDArray[np.int64]] = {}
        declared = (*model.graph.input, *model.graph.value_info)
        shapes = {value.name: value.type.tensor_type.shape.dim for value in declared}
        self._widths: dict[str, int] = {
            name: dims[-1].dim_value for name, dims in shapes.items() if dims
        }
        for node in model.graph.node:
            if node.input and node.output and (width := self._width(node)):
                self._widths[node.output[0]] = width

    def trace_inputs(
        self, node: NodeProto, columns: NDArray[np.int64], values: NDArray[np.float64]
    ) -> list[_Marks]:
        """The same as `trace`, for the columns of a tree operator's inputs side by side."""
        inputs = data_inputs(node)
        if len(inputs) == 1:
            return self.trace(inputs[0], columns, values)
        # An input whose width is not known is most likely a vector.
        if (starts := self._starts.get(node.output[0])) is None:
            widths = [self._widths.get(name) or 1 for name in inputs]
            starts = self._starts[node.output[0]] = np.cumsum([0, *widths])
        order = np.argsort(columns, kind="stable")
        ends = np.searchsorted(columns[order], starts)
        return [
            mark
            for place in np.flatnonzero(np.diff(ends))
            for inside in [order[ends[place] : ends[place + 1]]]
            for mark in self.trace(inputs[place], columns[inside] - starts[place], values[inside])
        ]

    def trace(
        self, name: str, columns: NDArray[np.int64], values: NDArray[np.float64]
    ) -> list[_Marks]:
        """Return the marks that stand for these values in these columns of `name`.

        They are on inputs, or on the counts of a TfIdfVectorizer. Each column takes one way back,
        so several may arrive at one node, as when two branches share an Imputer.
        """
        pending: list[_Marks] = [(name, columns, values)]
        arrived = []
        for _ in range(len(self._producers) + 1):  # A damaged graph may have a cycle.
            earlier = []
            for name, columns, values in pending:
                if (node := self._producers.get(name)) is None or counts_words(node):
                    arrived.append((name, columns, values))
                else:
                    earlier += self._step_back(node, columns, values)
            if not (pending := [mark for mark in earlier if len(mark[1])]):
                break
        return arrived

    def _step_back(
        self, node: NodeProto, columns: NDArray[np.int64], values: NDArray[np.float64]
    ) -> list[_Marks]:
        if graphs.is_standard(node, *_KEEP_COLUMNS, "Reshape") or node.op_type in _PREPARE_TEXT:
            return [(node.input[0], columns, values)]
        if (factors := self._factors(node)).size:
            factors = factors.take(columns, mode="wrap")
            return [(node.input[0], columns, values / np.where(factors, factors, 1))]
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
        if factors := self._factors(node).size:
            return max(widths[0], factors) if widths[0] or factors > 1 else 0
        if counts_words(node):
            return 1 + int(max(graphs.attribute(node, "ngram_indexes", []), default=-1))
        if graphs.is_standard(node, "Concat"):
            return sum(widths) * all(widths)
        if graphs.is_standard(node, "Reshape"):
            return int(self._last_input(node)[-1:].max(initial=0))
        return len(self._last_input(node)) if graphs.is_standard(node, *_PICK_COLUMNS) else 0

    def _factors(self, node: NodeProto) -> NDArray[Any]:
        """Return the constant that a Mul multiplies by, such as TF-IDF's weights. Else none."""
        tensor = self._constants.get(node.input[-1]) if graphs.is_standard(node, "Mul") else None
        return np.ravel([] if tensor is None else numpy_helper.to_array(tensor))

    def _last_input(self, node: NodeProto) -> NDArray[np.int64]:
        """Return a node's indices or shape. Empty if they are not constant."""
        tensor = self._constants.get(node.input[-1])
        return np.ravel([] if tensor is None else numpy_helper.to_array(tensor)).astype(np.int64)
