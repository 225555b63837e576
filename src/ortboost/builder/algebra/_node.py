"""One node of the nested builder: its schema, and its checked inputs and attributes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from onnx import AttributeProto, helper

from ortboost.builder._catalog import BY_DOMAIN, BY_NAME, OPTIONAL, Operator, Schema
from ortboost.builder._faults import users_line
from ortboost.builder._inference import Inference
from ortboost.builder._values import Array, implied_output_count, make_attribute, tensor_of
from ortboost.builder.algebra._tensor_types import TypeLike

Opset = int | Mapping[str, int] | None

_KEYWORDS = ("op_version", "output_names", "domain", "global_context", "clear_subgraph_inputs")
# A subgraph records no opset, so only the version asked of its owner tells what its nodes need.
_KEEP_THEIR_VERSION = {"If", "Loop", "Scan"}
_FIRST_SPARSE_CONSTANT = 11


def version_of(opset: Opset, domain: str) -> int | None:
    return opset.get(domain) if isinstance(opset, Mapping) else opset


class Output(NamedTuple):
    """One output of an operator, as `operator[position]` gives it."""

    operator: "Node"
    position: int


class Node:
    """What an `OnnxOperator` holds. That class adds the export, and documents the arguments."""

    class UnscopedVariable:
        """An input given by name."""

        def __init__(self, name: str, type: TypeLike | None = None) -> None:
            self.name = name
            self.type = type

        def __eq__(self, other: object) -> bool:
            return self.name == (other.name if isinstance(other, type(self)) else other)

        def __hash__(self) -> int:
            return hash(self.name)

        def __repr__(self) -> str:
            return f"UnscopedVariable({self.name!r})"

    class ConstantVariable:
        """An input given as an array."""

        def __init__(self, value: Array) -> None:
            self.value = value

        def __repr__(self) -> str:
            return f"ConstantVariable({self.value!r})"

    _operator: ClassVar[Operator | None] = None
    _highest_version: ClassVar[int | None] = None

    def __init__(
        self,
        *inputs: Any,
        op_version: Opset = None,
        output_names: str | list[str] | None = None,
        domain: str | None = None,
        global_context: Mapping[str, "Node | Output"] | None = None,
        clear_subgraph_inputs: bool = False,
        **attributes: Any,
    ) -> None:
        if self._operator is None:
            raise TypeError("OnnxOperator is only a base; use a class such as OnnxAdd")
        self.domain = self._operator.domain if domain is None else domain
        self._operator_in_domain = BY_DOMAIN.get((self.domain, self._operator.name), self._operator)
        self._schema, self.op_version = self._select_version(op_version)
        self.inputs = self._checked_inputs(inputs)
        self.output_names = self._checked_output_names(output_names)
        self._attributes = self._written(attributes, clear_subgraph_inputs) if attributes else ()
        self._output_count = self._count_outputs(attributes)
        self._context = _checked_context(global_context) if global_context else {}
        self._origin = users_line()
        self._prefix: str | None = None
        # The names of its outputs in the latest model that holds it, and that model's types.
        self._latest_export: tuple[list[str], Inference] | None = None

    def __repr__(self) -> str:
        shown = (
            f"{type(item).__name__}(...)" if isinstance(item, Node) else repr(item)
            for item in self.inputs
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getitem__(self, index: int) -> Output:
        count = self._output_count
        if index < 0 and count is not None:
            index += count
        if not 0 <= index < (count or self._schema.max_output):
            raise IndexError(f"{type(self).__name__} has no output {index}")
        return Output(self, index)

    def __iter__(self) -> Iterator[Output]:
        if self._output_count is None:
            raise TypeError(f"{type(self).__name__} needs output_names to count its outputs")
        return (Output(self, index) for index in range(self._output_count))

    def _parents(self) -> list["Node"]:
        return [
            item.operator if isinstance(item, Output) else item
            for item in (*self._context.values(), *self.inputs)
            if isinstance(item, (Node, Output))
        ]

    def _select_version(self, op_version: Opset) -> tuple[Schema, int]:
        operator = self._operator_in_domain
        ceiling = self._highest_version or operator.newest.since_version
        asked = version_of(op_version, self.domain)
        if asked is None:
            asked = ceiling
        if self._highest_version or operator.name not in _KEEP_THEIR_VERSION:
            asked = min(asked, ceiling)
        return operator.at(asked), asked

    def _checked_inputs(self, inputs: Sequence[Any]) -> list[Any]:
        schema = self._schema
        if not inputs and schema.min_input == schema.max_input:
            inputs = [f"{name}{position}" for position, name in enumerate(schema.input_names)]
        checked = [
            item if isinstance(item, Node) else self._checked_input(item, position)
            for position, item in enumerate(inputs)
        ]
        if not schema.min_input <= len(inputs) <= schema.max_input:
            raise self._wrong_count("inputs", schema.min_input, schema.max_input, len(inputs))
        return checked

    def _checked_input(self, item: Any, position: int) -> Any:
        schema = self._schema
        if isinstance(item, Output | self.UnscopedVariable | self.ConstantVariable):
            return item
        if isinstance(item, np.ndarray):
            return self.ConstantVariable(item)
        if item is None or (isinstance(item, str) and not item):
            if schema.inputs and schema.formal_input(position).option == OPTIONAL:
                return self.UnscopedVariable("")
            raise TypeError(f"{schema.name}: input {position} is not optional")
        if isinstance(item, str):
            return self.UnscopedVariable(item)
        if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
            return self.UnscopedVariable(*item)
        if getattr(item, "format", None) == "coo":
            return _SparseConstant(item)
        raise TypeError(
            f"{schema.name}: input {position} must be a name, an operator or a NumPy array, "
            f"not {item!r:.60}"
        )

    def _checked_output_names(self, names: str | list[str] | None) -> list[str] | None:
        schema = self._schema
        if names is None:
            if schema.name == "Scan":
                raise NotImplementedError("Scan needs output_names")
            return None
        if isinstance(names, str):
            names = [names]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise TypeError(f"output_names must be a str or a list of str, not {names!r:.60}")
        if not any(names):
            raise ValueError("output_names must not be empty")
        if not schema.min_output <= len(names) <= schema.max_output:
            raise self._wrong_count("outputs", schema.min_output, schema.max_output, len(names))
        return list(names)

    def _wrong_count(self, what: str, least: int, most: int, found: int) -> RuntimeError:
        formals = self._schema.inputs if what == "inputs" else self._schema.output_names
        allowed = f"{least} to {most}" if most == len(formals) else f"at least {least}"
        return RuntimeError(
            f"{self._schema.name} (version {self._schema.since_version}) has "
            f"{least if least == most else allowed} {what}, not {found}"
        )

    def _written(self, attributes: dict[str, Any], clear_inputs: bool) -> list[AttributeProto]:
        schema, written = self._schema, []
        for name, value in sorted(attributes.items()):
            if name not in schema.attributes:
                raise self._operator_in_domain.unknown_attribute(name, schema, _KEYWORDS)
            if value is not None:
                written.append(make_attribute(schema.name, name, value, schema.attributes[name]))
        if schema.name == "ConstantOfShape" and written:
            if np.prod(written[0].t.dims) != 1:
                raise TypeError("ConstantOfShape: the attribute 'value' must have one element")
            written[0].t.dims[:] = [1]
        for attribute in written:
            if clear_inputs and attribute.type == AttributeProto.GRAPH:
                attribute.g.ClearField("input")
        return written

    def _count_outputs(self, attributes: dict[str, Any]) -> int | None:
        """None leaves the count to the highest output that is used."""
        schema = self._schema
        if self.output_names:
            return len(self.output_names)
        if not schema.has_variadic_outputs:
            return schema.max_output
        split = dict(zip(schema.input_names, self.inputs, strict=False)).get("split")
        return implied_output_count(schema, attributes, getattr(split, "value", None))


class _SparseConstant(Node):
    _operator = BY_NAME["Constant"]

    def __init__(self, matrix: Any) -> None:
        # ONNX wants each position once, in ascending order.
        canonical = matrix.copy()
        canonical.sum_duplicates()
        positions = np.ravel_multi_index((canonical.row, canonical.col), matrix.shape)
        order = np.argsort(positions)
        tensor = helper.make_sparse_tensor(
            tensor_of(canonical.data[order]), tensor_of(positions[order]), matrix.shape
        )
        super().__init__(sparse_value=tensor, op_version=_FIRST_SPARSE_CONSTANT)


def _checked_context(context: Mapping[str, Node | Output]) -> dict[str, Output]:
    for name, item in context.items():
        if not isinstance(item, Node | Output):
            raise TypeError(f"global_context[{name!r}] must be an operator, not {item!r:.60}")
    return {name: item if isinstance(item, Output) else item[0] for name, item in context.items()}
