"""The signatures and documentation that `help()` and editors show, made from the schemas."""

from collections.abc import Iterable
from inspect import Parameter, cleandoc
from typing import Any

from onnx.defs import OpSchema

from ortboost.builder._catalog import OPTIONAL, VARIADIC, Schema, default_of, domain_name, kind_name

# What only older schemas have still works, but would clutter every signature.
OLDEST_ADVERTISED_OPSET = 7

_ANNOTATIONS = {
    "int": "int | DTypeLike",
    "float": "float",
    "string": "str",
    "ints": "ArrayLike",
    "floats": "ArrayLike",
    "strings": "ArrayLike",
    "tensor": "ArrayLike | TensorProto",
    "sparse_tensor": "SparseTensorProto",
    "graph": "GraphProto",
    "type_proto": "TypeProto",
}


class _Source(str):
    """An annotation that prints as it is written."""

    def __repr__(self) -> str:
        return str(self)


def keyword(name: str, annotation: str, default: Any = None) -> Parameter:
    source = _Source(annotation + " | None" * (default is None))
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=source)


def attribute_keywords(schemas: Iterable[Schema]) -> dict[str, Parameter]:
    """Return a parameter for each attribute of any of `schemas`, in alphabetical order."""
    attributes = {name: item for schema in schemas for name, item in schema.attributes.items()}
    return {
        name: keyword(name, _annotation(attribute), default_of(attribute))
        for name, attribute in sorted(attributes.items())
    }


def _annotation(attribute: OpSchema.Attribute) -> str:
    annotation = _ANNOTATIONS.get(kind_name(attribute), "Any")
    names_a_type = attribute.name in ("to", "dtype") or attribute.name.endswith("type")
    return annotation if names_a_type else annotation.removesuffix(" | DTypeLike")


def documentation(schema: Schema) -> str:
    deprecated = ", deprecated" * schema.raw.deprecated
    sections = {
        "Inputs": [_parameter_entry(formal) for formal in schema.inputs],
        "Outputs": [_parameter_entry(formal) for formal in schema.raw.outputs],
        "Attributes": [_attribute_entry(attribute) for attribute in schema.attributes.values()],
        "Types": [
            f"{constraint.type_param_str}: {', '.join(constraint.allowed_type_strs)}"
            for constraint in schema.raw.type_constraints
        ],
    }
    paragraphs = [
        f"{schema.name} ({domain_name(schema.domain)}, version {schema.since_version}{deprecated})",
        cleandoc(schema.raw.doc or ""),
        *(
            "\n".join([f"{title}:", *(f"    {' '.join(entry.split())}" for entry in entries)])
            for title, entries in sections.items()
            if entries
        ),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _parameter_entry(formal: OpSchema.FormalParameter) -> str:
    option = {OPTIONAL: ", optional", VARIADIC: ", variadic"}.get(formal.option, "")
    return f"{formal.name} ({formal.type_str}{option}): {formal.description}".removesuffix(": ")


def _attribute_entry(attribute: OpSchema.Attribute) -> str:
    required = ", required" * attribute.required
    return f"{attribute.name} ({kind_name(attribute)}{required}): {attribute.description}"
