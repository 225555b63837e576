"""The classes `Onnx<Op>` and `Onnx<Op>_<v>`, each made when it is first asked for."""

from inspect import Parameter, Signature

from ortboost.builder._catalog import BY_NAME, Operator, Schema
from ortboost.builder._help import (
    OLDEST_ADVERTISED_OPSET,
    attribute_keywords,
    documentation,
    keyword,
)
from ortboost.builder.algebra._operator import OnnxOperator

# For each class, its operator and, if it is a versioned one, its schema.
CLASS_SOURCES: dict[str, tuple[Operator, Schema | None]] = {
    f"Onnx{name}{f'_{schema.since_version}' if schema else ''}": (operator, schema)
    for name, operator in sorted(BY_NAME.items())
    for schema in (None, *operator.schemas)
}

_COMMON_KEYWORDS = (
    keyword("op_version", "int | Mapping[str, int]"),
    keyword("output_names", "str | list[str]"),
    keyword("domain", "str"),
    keyword("global_context", "Mapping[str, Any]"),
    keyword("clear_subgraph_inputs", "bool", False),
)
_classes: dict[str, type[OnnxOperator]] = {}


def operator_class(name: str) -> type[OnnxOperator]:
    return _classes.get(name) or _classes.setdefault(name, _new_class(name))


def _new_class(name: str) -> type[OnnxOperator]:
    operator, schema = CLASS_SOURCES[name]
    attributes = attribute_keywords([schema] if schema else operator.since(OLDEST_ADVERTISED_OPSET))
    inputs = Parameter("inputs", Parameter.VAR_POSITIONAL)
    members = {
        "__doc__": documentation(schema or operator.newest),
        "__module__": __package__,
        "__signature__": Signature([inputs, *attributes.values(), *_COMMON_KEYWORDS]),
        "_operator": operator,
        "_highest_version": schema and schema.since_version,
    }
    return type(name, (OnnxOperator,), members)
