"""Writing the standard nodes that take the place of one of ours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, helper, numpy_helper

from ortboost import _native
from ortboost._onnx import graphs

FLOAT32, FLOAT64, INT64, BOOL = map(np.dtype, (np.float32, np.float64, np.int64, np.bool_))
_REALS = ("nodes_values", "target_weights", "class_weights", "base_values")


@dataclass(frozen=True)
class Value:
    name: str
    dtype: np.dtype[Any]


class GraphWriter:
    """Collects nodes. The names of their values start with `stem`."""

    def __init__(self, editor: graphs.Editor, graph: GraphProto, stem: str) -> None:
        self.nodes: list[NodeProto] = []
        self._editor, self._graph, self._stem = editor, graph, stem

    @property
    def has_tree_ensemble(self) -> bool:
        """Whether the model's opset has `TreeEnsemble`, in the place of the older operators."""
        return graphs.opset(self._editor.model, graphs.ML_DOMAIN) >= 5

    def fresh(self) -> str:
        return self._editor.fresh(f"{self._stem}.{len(self.nodes)}")

    def constant(self, value: ArrayLike, dtype: DTypeLike) -> Value:
        array = np.asarray(value, dtype)
        stem = f"{self._stem}.constant{len(self._graph.initializer)}"
        return Value(self._editor.constant(self._graph, stem, array), array.dtype)

    def add(
        self,
        op_type: str,
        first: Value,
        *others: Value | float,
        gives: np.dtype[Any] | None = None,
        **attributes: Any,
    ) -> Value:
        """Add a node with one output. Numbers and, by default, the result have the first's type."""
        values = [v if isinstance(v, Value) else self.constant(v, first.dtype) for v in others]
        result = Value(self.fresh(), first.dtype if gives is None else gives)
        inputs = [value.name for value in (first, *values)]
        self.nodes.append(self._editor.node(op_type, inputs, [result.name], **attributes))
        return result

    def cast(self, value: Value, dtype: np.dtype[Any]) -> Value:
        if value.dtype == dtype:
            return value
        return self.add("Cast", value, gives=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    def where(self, condition: Value, number: float, otherwise: Value) -> Value:
        chosen = self.constant(number, otherwise.dtype)
        return self.add("Where", condition, chosen, otherwise, gives=otherwise.dtype)

    def columns(self, matrix: Value, positions: ArrayLike) -> Value:
        """Return some columns of a matrix. A single position gives a vector."""
        result = self.add("Gather", matrix, self.constant(positions, INT64), axis=1)
        # ONNX Runtime 1.18 fuses such nodes into ones that it names after them, and refuses twins.
        self.nodes[-1].name = result.name
        return result

    def side_by_side(self, matrices: list[Value]) -> Value:
        """Join matrices, in the widest of their types."""
        dtype = np.result_type(*{matrix.dtype for matrix in matrices})
        alike = [self.cast(matrix, dtype) for matrix in matrices]
        return alike[0] if len(alike) == 1 else self.add("Concat", *alike, axis=1)

    def trees(self, model: _native.Model, matrix: Value) -> Value:
        """Add the operator for a regressor that it can hold. The result has the matrix's type."""
        form, output, double = _native.OnnxForm(model), self.fresh(), matrix.dtype == FLOAT64
        if self.has_tree_ensemble:
            self.nodes.append(make_ensemble_node(form, matrix.name, [output], double))
            return Value(output, matrix.dtype)
        attributes = form.regressor_attributes()
        self.nodes.append(
            make_list_node("TreeEnsembleRegressor", matrix.name, [output], attributes, double)
        )
        return self.cast(Value(output, FLOAT32), matrix.dtype)


def make_list_node(
    op_type: str, source: str, outputs: list[str], attributes: dict[str, Any], double: bool
) -> NodeProto:
    """Make a node of ai.onnx.ml 1 to 4 from attributes as the native module writes them."""
    node = helper.make_node(op_type, [source], outputs, domain=graphs.ML_DOMAIN)
    for name, value in attributes.items():
        if name in _REALS and double:
            name, value = f"{name}_as_tensor", numpy_helper.from_array(np.array(value, np.float64))
        if value != []:
            node.attribute.append(helper.make_attribute(name, value))
    return node


def make_ensemble_node(
    form: _native.OnnxForm, source: str, outputs: list[str], double: bool
) -> NodeProto:
    """Make a `TreeEnsemble`, of ai.onnx.ml 5."""
    attributes = form.ensemble_attributes()
    for name in ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights"):
        if values := attributes.pop(name):
            dtype = np.uint8 if name == "nodes_modes" else FLOAT64 if double else FLOAT32
            attributes[name] = numpy_helper.from_array(np.array(values, dtype))
    return helper.make_node(
        "TreeEnsemble", [source], outputs, domain=graphs.ML_DOMAIN, **attributes
    )
