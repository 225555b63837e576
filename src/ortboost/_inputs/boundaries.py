"""The input values at which a model's answers change: thresholds, categories and words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, numpy_helper

from ortboost import _native
from ortboost._inputs.words import vocabulary
from ortboost._native import ColumnKind, OnUnknown
from ortboost._onnx import graphs
from ortboost._onnx.external_data import is_external
from ortboost._passes.trees.nodes import data_inputs, forests_in, is_forest_node, is_table_node

_CATEGORY_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s")
_KEEP_COLUMNS = ("Identity", "Cast", "Imputer", "DictVectorizer", "Flatten", "Normalizer")
# Between a text and its TfIdfVectorizer, the text is the first input of each of these.
_PREPARE_TEXT = ("StringNormalizer", "Tokenizer", "Pad", "Squeeze", "Unsqueeze")
_LARGEST_FOR_TRAINERS = 1e30
_PICK_COLUMNS = ("Gather", "ArrayFeatureExtractor")


@dataclass
class Boundaries:
    """The thresholds and categories that the values of one input are compared with."""

    columns: list[NDArray[np.int64]] = field(default_factory=list)
    thresholds: list[NDArray[np.float64]] = field(default_factory=list)
    """Each threshold applies to the column at the same place in `columns`."""
    categories: dict[int, list[Any]] = field(default_factory=dict)
    """The categories that an encoder knows, for each column that has one."""
    words: dict[int, list[str]] = field(default_factory=dict)
    """For each column of free text, the words that trees ask about, once for each split."""
    without_nan: list[int] = field(default_factory=list)
    """The columns in which the model refuses a missing value."""


def find_boundaries(model: ModelProto) -> dict[str, Boundaries]:
    """Trace what trees and encoders compare with back to the inputs, as far as that is simple."""
    found: dict[str, Boundaries] = defaultdict(Boundaries)
    tracer = _Tracer(model)
    for node, forest in forests_in(model.graph):
        rules = _native.ModelParts(forest).columns.inputs if is_forest_node(node) else []
        features, thresholds = forest.thresholds()
        if rules:  # Trainers refuse infinities, and the features after the columns are computed.
            is_usable = (np.abs(thresholds) < _LARGEST_FOR_TRAINERS) & (features < len(rules))
            features, thresholds = features[is_usable], thresholds[is_usable]
        for name, columns, values in tracer.trace_inputs(node, features, thresholds):
            found[name].columns.append(columns)
            found[name].thresholds.append(values)
        is_bare = not is_table_node(node) or graphs.attribute(node, "bare_matrix") == 1
        for position, rule in enumerate(rules):
            is_looked_up = rule.kind != ColumnKind.NUMBER and not (
                is_bare and rule.matrix_holds_codes
            )
            if not (is_looked_up or rule.refuses_missing):
                continue
            for name, (column,), _ in tracer.trace_inputs(node, np.array([position]), np.zeros(1)):
                if is_looked_up:
                    found[name].categories[column] = _accepted_values(rule, is_bare)
                else:
                    found[name].without_nan.append(column)
    for name, column, _, categories in find_encoders(model):
        found[name].categories[column] = categories
    for node in filter(_counts_words, graphs.nodes_in(model.graph.node)):
        words = _tested_words(node, found.pop(node.output[0], Boundaries()))
        for name, (column,), _ in tracer.trace(node.input[0], np.zeros(1, np.int64), np.zeros(1)):
            found[name].words.setdefault(column, []).extend(words)
    return found


def _counts_words(node: NodeProto) -> bool:
    return graphs.is_standard(node, "TfIdfVectorizer") and bool(node.input and node.output)


def _tested_words(vectorizer: NodeProto, of_counts: Boundaries) -> list[str]:
    """Return the whole vocabulary if no split could be traced back to the counts."""
    known = vocabulary(vectorizer)
    tested = [column for columns in of_counts.columns for column in columns.tolist()]
    return [known[column] for column in tested if column in known] or list(known.values())


def _accepted_values(rule: _native.InputColumn, is_in_matrix: bool) -> list[Any]:
    """Return a column's categories, with an unknown one and a missing one if it takes those."""
    if rule.kind == ColumnKind.HASHED_CATEGORY:
        # Only hashes are stored, but small integers are often among the categories.
        return [number if is_in_matrix else str(number) for number in range(100)]
    is_text = rule.kind == ColumnKind.TEXT_CATEGORY
    values: list[Any] = [*rule.texts, *rule.numbers]
    if rule.on_unknown != OnUnknown.FAIL or not values:
        values.append("an unknown category" if is_text else max(values, default=0) + 1)
    if not rule.refuses_missing:
        values.append("" if is_text else np.nan)
    return values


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
                if (node := self._producers.get(name)) is None or _counts_words(node):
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
        if _counts_words(node):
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
