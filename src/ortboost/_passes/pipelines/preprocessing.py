"""Following the nodes before some trees, to learn each feature as a function of one column.

The walk goes back from the trees for as long as it meets nodes that may be folded. Where it stops
are the sources: the graph's inputs, and the outputs of the nodes that stay. Then it goes forward
from the sources' columns, and gives each node to its rule.
"""

from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from ortboost._fold import Feature, Folder, TextColumn
from ortboost._onnx import graphs
from ortboost._onnx.external_data import is_external
from ortboost._passes.pipelines import arithmetic, encoders, layout, reductions
from ortboost._passes.pipelines.values import (
    BOOL,
    FLOAT32,
    TEXT,
    Array,
    Call,
    NotFoldableError,
    Rows,
    require,
    rows_of,
)
from ortboost._passes.trees.nodes import is_forest_node, output_types, stored_forest

# Each value of a row is a Python object here, and costs about 0.1 ms for each node that it passes.
MOST_VALUES = 20_000

# What a rule raises for a node that is damaged, or has a form that ONNX Runtime will refuse.
UNFOLDABLE = (ValueError, LookupError, TypeError)

_RULES_WITH_FOLDER = {**encoders.RULES, **reductions.RULES}
_OP_TYPES = (*layout.RULES, *arithmetic.RULES, *_RULES_WITH_FOLDER)
_COLUMN_TYPES = ("FLOAT", "DOUBLE", "INT32", "INT64", "UINT8", "BOOL", "STRING")


class Graph:
    """A model's main graph, as it is before anything is folded."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.constants = graphs.constants(model.graph)
        self.inputs: dict[str, TypeProto] = {value.name: value.type for value in model.graph.input}
        self.producers = {
            name: index for index, node in enumerate(self.nodes) for name in node.output if name
        }
        self._places = {name: i for i, name in enumerate((*self.inputs, *self.producers))}
        self.needed = {output.name for output in model.graph.output}
        """The values that an output depends on. Exporters leave others, such as members' labels."""
        pending = list(self.needed)
        while pending:
            if (index := self.producers.get(pending.pop())) is not None:
                fresh = set(graphs.names_read(self.nodes[index])) - self.needed
                self.needed |= fresh
                pending += fresh

    def constant(self, name: str) -> Array:
        return numpy_helper.to_array(self.constants[name])

    def walk_back(self, names: Iterable[str], kept: Container[int]) -> tuple[list[int], list[str]]:
        """Return the nodes that may be folded before these values, and their sources, in order."""
        pending, nodes, sources = list(names), set(), set()
        while pending:
            name = pending.pop()
            index = self.producers.get(name)
            if not name or name in self.constants or index in nodes:
                continue
            if index is None or index in kept or not self._has_rule(index):
                sources.add(name)
            else:
                nodes.add(index)
                pending += self.nodes[index].input
        return sorted(nodes), sorted(sources, key=lambda name: self._places.get(name, -1))

    def _has_rule(self, index: int) -> bool:
        node = self.nodes[index]
        tensors = (self.constants[name] for name in node.input if name in self.constants)
        return graphs.is_standard(node, *_OP_TYPES) and not any(map(is_external, tensors))

    def columns_of(self, name: str) -> tuple[np.dtype[Any], tuple[int, ...]] | None:
        """Return the type and the shape of a row, if our operator can read the value's columns."""
        tensor = self._type_of(name).tensor_type
        row_shape = tuple(size.dim_value for size in tensor.shape.dim[1:])
        is_table = 1 <= len(tensor.shape.dim) <= 2 and all(0 < n <= MOST_VALUES for n in row_shape)
        if not is_table or tensor.elem_type not in map(TensorProto.DataType.Value, _COLUMN_TYPES):
            return None
        return helper.tensor_dtype_to_np_dtype(tensor.elem_type), row_shape

    def _type_of(self, name: str) -> TypeProto:
        if name in self.inputs:
            return self.inputs[name]
        if name in self.producers and is_forest_node(node := self.nodes[self.producers[name]]):
            return output_types(node, stored_forest(node, self.constants))[name]
        return self._inferred.get(name, TypeProto())

    @cached_property
    def _inferred(self) -> dict[str, TypeProto]:
        # Imported here, so that a pipeline which folds whole does not pay for the specs.
        from ortboost._passes.inference import infer

        graph = infer(self.model, trusts_declarations=False)  # Exporters declare wrong shapes.
        return {value.name: value.type for value in (*graph.value_info, *graph.output)}


