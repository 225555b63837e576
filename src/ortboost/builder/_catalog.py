"""Every operator of the installed onnx and of ortboost, with the schema of each version."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from onnx import AttributeProto, defs, helper
from onnx.defs import OpSchema

from ortboost._operators.catalog import SPECS
from ortboost._operators.library import DOMAIN
from ortboost.builder._faults import InvalidNodeError, suggestion
from ortboost.builder._own_schemas import schema_of

OPTIONAL = OpSchema.FormalParameterOption.Optional
VARIADIC = OpSchema.FormalParameterOption.Variadic


class Schema:
    """One version of an operator. ONNX's own object builds its members anew on every access."""

    def __init__(self, raw: OpSchema) -> None:
        self.raw = raw
        self.name = raw.name
        self.domain = raw.domain
        self.since_version = raw.since_version
        self.min_input, self.max_input = raw.min_input, raw.max_input
        self.min_output, self.max_output = raw.min_output, raw.max_output

    def __reduce__(self) -> tuple[object, ...]:
        # ONNX's object can be neither copied nor pickled, and users do both to their graphs.
        return BY_DOMAIN[self.domain, self.name].at, (self.since_version,)

    @cached_property
    def inputs(self) -> Sequence[OpSchema.FormalParameter]:
        return self.raw.inputs

    @cached_property
    def input_names(self) -> list[str]:
        return [formal.name for formal in self.inputs]

    @cached_property
    def output_names(self) -> list[str]:
        return [formal.name for formal in self.raw.outputs]

    @cached_property
    def has_variadic_outputs(self) -> bool:
        return self.raw.outputs[-1].option == VARIADIC

    @cached_property
    def attributes(self) -> dict[str, OpSchema.Attribute]:
        return dict(sorted(self.raw.attributes.items()))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The default of each attribute, or None."""
        return {name: default_of(attribute) for name, attribute in self.attributes.items()}

    def formal_input(self, position: int) -> OpSchema.FormalParameter:
        return self.inputs[min(position, len(self.inputs) - 1)]


class Operator:
    """An operator's schemas, oldest first."""

    def __init__(self, schemas: Iterable[Schema]) -> None:
        self.schemas = sorted(schemas, key=lambda schema: schema.since_version)
        self.newest = self.schemas[-1]
        self.name = self.newest.name
        self.domain = self.newest.domain

    def __reduce__(self) -> tuple[object, ...]:
        return find, (self.domain, self.name)

    def at(self, opset: int) -> Schema:
        """Return the schema in force at `opset`."""
        for schema in reversed(self.schemas):
            if schema.since_version <= opset:
                return schema
        raise InvalidNodeError(
            f"{self.name} needs opset {self.schemas[0].since_version} of "
            f"{domain_name(self.domain)}, but the opset is {opset}"
        )

    def since(self, opset: int) -> list[Schema]:
        """Return the schemas in force at `opset` or later."""
        older = sum(schema.since_version <= opset for schema in self.schemas)
        return self.schemas[max(older - 1, 0) :]

    @cached_property
    def attributes(self) -> dict[str, OpSchema.Attribute]:
        """The attributes of all versions, each as it was last defined."""
        return {name: item for schema in self.schemas for name, item in schema.attributes.items()}

    def unknown_attribute(self, name: str, schema: Schema, others: Iterable[str] = ()) -> TypeError:
        """Explain why `schema` lacks `name`. `others` are the caller's further keywords."""
        versions = [str(item.since_version) for item in self.schemas if name in item.attributes]
        message = f"{self.name} (version {schema.since_version}) has no attribute {name!r}"
        if name in schema.input_names:
            return TypeError(f"{message}: it is input {schema.input_names.index(name)}")
        if versions:
            return TypeError(f"{message}; the versions that have it are {', '.join(versions)}")
        return TypeError(message + suggestion(name, [*schema.attributes, *others]))


def kind_of(attribute: OpSchema.Attribute) -> AttributeProto.AttributeType:
    return attribute.type.value  # type: ignore[attr-defined, no-any-return]


def kind_name(attribute: OpSchema.Attribute) -> str:
    return str(AttributeProto.AttributeType.Name(kind_of(attribute))).lower()


def default_of(attribute: OpSchema.Attribute) -> Any:
    if not attribute.default_value.type:
        return None
    return _readable(helper.get_attribute_value(attribute.default_value))


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}")  # 0.01 rather than its float32 neighbour
    return value.decode() if isinstance(value, bytes) else value


def domain_name(domain: str) -> str:
    return domain or "ai.onnx"


def find(domain: str, name: str) -> Operator | None:
    """Return the operator, or None for a domain that we know nothing of."""
    operator = BY_DOMAIN.get((domain, name))
    if operator is None and domain in _COMPLETE_DOMAINS:
        message = f"the domain {domain_name(domain)} has no operator {name!r}"
        if name in BY_NAME:
            raise InvalidNodeError(f"{message}; it is in {domain_name(BY_NAME[name].domain)}")
        raise InvalidNodeError(message + suggestion(name, BY_NAME))
    return operator


def _raw_schemas() -> Iterator[OpSchema]:
    yield from defs.get_all_schemas_with_history()
    for spec in SPECS:
        yield from (schema_of(spec, domain) for domain in spec.domains)


def _operators() -> dict[tuple[str, str], Operator]:
    versions = defaultdict(list)
    for raw in _raw_schemas():
        versions[raw.domain, raw.name].append(Schema(raw))
    return {key: Operator(schemas) for key, schemas in sorted(versions.items())}


BY_DOMAIN = _operators()
# The other domains that our operators answer to may hold more than we know.
_COMPLETE_DOMAINS = {*defs.C.schema_version_map(), DOMAIN}
# Where two domains use one name, the first in sorted order has it, and that is ONNX's.
BY_NAME = {
    name: operator
    for (domain, name), operator in reversed(BY_DOMAIN.items())
    if domain in _COMPLETE_DOMAINS
}
