"""The operator methods: their parameters, and how a call becomes a node."""

from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto

from ortboost.builder._catalog import VARIADIC, Operator, Schema, kind_of
from ortboost.builder._help import (
    OLDEST_ADVERTISED_OPSET,
    attribute_keywords,
    keyword,
)
from ortboost.builder._values import (
    SCALARS,
    Array,
    array_of_type,
    implied_output_count,
    make_attribute,
)
from ortboost.builder.light._named_graph import NamedGraph, Variable

# Attributes added after this opset are keyword-only, so that a new onnx moves no parameter.
_POSITIONAL_OPSET = 19

# Where yobx, whose code must run unchanged, departs from the schemas. These parameters come first,
# in this order and with these defaults.
_RECURRENT = {"direction": "forward", "hidden_size": 1}
_LEADING_PARAMETERS: dict[str, dict[str, Any]] = {
    "Compress": {"axis": 0},
    "Concat": {"axis": 0},
    "DFT": {"axis": 1},
    "GRU": _RECURRENT,
    "LSTM": _RECURRENT,
    "RNN": _RECURRENT,
    "Slice": dict.fromkeys(["starts", "ends", "axes", "steps"]),
}
# These return all their optional outputs, unless `n_outputs` says otherwise.
_GIVES_OPTIONAL_OUTPUTS = {"GRU", "LSTM", "RNN", "Unique"}
# An operator with two inputs and no attribute refuses another count at the call, and so do these.
_COUNTS_INPUTS_DESPITE_ATTRIBUTES = {"CastLike", "GatherND", "Reshape"}


class Method:
    """What the method of one operator takes and does."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self._leading = _LEADING_PARAMETERS.get(operator.name, {})
        attributes = list(operator.since(_POSITIONAL_OPSET)[0].attributes)
        self._positional = list(dict.fromkeys([*self._leading, *attributes]))
        self._counts_inputs = not attributes or operator.name in _COUNTS_INPUTS_DESPITE_ATTRIBUTES

    def signature(self) -> Signature:
        schemas = self.operator.since(OLDEST_ADVERTISED_OPSET)
        parameters = attribute_keywords(schemas)
        for formal in self.operator.newest.inputs[1:]:
            if formal.option != VARIADIC:
                parameters[formal.name] = keyword(formal.name, "Var | ArrayLike")
        for name, default in self._leading.items():
            parameters[name] = parameters[name].replace(default=default)
        if self.operator.newest.min_output != self.operator.newest.max_output:
            parameters["n_outputs"] = keyword("n_outputs", "int")
        receiver = Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)
        positional = [parameters.pop(name).replace(kind=receiver.kind) for name in self._positional]
        return Signature([receiver, *positional, *parameters.values()])

    def usual_output_count(self, schema: Schema) -> int:
        return schema.max_output if schema.name in _GIVES_OPTIONAL_OUTPUTS else schema.min_output

    def add_node(
        self, graph: NamedGraph, inputs: list[Any], values: Sequence[Any], keywords: dict[str, Any]
    ) -> NodeProto:
        operator = self.operator
        schema = operator.at(graph._opset_for(operator.domain, operator.name))
        if schema.max_input == 0:
            inputs = []
        n_outputs = keywords.pop("n_outputs", None)
        attributes = {}
        if values or keywords or self._leading:
            attributes = self._bind(schema, inputs, values, keywords)
        if self._counts_inputs and schema.min_input == schema.max_input == 2 != len(inputs):
            raise RuntimeError(f"{schema.name} takes 2 inputs, not {len(inputs)}")
        if schema.has_variadic_outputs:
            n_outputs = _variadic_output_count(graph, schema, inputs, attributes, n_outputs)
        written = [
            make_attribute(schema.name, name, value, schema.attributes[name])
            for name, value in sorted(attributes.items())
        ]
        n_outputs = n_outputs or self.usual_output_count(schema)
        return graph._add_node(schema.domain, schema.name, inputs, written, n_outputs)

    def _bind(
        self, schema: Schema, inputs: list[Any], values: Sequence[Any], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the attributes. Arguments that are inputs at this opset go into `inputs`."""
        if len(values) > len(self._positional):
            raise TypeError(
                f"{schema.name}() takes {len(self._positional)} positional arguments, not "
                f"{len(values)}; its inputs come from bring(), or by keyword"
            )
        given = dict(zip(self._positional, values, strict=False))
        for name in given.keys() & keywords.keys():
            raise TypeError(f"{schema.name}() got two values for {name!r}")
        given |= keywords
        for name, default in self._leading.items():
            if name not in schema.input_names[: len(inputs)]:
                given.setdefault(name, default)

        attributes, keyword_inputs = {}, {}
        for name, value in given.items():
            if name in schema.attributes:
                attributes[name] = _attribute_value(schema, name, value)
            elif name in schema.input_names:
                keyword_inputs[schema.input_names.index(name)] = value
            elif not self._is_default_of_another_opset(name, value):
                others = [*schema.input_names[1:], "n_outputs"]
                raise self.operator.unknown_attribute(name, schema, others)
        _insert_keyword_inputs(schema, inputs, keyword_inputs)
        return {name: value for name, value in attributes.items() if value is not None}

    def _is_default_of_another_opset(self, name: str, value: object) -> bool:
        """Such an argument is ignored, so that one call suits every opset."""
        return any(
            (value is None and name in (*schema.attributes, *schema.input_names))
            or (isinstance(value, int | float | str) and schema.defaults.get(name) == value)
            for schema in self.operator.schemas
        )


