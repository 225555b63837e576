"""The operator methods: their parameters, and how a call becomes a node."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto

from ortboost.builder._catalog import BY_NAME, VARIADIC, Operator, Schema, kind_of
from ortboost.builder._help import (
    OLDEST_ADVERTISED_OPSET,
    attribute_keywords,
    documentation,
    keyword,
)
from ortboost.builder._values import (
    SCALARS,
    Array,
    array_of_type,
    implied_output_count,
    make_attribute,
)
from ortboost.builder.light._methods import OperatorMethods

if TYPE_CHECKING:
    from ortboost.builder.light._onnx_graph import OnnxGraph
    from ortboost.builder.light._variables import BaseVar

# Attributes added after this opset are keyword-only, so that a new onnx moves no parameter.
_POSITIONAL_OPSET = 19

# Where the interface departs from the schemas. These parameters come first, in this order.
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
_GIVES_OPTIONAL_OUTPUTS = {"GRU", "LSTM", "RNN", "Unique"}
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
        self, graph: "OnnxGraph", inputs: list[Any], values: Sequence[Any], keywords: dict[str, Any]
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

        attributes, late_inputs = {}, {}
        for name, value in given.items():
            if name in schema.attributes:
                attributes[name] = _attribute_value(schema, name, value)
            elif name in schema.input_names:
                late_inputs[schema.input_names.index(name)] = value
            elif not self._is_idle(name, value):
                others = [*schema.input_names[1:], "n_outputs"]
                raise self.operator.unknown_attribute(name, schema, others)
        _place(schema, inputs, late_inputs)
        return {name: value for name, value in attributes.items() if value is not None}

    def _is_idle(self, name: str, value: object) -> bool:
        """Whether this is the default of a parameter that only other opsets have."""
        return any(
            (value is None and name in (*schema.attributes, *schema.input_names))
            or (isinstance(value, int | float | str) and schema.defaults.get(name) == value)
            for schema in self.operator.schemas
        )


def _attribute_value(schema: Schema, name: str, value: Any) -> Any:
    if isinstance(value, SCALARS) and kind_of(schema.attributes[name]) == AttributeProto.TENSOR:
        return np.array([value], np.float32 if type(value) is float else None)
    return value


def _place(schema: Schema, inputs: list[Any], late_inputs: dict[int, Any]) -> None:
    given = {position: value for position, value in late_inputs.items() if value is not None}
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
        if other_formal.type_str == formal.type_str and isinstance(other, OperatorMethods):
            return array_of_type(value, other._actual_type())  # type: ignore[attr-defined]
    names = ["int64", "float", "bool"]
    if np.size(value) and np.asarray(value).dtype.kind == "f":
        names.insert(0, "float")
    for name in names:
        if f"tensor({name})" in formal.types:
            return array_of_type(value, TensorProto.DataType.Value(name.upper()))
    return np.asarray(value)


def _variadic_output_count(
    graph: "OnnxGraph",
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


def attach_methods() -> None:
    for name, operator in BY_NAME.items():
        setattr(OperatorMethods, name, _function(Method(operator)))


def _function(method: Method) -> Callable[..., Any]:
    def function(self: "BaseVar", *values: Any, **keywords: Any) -> Any:
        return self._results(method.add_node(self.parent, self._variables(), values, keywords))

    function.__name__ = method.operator.name
    function.__qualname__ = f"Var.{method.operator.name}"
    function.__doc__ = documentation(method.operator.newest)
    function.__signature__ = method.signature()  # type: ignore[attr-defined]
    return function