class Preprocessing:
    """One walk from the sources to some values.

    Args:
        kept: The nodes that are known to stay.
        rounds_inputs: Whether the trees must round the float32 sources themselves. They get all
            numbers in float64 if any source needs that, and `Forest` may be given such numbers.

    Attributes:
        failures: The nodes that turn out to stay too, with the reasons. If there are any, the walk
            is to be done again without them.
    """

    def __init__(
        self, graph: Graph, targets: Iterable[str], kept: Container[int], rounds_inputs: bool
    ) -> None:
        self._graph = graph
        self.nodes, self.sources = graph.walk_back(targets, kept)
        self.failures: dict[int, str] = {}
        layouts = {name: found for name in self.sources if (found := graph.columns_of(name))}
        names = [n for name, (_, shape) in layouts.items() for n in _column_names(name, shape)]
        self.column_types = [dtype for dtype, shape in layouts.values() for _ in np.ndindex(shape)]
        are_float32 = [
            dtype in (BOOL, np.uint8, TEXT) or (dtype == FLOAT32 and not rounds_inputs)
            for dtype in self.column_types
        ]
        self.folder = Folder(names, are_float32)
        self.values: dict[str, Rows | Array] = {}
        columns = iter(self.folder.inputs)
        for name, (dtype, shape) in layouts.items():
            features: list[Feature] = [next(columns) for _ in np.ndindex(shape)]
            self.values[name] = rows_of(_as_read(features, dtype, rounds_inputs), shape, dtype)
        for index in self.nodes:
            self._follow(index)

    def _follow(self, index: int) -> None:
        node, graph = self._graph.nodes[index], self._graph
        for name in set(node.input) & graph.constants.keys():
            self.values[name] = graph.constant(name)
        if unknown := [name for name in node.input if name and name not in self.values]:
            # After a node that fails, the next walk will tell.
            if any(name in self.sources or name not in graph.producers for name in unknown):
                self.failures[index] = "it reads no columns of a known type and number"
            return
        try:
            results = _apply(self.folder, node, [self.values.get(name) for name in node.input])
            sizes = [result.cells.size for result in results if isinstance(result, Rows)]
            require(all(0 < size <= MOST_VALUES for size in sizes), "it gives too many values")
            self.values.update(zip(node.output, results, strict=True))
        except NotFoldableError as error:
            before = graph.producers.get(node.input[0])
            is_blamed = error.blames_input and before in self.nodes
            self.failures[before if is_blamed and before is not None else index] = str(error)
        except UNFOLDABLE:
            self.failures[index] = "its form is none that ortboost knows"


def _column_names(name: str, row_shape: tuple[int, ...]) -> list[str]:
    width = row_shape[0] if row_shape else 1
    return [name] if width == 1 else [f"{name}[{i}]" for i in range(width)]


def _as_read(features: list[Feature], dtype: np.dtype[Any], rounds_inputs: bool) -> list[Any]:
    if dtype == TEXT:
        return [TextColumn(feature.column, {}) for feature in features]
    return arithmetic.round_to_float32(features) if rounds_inputs and dtype == FLOAT32 else features


def _apply(folder: Folder, node: NodeProto, inputs: list[Any]) -> list[Any]:
    call = Call(node, inputs)
    if node.op_type in layout.RULES:
        return layout.move(call)
    if node.op_type in _RULES_WITH_FOLDER:
        return [_RULES_WITH_FOLDER[node.op_type](folder, call)]
    return [arithmetic.RULES[node.op_type](call)]
