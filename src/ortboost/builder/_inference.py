"""The types and shapes of a graph's values, found node by node so that a fault has an owner."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from math import prod
from typing import NamedTuple

from onnx import FunctionProto, NodeProto, TensorProto, TypeProto, helper, shape_inference
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from ortboost.builder._catalog import BY_DOMAIN, Schema
from ortboost.builder._own_schemas import function_of
from ortboost.builder._subgraphs import embed, graphs_among, outer_names, subgraphs
from ortboost.builder._values import element_type_name

# Shapes, axes and pads decide the shapes of results; larger constants never do.
_LARGEST_USEFUL_CONSTANT = 64


class Fault(NamedTuple):
    node: NodeProto
    message: str
    mixes_types: bool


class _Fact(NamedTuple):
    """A value's serialised type and, for a small constant, its serialised tensor."""

    type: bytes
    tensor: bytes = b""


class Inference:
    """Takes values and nodes in topological order. What follows an unknown value is unknown.

    Args:
        opsets: The version of each domain. It is read as nodes arrive.
        aliases: For each later name of a renamed value, its first name. It may grow too.
    """

    def __init__(self, opsets: Mapping[str, int], aliases: Mapping[str, str]) -> None:
        self.faults: list[Fault] = []
        self._opsets = opsets
        self._aliases = aliases
        self._facts: dict[str, _Fact | None] = {"": _Fact(b"")}
        # A call into ONNX costs several times as much as making a node, and graphs repeat.
        self._known_results: dict[tuple[object, ...], list[_Fact | None]] = {}

    def type_of(self, name: str) -> TypeProto | None:
        fact = self._facts.get(self._aliases.get(name, name))
        return TypeProto.FromString(fact.type) if fact else None

    def add_input(self, name: str, value_type: TypeProto) -> None:
        self._facts[self._aliases.get(name, name)] = _Fact(value_type.SerializeToString())

    def add_constant(self, name: str, tensor: TensorProto) -> None:
        value_type = TypeProto()
        value_type.tensor_type.elem_type = tensor.data_type
        value_type.tensor_type.shape.SetInParent()
        for size in tensor.dims:
            value_type.tensor_type.shape.dim.add(dim_value=size)
        content = b""
        if prod(tensor.dims) <= _LARGEST_USEFUL_CONSTANT:
            nameless = TensorProto()
            nameless.CopyFrom(tensor)
            nameless.name = ""
            content = nameless.SerializeToString()
        self._facts[self._aliases.get(name, name)] = _Fact(value_type.SerializeToString(), content)

    def add_node(self, node: NodeProto) -> None:
        names, outputs, attributes = node.input[:], node.output[:], node.attribute[:]
        op_type = node.op_type
        key: tuple[object, ...] = (op_type, node.domain, len(names), *map(bool, outputs))
        if attributes:
            key += tuple(attribute.SerializeToString() for attribute in attributes)
            names += [name for graph in graphs_among(attributes) for name in outer_names(graph)]
        known_facts, aliases = self._facts, self._aliases
        facts = [known_facts.get(aliases.get(name, name)) for name in names]
        if None in facts:
            return
        key += tuple(facts)
        results = self._known_results.get(key)
        if results is None:
            known = {name: fact for name, fact in zip(names, facts, strict=True) if name and fact}
            results = self._known_results[key] = self._results(node, known)
        for name, result in zip(outputs, results, strict=False):
            if name:
                known_facts[aliases.get(name, name)] = result
        if op_type == "Constant" and results and attributes[0].name == "value":
            self.add_constant(outputs[0], attributes[0].t)

    def _results(self, node: NodeProto, facts: dict[str, _Fact]) -> list[_Fact | None]:
        operator = BY_DOMAIN.get((node.domain, node.op_type))
        if operator is None:
            return []
        opset = self._opsets[node.domain]
        schema = operator.at(opset)
        types = {name: TypeProto.FromString(fact.type) for name, fact in facts.items()}
        tensors = {
            name: TensorProto.FromString(fact.tensor) for name, fact in facts.items() if fact.tensor
        }
        call, imports = node, []
        if subgraphs(node):
            call = deepcopy(node)
            imports = [helper.make_opsetid(*item) for item in self._opsets.items()]
            for inner in subgraphs(call):
                embed(inner, lambda name: name, set(types))
        try:
            found = shape_inference.infer_node_outputs(
                schema.raw, call, types, tensors, opset_imports=imports
            )
            if not schema.raw.has_type_and_shape_inference_function:
                _add_shapes_from_function(schema, node, types, found)
        except (InferenceError, ValidationError, ValueError) as error:
            mixture = _mixed_types(schema, node, types)
            self.faults.append(Fault(node, mixture or str(error).strip(), bool(mixture)))
            return []
        return [_fact_of(found.get(name)) for name in node.output]


def _fact_of(value_type: TypeProto | None) -> _Fact | None:
    is_known = value_type is not None and value_type.WhichOneof("value")
    return _Fact(value_type.SerializeToString()) if value_type and is_known else None


def _add_shapes_from_function(
    schema: Schema, node: NodeProto, types: dict[str, TypeProto], found: dict[str, TypeProto]
) -> None:
    """Take the shapes of an operator that has no rule of its own from its expansion."""
    own = function_of(node)
    function: FunctionProto | None = own or (
        schema.raw.function_body if schema.raw.has_function else None  # type: ignore[attr-defined]
    )
    if function is None:
        return
    inputs = []
    for position, name in enumerate(filter(None, node.input)):
        inputs.append(TypeProto())
        inputs[-1].CopyFrom(types[name])
        if own and schema.formal_input(position).type_str == "T":
            inputs[-1].tensor_type.elem_type = TensorProto.FLOAT
    # The schema has accepted the node, so an expansion that fails only leaves shapes unknown.
    with suppress(InferenceError):
        results = shape_inference.infer_function_output_types(function, inputs, node.attribute)
        for name, result in zip(node.output, results, strict=False):
            if name in found and result.tensor_type.HasField("shape"):
                found[name].tensor_type.shape.CopyFrom(result.tensor_type.shape)


def _mixed_types(schema: Schema, node: NodeProto, types: dict[str, TypeProto]) -> str:
    """Describe two inputs that must share an element type and do not, if there are any."""
    first: dict[str, tuple[int, int]] = {}
    for position, name in enumerate(node.input[: schema.max_input]):
        formal = schema.formal_input(position)
        element_type = types[name].tensor_type.elem_type if name else 0
        if element_type and formal.is_homogeneous and "(" not in formal.type_str:
            other_position, other = first.setdefault(formal.type_str, (position, element_type))
            if other != element_type:
                return (
                    f"inputs {other_position} and {position} must share a type, but are "
                    f"{element_type_name(other)} and {element_type_name(element_type)}"
                )
    return ""
