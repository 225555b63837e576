"""The graph of the fluent builder: its names, its opsets and its checks."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from onnx import (
    IR_VERSION,
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
)

from ortboost._operators.library import DOMAIN
from ortboost.builder._catalog import domain_name, find
from ortboost.builder._faults import suggestion, users_line
from ortboost.builder._graph import Graph
from ortboost.builder._inference import Inference
from ortboost.builder._notebook import svg_of
from ortboost.builder._subgraphs import nested_nodes
from ortboost.builder._values import (
    Array,
    ElementType,
    element_type_name,
    element_type_of,
    make_attribute,
    tensor_of,
)
from ortboost.builder.light._default_opset import default_opset

Shape: TypeAlias = Sequence[int | str | None] | None


class ProtoType(IntEnum):
    """What `OnnxGraph.to_onnx` returns."""

    GRAPH = 2
    MODEL = 3


class Variable:
    """What a graph needs to know of a `Var`."""

    parent: "NamedGraph"
    elem_type: int | None
    _name: str

    @property
    def name(self) -> str:
        return self.parent.true_name(self._name)

    def _actual_type(self) -> int:
        """Return the inferred element type, or else the declared one."""
        inferred = self.parent._core.type_of(self._name) or TypeProto()
        return inferred.tensor_type.elem_type or self.elem_type or TensorProto.FLOAT


class NamedGraph:
    """The part of `OnnxGraph` that deals in names and messages. That class adds the variables."""

    def __init__(
        self,
        opset: int | None = None,
        opsets: Mapping[str, int] | None = None,
        ir_version: int | None = None,
        proto_type: ProtoType = ProtoType.MODEL,
    ) -> None:
        main = (opsets or {}).get("", opset)
        if opset is not None and main != opset:
            raise ValueError(f"opset={opset} contradicts opsets['']={main}")
        self.opset = main
        self.opsets = None if opsets is None else dict(opsets)
        self.ir_version = ir_version
        self.proto_type = proto_type
        imports = {"": default_opset() if main is None else main, **(opsets or {})}
        self._core = Graph("light_api", imports)
        self.nodes = self._core.nodes
        self.inputs = self._core.inputs
        self.outputs = self._core.outputs
        self.initializers = self._core.initializers
        # Every registered name, with the message that describes it, if any.
        self._names: dict[str, object] = {}
        # Those that `unique_name` gave out and that no value has yet.
        self._reserved: set[str] = set()
        # Those that belong to an enclosing graph.
        self._borrowed: set[str] = set()

    def __repr__(self) -> str:
        return (
            f"OnnxGraph(opset={self.main_opset}, inputs={self.input_names}, "
            f"outputs={self.output_names}, nodes={len(self.nodes)})"
        )

    def _repr_svg_(self) -> str | None:
        model = self._core.to_model(IR_VERSION)
        for item in (*model.graph.input, *model.graph.output):
            # Rank 0 mostly stands for a shape that was not given.
            if item.type.HasField("tensor_type") and not item.type.tensor_type.shape.dim:
                item.type.tensor_type.ClearField("shape")
        return svg_of(model)

    @property
    def input_names(self) -> list[str]:
        return [self.true_name(item.name) for item in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [self.true_name(item.name) for item in self.outputs]

    @property
    def main_opset(self) -> int:
        return self._core.opsets[""]

    def has_opset(self, domain: str) -> int:
        """Return the version of `domain`, or 0 if it has none."""
        return self._core.opsets.get(domain, 0)

    def get_opset(self, domain: str, exc: bool = True) -> int:
        """Return the version of `domain`. If it has none, raise or, with `exc=False`, return 0."""
        if exc and not self.has_opset(domain):
            raise AssertionError(f"the domain {domain!r} has no opset")
        return self.has_opset(domain)

    def set_opset(self, domain: str, version: int = 1) -> None:
        """Import `domain`. Its version cannot change afterwards."""
        if not self.has_opset(domain):
            self._core.opsets[domain] = version
            self.opsets = {**(self.opsets or {}), domain: version}
        elif self.has_opset(domain) != version:
            raise AssertionError(
                f"the domain {domain_name(domain)} is at opset {self.has_opset(domain)}, "
                f"which cannot change to {version}"
            )

    def has_name(self, name: str) -> bool:
        return name in self._names

    def unique_name(self, prefix: str = "r", value: object = None) -> str:
        """Reserve and return a free name that starts with `prefix`."""
        name = self._free_name(prefix)
        self._names[name] = value
        self._reserved.add(name)
        return name

    def true_name(self, name: str) -> str:
        """Return what `name` is called after all renames."""
        if not isinstance(name, str):
            raise TypeError(f"a name must be a str, not {type(name).__name__}")
        return self._core.current_name(name)

    def rename(self, old_name: str, new_name: str) -> None:
        """Rename a value. The old name stays reserved, and stands for the new one."""
        self._rename_all([old_name], [new_name])

    def make_input(
        self, name: str, elem_type: ElementType | TypeProto = TensorProto.FLOAT, shape: Shape = None
    ) -> ValueInfoProto:
        """Declare an input. Without a shape it is written with rank 0, which the checker wants."""
        self._require_free([name], ValueError)
        declaration = _declaration(name, elem_type, shape)
        assumed = TypeProto()
        assumed.CopyFrom(declaration.type)
        if shape is None and not isinstance(elem_type, TypeProto):
            assumed.tensor_type.ClearField("shape")
        self._define(name, declaration)
        self.inputs.append(declaration)
        self._core.given_types.append((name, assumed))
        return declaration

    def make_output(
        self, name: str, elem_type: ElementType | TypeProto = TensorProto.FLOAT, shape: Shape = None
    ) -> ValueInfoProto:
        """Declare an output. Its type is written as given, never inferred."""
        self._require_known(name, ValueError)
        declaration = _declaration(name, elem_type, shape)
        first_name = self._core.first_name(name)
        self._names[first_name] = self._names[first_name] or declaration
        self.outputs.append(declaration)
        return declaration

    def make_constant(self, value: Array, name: str | None = None) -> TensorProto:
        """Add an initializer."""
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a constant must be a NumPy array, not {type(value).__name__}")
        if name is not None:
            self._require_free([name], ValueError)
        return self._add_constant(tensor_of(value, name))

    def make_node(
        self,
        op_type: str,
        *inputs: Any,
        domain: str = "",
        n_outputs: int = 1,
        output_names: Sequence[str] | None = None,
        **attributes: Any,
    ) -> NodeProto:
        """Add a node. An input is a variable, an array (a new constant) or None (skipped)."""
        opset = self._opset_for(domain, op_type)
        operator = find(domain, op_type)
        formals = {}
        if operator is not None:
            schema = operator.at(opset)
            # A subgraph takes the opset of its model, so any version's attribute may be right.
            for name in attributes:
                formals[name] = schema.attributes.get(name) or operator.attributes.get(name)
                if formals[name] is None:
                    raise operator.unknown_attribute(name, schema, ["n_outputs", "output_names"])
        written = [
            make_attribute(op_type, name, value, formals.get(name))
            for name, value in sorted(attributes.items())
            if value is not None
        ]
        return self._add_node(domain, op_type, inputs, written, n_outputs, output_names)

    def to_onnx(self) -> Any:
        """Return a checked `ModelProto` or, for `ProtoType.GRAPH`, an unchecked `GraphProto`.

        Raises:
            onnx.checker.ValidationError: It names the line that made the faulty node.
        """
        return self._core.to_graph() if self.proto_type == ProtoType.GRAPH else self._to_model()

    def _to_model(self) -> ModelProto:
        core = self._core
        model = core.to_model(self.ir_version or core.oldest_ir_version(core.opsets))
        core.check(model)
        inference = core.infer()
        for fault in inference.faults:
            raise core.error(fault.node, fault.message)
        self._warn_of_misdeclared_outputs(model.graph, inference)
        return model

    @staticmethod
    def _warn_of_misdeclared_outputs(graph: GraphProto, inference: Inference) -> None:
        # Not an error, since ONNX's reference evaluator runs such a model.
        for output in graph.output:
            declared = output.type.tensor_type.elem_type
            actual = (inference.type_of(output.name) or output.type).tensor_type.elem_type
            if declared and actual and declared != actual:
                users_line().warn(
                    f"the output {output.name!r} is {element_type_name(actual)} but is declared "
                    f"{element_type_name(declared)}, which ONNX Runtime refuses; pass its type "
                    "to vout()"
                )

    def _opset_for(self, domain: str, op_type: str) -> int:
        opset = self._core.opsets.get(domain, 1 if domain == DOMAIN else None)
        if opset is None:
            raise RuntimeError(
                f"{op_type}: the domain {domain!r} has no opset; "
                f"pass opsets={{{domain!r}: version}} to start(), or call set_opset()"
            )
        return opset

    def _add_node(
        self,
        domain: str,
        op_type: str,
        inputs: Sequence[Any],
        attributes: list[AttributeProto],
        n_outputs: int,
        output_names: Sequence[str] | None = None,
    ) -> NodeProto:
        if output_names is not None:
            if isinstance(output_names, str) or len(output_names) != n_outputs:
                raise ValueError(
                    f"{op_type}: output_names must list n_outputs={n_outputs} names, "
                    f"not {output_names!r}"
                )
            self._require_free([name for name in output_names if name], ValueError)
        operands = [self._operand(op_type, item) for item in inputs]

        # Nothing fails from here on.
        for name in filter(None, output_names or ()):
            self._define(name)
        names = [self._name_of(operand) for operand in operands]
        if output_names is None:
            prefix = f"r{len(self.nodes)}_"
            output_names = [
                self._define(self._free_name(f"{prefix}{index}")) for index in range(n_outputs)
            ]
        node = self._core.add_node(domain, op_type, names, output_names, attributes, users_line())
        if domain == DOMAIN or (
            attributes and any(inner.domain == DOMAIN for inner in nested_nodes(attributes))
        ):
            self.set_opset(DOMAIN, self.has_opset(DOMAIN) or 1)
        return node

    def _operand(self, op_type: str, item: Any) -> str | TensorProto | Variable:
        """Check an input. It becomes a name, a new constant, or a variable of another graph."""
        if isinstance(item, Variable) and item.parent is not self:
            if item.name in self._names and item.name not in self._borrowed:
                raise ValueError(
                    f"{op_type}: the input {item.name!r} belongs to another graph, "
                    "and this graph uses the same name; rename one of the two"
                )
            return item
        if isinstance(item, np.ndarray):
            return tensor_of(item)
        name = "" if item is None else getattr(item, "name", None)
        if not isinstance(name, str):
            raise TypeError(
                f"{op_type}: an input must be a variable, a NumPy array or None, not {item!r:.60}"
            )
        return name

    def _name_of(self, operand: str | TensorProto | Variable) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, TensorProto):
            return self._add_constant(operand).name
        self._borrowed.add(self._define(operand.name))
        if value_type := operand.parent._core.type_of(operand.name):
            self._core.given_types.append((operand.name, value_type))
        return operand.name

    def _add_constant(self, tensor: TensorProto) -> TensorProto:
        tensor.name = self._define(tensor.name or self._free_name("cst"), tensor)
        self.initializers.append(tensor)
        return tensor

    def _rename_all(self, old_names: Sequence[str], new_names: Sequence[str]) -> None:
        for name in old_names:
            self._require_known(name, RuntimeError)
        self._require_free(new_names, RuntimeError)
        for old, new in zip(old_names, new_names, strict=True):
            self._core.rename(old, self._define(new))

    def _free_name(self, prefix: str) -> str:
        if prefix not in self._names:
            return prefix
        numbered = (f"{prefix}{number}" for number in count(len(self._names)))
        return next(name for name in numbered if name not in self._names)

    def _define(self, name: str, described: object = None) -> str:
        self._names[name] = described
        self._reserved.discard(name)
        return name

    def _require_known(self, name: str, error: type[Exception]) -> None:
        if name not in self._names:
            raise error(f"the graph has no value {name!r}" + suggestion(str(name), self._names))

    def _require_free(self, names: Sequence[str], error: type[Exception]) -> None:
        seen = set()
        for name in names:
            if not isinstance(name, str) or not name:
                raise TypeError(f"a name must be a str that is not empty, not {name!r}")
            if name in seen or (name in self._names and name not in self._reserved):
                raise error(f"the name {name!r} is already taken")
            seen.add(name)


def _declaration(name: str, elem_type: Any, shape: Shape) -> ValueInfoProto:
    if isinstance(elem_type, TypeProto):
        return helper.make_value_info(name, elem_type)
    given = () if shape is None else shape
    sizes = [int(size) if isinstance(size, np.integer) else size for size in given]
    return helper.make_tensor_value_info(name, element_type_of(elem_type), sizes)
