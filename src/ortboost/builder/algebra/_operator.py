"""The base of the operator classes."""

from collections.abc import Sequence
from typing import Self

from onnx import ModelProto, TypeProto

from ortboost.builder._notebook import svg_of
from ortboost.builder.algebra._export import Declarations, sketch, to_model
from ortboost.builder.algebra._node import Node, Opset
from ortboost.builder.algebra._tensor_types import TensorType, tensor_type_of


class OnnxOperator(Node):
    """A node and, through its inputs, the graph that feeds it. Use a subclass `Onnx<Op>`.

    Args:
        *inputs: Each is a name, `(name, type)`, an operator, `operator[i]`, a NumPy array, a
            SciPy `coo_matrix`, or None to skip an optional input.
        op_version: The opset, or one for each domain. The default is the newest schema.
        output_names: Names the outputs, and sets their number.
        domain: Another domain to write the node in.
        global_context: Operators to emit under the given names, for subgraphs to read.
        clear_subgraph_inputs: Drop the inputs of subgraphs, so that they read outer names.
        **attributes: The operator's ONNX attributes.
    """

    @property
    def outputs(self) -> list[tuple[str, TensorType | TypeProto | None]] | None:
        """The name and type of each output in the latest model that holds this operator."""
        if self._latest_export is None:
            return None
        names, inference = self._latest_export
        return [(name, tensor_type_of(inference.type_of(name))) for name in names]

    def set_onnx_name_prefix(self, onnx_prefix_name: str) -> Self:
        """Set the prefix of generated names, here and in the ancestors that have none yet."""
        pending: list[Node] = [self]
        while pending:
            operator = pending.pop()
            if operator._prefix is None:
                operator._prefix = onnx_prefix_name
                pending += operator._parents()
        return self

    def to_onnx(
        self,
        inputs: Declarations | None = None,
        outputs: Declarations | None = None,
        other_outputs: Sequence["OnnxOperator"] | None = None,
        target_opset: Opset = None,
        domain: str | None = None,
        verbose: int = 0,
    ) -> ModelProto:
        """Return the model that computes this operator.

        Args:
            inputs: The name and type of each input. An array or a SciPy sparse matrix leaves its
                first dimension unknown.
            outputs: The same for the outputs. By default they are inferred.
            other_outputs: Further operators to emit.
            target_opset: A ceiling. The model imports the largest `op_version` of its nodes.
            domain: Unused.
            verbose: Unused.

        Raises:
            RuntimeError: The graph is not valid. It names the line that made the faulty node.
        """
        if inputs is None:
            raise NotImplementedError("to_onnx needs inputs: a name and a type for each")
        return to_model(self, inputs, outputs, other_outputs or [], target_opset)

    def _repr_svg_(self) -> str | None:
        return svg_of(sketch(self))
