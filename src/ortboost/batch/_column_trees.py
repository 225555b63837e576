"""Running a graph's trees straight on Arrow's columns, which then never become rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost import _native
from ortboost._forest.native_model import NativeModel
from ortboost._inputs.samples import Input
from ortboost._onnx import graphs
from ortboost._passes.trees import nodes
from ortboost._tables import casting
from ortboost._tables.vectors import is_vector

_FOREST_TYPES = ("float32", "float64", "int32", "int64")
_TABLE_TYPES = (*_FOREST_TYPES, "uint8", "bool", "object")


@dataclass(frozen=True)
class ColumnTrees:
    """One of our nodes that reads nothing but inputs of the graph."""

    native: NativeModel
    inputs: Sequence[Input]
    results: Sequence[str]
    """What to call the node's outputs."""
    cells_per_row: int
    """Those of the results."""

    def run(self, converted: Mapping[Input, pa.RecordBatch]) -> dict[str, NDArray[Any]]:
        """Return the node's outputs for what `Feeder.convert` gave."""
        first, *others = self.inputs
        rows: NDArray[Any] | _native.Table
        if not others and first.dtype.name in _FOREST_TYPES and _is_matrix(converted[first]):
            rows = casting.to_array(first, converted[first])
        else:
            rows = _native.Table([c for i in self.inputs for c in _columns(i, converted[i])])
        with casting.counting_rows():
            return dict(zip(self.results, self.native.outputs(rows), strict=True))


def take_out_trees(model: ModelProto, inputs: Sequence[Input], threads: int) -> list[ColumnTrees]:
    """Take out of a rewritten model the trees that can read columns.

    Their results become inputs of the model, and the inputs that only they read are removed.
    """
    graph, editor = model.graph, graphs.Editor(model)
    constants, producers = graphs.constants(graph), graphs.producers(graph.node)
    required = {i.name: i for i in inputs if not i.is_optional}
    replacements: dict[int, list[NodeProto]] = {}
    taken, released = [], []
    for index, node in enumerate(graph.node):
        if not nodes.is_forest_node(node):
            continue
        forest = nodes.stored_forest(node, constants)
        sources = [graphs.original_of(n, producers, _is_identity) for n in nodes.data_inputs(node)]
        read = [required[name] for name in sources if name in required]
        if len(read) != len(sources) or not _can_read_columns(node, forest, read):
            continue
        results = [editor.fresh(f"{name}.computed") for name in node.output]
        native = _pack(node, forest, constants[nodes.stored_input(node)], read, threads)
        taken.append(
            ColumnTrees(native, read, results, forest.score_columns + forest.label_columns)
        )
        replacements[index] = []
        for result, (name, kind) in zip(
            results, nodes.output_types(node, forest).items(), strict=True
        ):
            if not nodes.has_inferred_shapes(model):
                kind.tensor_type.ClearField("shape")
            graph.input.append(helper.make_value_info(result, kind))
            replacements[index].append(editor.node("Identity", [result], [name]))
        released += node.input
    graphs.replace_nodes(graph, replacements)
    graphs.remove_unused(graph, released)
    if taken:
        needed = {output.name for output in graph.output}
        needed.update(name for node in graph.node for name in graphs.names_read(node))
        for value in [v for v in graph.input if v.name in required and v.name not in needed]:
            graph.input.remove(value)
    return taken


def _is_identity(node: NodeProto) -> bool:
    return graphs.is_standard(node, "Identity")


def _is_by_columns(node: NodeProto) -> bool:
    return nodes.is_table_node(node) and not graphs.attribute(node, "bare_matrix")


def _can_read_columns(node: NodeProto, model: _native.Model, inputs: Sequence[Input]) -> bool:
    if graphs.attribute(node, "oracle"):
        return False
    ranks = {2 if i.shape is None else len(i.shape) for i in inputs}
    types = {i.dtype.name for i in inputs}
    if _is_by_columns(node):
        return ranks <= {1, 2} and types <= set(_TABLE_TYPES)
    # Where a matrix holds the codes of categories, a table would be taken to hold their values.
    return ranks == {2} and types <= set(_FOREST_TYPES) and not model.matrix_holds_codes


def _pack(
    node: NodeProto,
    model: _native.Model,
    stored: TensorProto,
    inputs: Sequence[Input],
    threads: int,
) -> NativeModel:
    decode = partial(_native.Model.decode, numpy_helper.to_array(stored))
    dtypes = [model_input.dtype for model_input in inputs]
    dtype = nodes.table_number_type(model, dtypes) if _is_by_columns(node) else dtypes[0]
    score_dtype = helper.tensor_dtype_to_np_dtype(nodes.score_type(node))
    return NativeModel(model, decode, dtype, score_dtype, threads)


def _is_matrix(converted: pa.RecordBatch) -> bool:
    """A column of vectors lies row after row already."""
    return is_vector(converted.schema.field(0).type)


def _columns(model_input: Input, converted: pa.RecordBatch) -> list[Any]:
    if _is_matrix(converted):
        matrix = casting.to_array(model_input, converted)
        return list(matrix.T) if matrix.ndim == 2 else [matrix]
    return _native.read_arrow(converted)[1]