def _attribute_value(schema: Schema, name: str, value: Any) -> Any:
    if isinstance(value, SCALARS) and kind_of(schema.attributes[name]) == AttributeProto.TENSOR:
        return np.array([value], np.float32 if type(value) is float else None)
    return value


def _insert_keyword_inputs(
    schema: Schema, inputs: list[Any], keyword_inputs: dict[int, Any]
) -> None:
    given = {position: value for position, value in keyword_inputs.items() if value is not None}
    for position, value in sorted(given.items()):
        if position < len(inputs):
            name = schema.input_names[position]
            raise TypeError(f"{schema.name}() got two values for its input {name!r}")
        inputs += [None] * (position - len(inputs)) + [value]
    for position, value in given.items():
        if isinstance(value, (*SCALARS, list, tuple)):
            inputs[position] = _constant_input(schema, inputs, position)


def _constant_input(schema: Schema, inputs: list[Any], position: int) -> Array:
    """Type plain numbers: as an input that must match them, else as the schema allows."""
    value, formal = inputs[position], schema.inputs[position]
    for other, other_formal in zip(inputs, schema.inputs, strict=False):
        if other_formal.type_str == formal.type_str and isinstance(other, Variable):
            return array_of_type(value, other._actual_type())
    names = ["int64", "float", "bool"]
    if np.size(value) and np.asarray(value).dtype.kind == "f":
        names.insert(0, "float")
    for name in names:
        if f"tensor({name})" in formal.types:
            return array_of_type(value, TensorProto.DataType.Value(name.upper()))
    return np.asarray(value)


def _variadic_output_count(
    graph: NamedGraph,
    schema: Schema,
    inputs: list[Any],
    attributes: dict[str, Any],
    n_outputs: int | None,
) -> int:
    split: Any = dict(zip(schema.input_names, inputs, strict=False)).get("split")
    if n_outputs and split is None and "num_outputs" in schema.attributes:
        attributes.setdefault("num_outputs", n_outputs)
    if hasattr(split, "name") and (split_type := graph._core.type_of(split.name)):
        sizes = [dim.dim_value for dim in split_type.tensor_type.shape.dim]
        split = [None] * sizes[0] if sizes else None
    n_outputs = n_outputs or implied_output_count(schema, attributes, split)
    if not n_outputs:
        raise TypeError(f"{schema.name}() cannot tell how many outputs it has; pass n_outputs")
    return n_outputs
