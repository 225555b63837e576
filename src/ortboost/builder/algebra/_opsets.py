"""Choosing one opset per domain, for operators that each asked for their own."""

from collections.abc import Mapping, Sequence

from onnx import NodeProto

from ortboost.builder._catalog import BY_DOMAIN, OPTIONAL, Schema, domain_name
from ortboost.builder._subgraphs import nested_nodes
from ortboost.builder.algebra._node import Node, Opset

# The one change of meaning that a comparison of schemas does not show: a new attribute whose
# default is not the old behaviour.
_NEW_DEFAULTS = {"RoiAlign": "coordinate_transformation_mode"}


def choose_opsets(operators: Sequence[Node], target_opset: Opset) -> dict[str, int]:
    """Return the largest version asked of each domain, provided that every node survives it."""
    ceilings = target_opset if isinstance(target_opset, Mapping) else {"": target_opset}
    leaders: dict[str, Node] = {}  # For each domain, the first node that asks the most.
    for operator in operators:
        if operator.op_version > leaders.setdefault(operator.domain, operator).op_version:
            leaders[operator.domain] = operator
    for domain, leader in leaders.items():
        if leader.op_version > (ceilings.get(domain) or leader.op_version):
            raise leader._origin.error(
                f"{leader._schema.name} is at opset {leader.op_version} of {domain_name(domain)}, "
                f"above the target opset {ceilings[domain]}; pass a lower op_version"
            )

    opsets = {domain: leader.op_version for domain, leader in sorted(leaders.items())}
    for operator in operators:
        _require_valid(operator, leaders[operator.domain])
        if operator._attributes:
            for node in nested_nodes(operator._attributes):
                _import_nested(node, opsets, ceilings.get(node.domain))
    return opsets


def _require_valid(operator: Node, leader: Node) -> None:
    chosen = operator._schema
    if chosen.raw.deprecated:
        raise operator._origin.error(
            f"{chosen.name} is deprecated from opset {chosen.since_version} of "
            f"{domain_name(chosen.domain)}; pass a lower op_version"
        )
    if operator.op_version == leader.op_version:
        return
    in_force = operator._operator_in_domain.at(leader.op_version)
    if in_force is not chosen and (change := _breaking_change(operator, chosen, in_force)):
        filename, line = leader._origin
        raise operator._origin.error(
            f"{chosen.name} at opset {operator.op_version} cannot share a model with "
            f"{leader._schema.name} at opset {leader.op_version} ({filename}:{line}): "
            f"in version {in_force.since_version}, {change}. Give both the same op_version"
        )


def _breaking_change(operator: Node, old: Schema, new: Schema) -> str | None:
    """Describe what would make the node invalid, or give it another meaning, under `new`."""
    if new.raw.deprecated:
        return "it is deprecated"
    given = {attribute.name for attribute in operator._attributes}
    for name, attribute in old.attributes.items():
        if name not in new.attributes:
            if name in given or old.defaults[name]:
                return f"it has no attribute {name!r}"
        elif attribute.type != new.attributes[name].type:
            return f"the attribute {name!r} has another type"
        elif old.defaults[name] not in (None, new.defaults[name]):
            return f"the attribute {name!r} has another meaning"
    for name in new.attributes.keys() - old.attributes.keys():
        is_implied = name == "num_outputs" and len(operator.inputs) == 1
        if new.attributes[name].required or is_implied or _NEW_DEFAULTS.get(new.name) == name:
            return f"it needs the attribute {name!r}"
    count = len(operator.inputs)
    if not new.min_input <= count <= new.max_input:
        return "it has another number of inputs"
    for position, name in enumerate(old.input_names[:count]):
        has_moved = name in new.input_names and new.input_names.index(name) != position
        was_dropped = name not in new.input_names and old.inputs[position].option == OPTIONAL
        if has_moved or was_dropped:
            return f"input {position} is no longer {name!r}"
    return None


def _import_nested(node: NodeProto, opsets: dict[str, int], ceiling: int | None) -> None:
    """Import a domain that only a subgraph uses, at the newest version that has the operator."""
    operator = BY_DOMAIN.get((node.domain, node.op_type))
    if node.domain not in opsets:
        schemas = operator.schemas if operator else []
        usable = [schema.since_version for schema in schemas if not schema.raw.deprecated]
        opsets[node.domain] = ceiling or max(usable, default=1)
