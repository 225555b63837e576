"""Which parts of a rewritten graph run natively, and which on ONNX Runtime.

A forest that reads the graph's inputs runs natively. An output that is such a forest's own result,
or a label that is looked up from it, needs nothing more. For any other output, the nodes between
the native results and that output become a small model of their own, which ONNX Runtime runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._forest.column_inputs import ColumnInputs
from ortboost._forest.native_model import Array, NativeModel, Rows, beside, on_host
from ortboost._inputs.optional_inputs import copied_inputs, optional_inputs
from ortboost._inputs.random_rows import stand_in_row
from ortboost._onnx import graphs
from ortboost._onnx.runtime import one_line_errors, session_options
from ortboost._passes.trees.nodes import (
    data_inputs,
    is_forest_node,
    is_table_node,
    is_tree_node,
    output_types,
    score_type,
    stored_forest,
    stored_input,
    table_number_type,
)
from ortboost._session.session import InferenceSession

Output = Callable[[Rows], Any]

_NATIVE_INPUTS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)


class GraphPlan:
    """Turns each output of a rewritten model into a function of a matrix, or of a table."""

    def __init__(self, model: ModelProto, threads: int) -> None:
        self._model, self._threads = model, threads
        self._constants = graphs.constants(model.graph)
        self._producers = graphs.producers(model.graph.node)
        if not any(map(_has_trees, graphs.nodes_in(model.graph.node))):
            raise OrtboostError("the model has no tree ensemble")
        inputs = [value for value in model.graph.input if value.name not in self._constants]
        optional = optional_inputs(model.graph)
        inputs = [value for value in inputs if value.name not in optional] or inputs
        if not inputs:
            raise OrtboostError("the model has no input")
        for value in inputs:
            if not value.type.tensor_type.elem_type:
                raise OrtboostError(f"the input {value.name!r} is not a tensor")
        self._inputs = [value.name for value in inputs]
        self._input, tensor = inputs[0].name, inputs[0].type.tensor_type
        self.input_dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self.input_columns: int = tensor.shape.dim[1].dim_value if len(tensor.shape.dim) > 1 else 0
        has_columns = len(tensor.shape.dim) == 2 and self.input_columns > 0
        has_columns |= any(map(self._reads_the_inputs, model.graph.node))
        reads_text = tensor.elem_type == TensorProto.STRING and has_columns
        self.columns = ColumnInputs(inputs) if len(inputs) > 1 or reads_text else None
        """If this is set, the functions take only a `_native.Table` of all the inputs."""
        if self.columns:
            self.input_columns = self.columns.width

        # Those of the values that are known without ONNX Runtime: the inputs, and native results.
        self._types: dict[str, TypeProto] = {
            value.name: helper.make_tensor_type_proto(own.elem_type, [None] * rank)
            for value in inputs
            for own in [value.type.tensor_type]
            for rank in [len(own.shape.dim) if self.columns else 2]
        }
        self.encoded_columns: set[int] = set()
        """Those whose categories a native node looks up."""
        self._joined: set[str] = set()  # The scores of several forests, which have no one margin.
        self._native_nodes: dict[str, NativeModel] = {}
        self._labels: dict[str, list[int]] = {}
        for node in filter(is_forest_node, model.graph.node):
            self._add_if_native(node)
        names, copies = [output.name for output in model.graph.output], copied_inputs(model.graph)
        self.output_names = [name for name in names if name not in copies] or names
        """Without the copies of its inputs that ML.NET puts first."""
        self.reads_tables = self.input_dtype.kind == "f" and all(
            native.dtype == self.input_dtype for native in self._native_nodes.values()
        )
        """Whether the functions so far take a `_native.Table` as they do the input's matrix."""

    def function_of(self, output: str) -> Output:
        name = self._unchanged_source(output)
        node = self._producers.get(name)
        if node and name in self._native_nodes:
            native = self._native_nodes[name]
            return self._casting(
                native, native.scores if name == node.output[-1] else native.labels
            )
        if node and self._looks_labels_up(node):
            labels = numpy_helper.to_array(self._constants[node.input[0]])
            indices = self.function_of(node.input[1])
            return lambda x: beside(x, labels[on_host(x, indices(x))])
        self.reads_tables = False
        return self._on_onnx_runtime(output)

    def margins_of(self, output: str) -> Output | None:
        """Return the scores before their link, if this output is one forest's own scores."""
        name = self._unchanged_source(output)
        if name not in self._native_nodes or name in self._labels or name in self._joined:
            return None
        native = self._native_nodes[name]
        return self._casting(native, native.margins)

    def classes_of(self, output: str) -> Array | None:
        """Return the labels that this output chooses from, if it is one forest's own labels."""
        name = self._unchanged_source(output)
        node = self._producers.get(name)
        if node and self._looks_labels_up(node):
            table = numpy_helper.to_array(self._constants[node.input[0]])
            return table.take(self._labels[node.input[1]], mode="clip")
        return np.array(self._labels[name]) if name in self._labels else None

    def _add_if_native(self, node: NodeProto) -> None:
        forest = stored_forest(node, self._constants)
        if is_table_node(node):
            input_type = self._type_of_columns(node, forest)
        else:
            input_type = 0 if self.columns else self._type_read(node.input[0])
        if input_type not in _NATIVE_INPUTS:
            return
        self.encoded_columns.update(forest.category_kinds)
        if len(_native.ModelParts(forest).forests) > 1:
            self._joined.add(node.output[-1])
        decode = partial(_decode, self._constants[stored_input(node)])
        dtype, score_dtype = map(helper.tensor_dtype_to_np_dtype, (input_type, score_type(node)))
        native = NativeModel(forest, decode, dtype, score_dtype, self._threads)
        self._native_nodes |= dict.fromkeys(node.output, native)
        self._labels |= dict.fromkeys(node.output[:-1], forest.labels)
        self._types |= output_types(node, forest)

    def _reads_the_inputs(self, node: NodeProto) -> bool:
        return is_forest_node(node) and is_table_node(node) and data_inputs(node) == self._inputs

    def _type_of_columns(self, node: NodeProto, forest: _native.Model) -> int:
        """Return the type in which a Table node takes the inputs' numbers, or 0 if it does not."""
        is_whole = self._reads_the_inputs(node) and forest.column_count == self.input_columns
        if not is_whole or forest.matrix_holds_codes:
            return 0
        types = [self._types[name].tensor_type.elem_type for name in self._inputs]
        dtype = table_number_type(forest, list(map(helper.tensor_dtype_to_np_dtype, types)))
        if not self.columns:  # The one matrix is cast as a whole, and its categories with it.
            dtype = np.promote_types(dtype, self.input_dtype)
        return int(helper.np_dtype_to_tensor_dtype(dtype))

    def _casting(self, native: NativeModel, method: Output) -> Output:
        """Apply the Cast that may stand before the trees. On a GPU, the method does that."""
        if self.columns or native.dtype == self.input_dtype:
            return method
        return lambda x: method(x.astype(native.dtype) if isinstance(x, np.ndarray) else x)

    def _type_read(self, name: str) -> int:
        """Return the type of a value that is the input after at most one Cast, and otherwise 0."""
        name = self._unchanged_source(name)
        if name == self._input:
            return int(self._types[name].tensor_type.elem_type)
        node = self._producers.get(name)
        if not (node and graphs.is_standard(node, "Cast")):
            return 0
        casts_input = self._unchanged_source(node.input[0]) == self._input
        return int(graphs.attribute(node, "to")) if casts_input else 0

    def _unchanged_source(self, name: str) -> str:
        """Go back through the nodes that change nothing, which exporters leave around trees."""
        cast_to: set[int] = set()
        for node in graphs.copying_nodes(name, self._producers, self._keeps_values):
            if graphs.is_standard(node, "Cast"):
                cast_to.add(graphs.attribute(node, "to"))
            source = node.input[0]
            if cast_to <= {self._types.get(source, TypeProto()).tensor_type.elem_type}:
                name = source
        return name

    def _keeps_values(self, node: NodeProto) -> bool:
        if graphs.is_standard(node, "Mul") and (factor := self._constants.get(node.input[1])):
            return numpy_helper.to_array(factor).tolist() in (1, [1])
        return graphs.is_standard(node, "Identity", "Cast")

    def _looks_labels_up(self, node: NodeProto) -> bool:
        is_gather = graphs.is_standard(node, "Gather") and not node.attribute
        return is_gather and node.input[0] in self._constants and node.input[1] in self._labels

    def _rest_of_graph(self, output: str) -> ModelProto:
        """Return the model from the input and the native results to this output."""
        needed, pending = {output}, [output]
        while pending:
            name = pending.pop()
            if name in self._producers and name not in self._native_nodes:
                fresh = set(graphs.names_read(self._producers[name])) - needed
                needed |= fresh
                pending += fresh
        computed = needed - self._native_nodes.keys()
        source = self._model.graph
        graph = helper.make_graph(
            [node for node in source.node if not computed.isdisjoint(node.output)],
            "rest",
            [helper.make_value_info(name, t) for name, t in self._types.items() if name in needed],
            [helper.make_empty_tensor_value_info(output)],
            [tensor for tensor in source.initializer if tensor.name in needed],
        )
        return helper.make_model(
            graph,
            ir_version=max(self._model.ir_version, 4),  # From 4 on, initializers are no inputs.
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
        )

    def _on_onnx_runtime(self, output: str) -> Output:
        rest = self._rest_of_graph(output)
        # Arithmetic on a few scores gains nothing from threads, which would spin beside ours.
        has_trees = any(map(_has_trees, graphs.nodes_in(rest.graph.node)))
        options = session_options(self._threads if has_trees else 1)
        with one_line_errors("ONNX Runtime cannot open the nodes around the trees"):
            session = InferenceSession(rest, options, ["CPUExecutionProvider"])
        fed = [value.name for value in rest.graph.input]
        natives = {self._native_nodes[n]: self._producers[n] for n in fed if n not in self._inputs}
        native_outputs = [
            (self._casting(native, native.outputs), list(node.output))
            for native, node in natives.items()
        ]
        inputs, columns = set(self._inputs).intersection(fed), self.columns

        def finish(x: Any, values: dict[str, Any]) -> Any:
            for compute, names in native_outputs:
                values.update(zip(names, compute(x), strict=True))
            feeds = {name: on_host(x, values[name]) for name in fed}
            if is_empty := not all(map(len, feeds.values())):
                feeds = stand_in_row(self._model, feeds)
            with one_line_errors("the model fails on these rows"):
                (result,) = session.run(None, feeds)
            return beside(x, _no_rows(result) if is_empty else result)

        def run_on_matrix(x: Any) -> Any:
            matrix = x if isinstance(x, np.ndarray) else x.array
            return finish(x, dict.fromkeys(inputs, matrix))

        def run_on_table(table: Any) -> Any:
            assert columns
            return finish(table, {name: columns.feed(name, table) for name in inputs})

        return run_on_table if columns else run_on_matrix


def _decode(stored: TensorProto) -> _native.Model:
    return _native.Model.decode(numpy_helper.to_array(stored))


def _has_trees(node: NodeProto) -> bool:
    return is_forest_node(node) or is_tree_node(node)


def _no_rows(result: Any) -> Any:
    return [part[:0] for part in result] if isinstance(result, list) else result[:0]
