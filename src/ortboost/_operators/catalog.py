"""The list of operators, and their expansion into standard ONNX."""

from collections.abc import Callable

from onnx import NodeProto, TensorProto, helper

from ortboost._errors import OrtboostError
from ortboost._operators import elementwise, layout, scatter, sparse, trees
from ortboost._operators.graph import Graph
from ortboost._operators.spec import Call, OperatorSpec, type_name

SPECS: tuple[OperatorSpec, ...] = (
    *elementwise.SPECS,
    *layout.SPECS,
    *scatter.SPECS,
    *sparse.SPECS,
    *trees.SPECS,
)
_BY_NAME = {(domain, spec.name): spec for spec in SPECS for domain in spec.domains}


def find_spec(domain: str, op_type: str) -> OperatorSpec | None:
    return _BY_NAME.get((domain, op_type))


def decompose(
    node: NodeProto,
    element_type: int = TensorProto.FLOAT,
    *,
    opset: int,
    make_unique: Callable[[str], str] = str,
) -> list[NodeProto]:
    """Return standard nodes that read the inputs of `node` and write its outputs.

    Args:
        node: A node of one of `SPECS`. New names start with that of its first output and a slash.
        element_type: The type T at this node. Operators without a T ignore it.
        opset: The model's version of the default domain.
        make_unique: Turns a new name into one that no value of the model has.

    Raises:
        OrtboostError: The node is invalid, or has no equivalent in that opset.
    """
    spec = find_spec(node.domain, node.op_type)
    if spec is None or spec.decomposition is None:
        raise OrtboostError(f"{node.domain}.{node.op_type} has no equivalent in standard ONNX")
    if spec.types and element_type not in spec.types:
        raise OrtboostError(f"{spec.name} does not take {type_name(element_type)}")
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    graph = Graph(node.output[0], opset, make_unique)
    inputs = [name for name in node.input if name]
    for index, parameter in enumerate(spec.inputs[: len(inputs)]):
        if parameter.type == "T":
            inputs[index] = graph.widen(inputs[index], element_type)
    results = spec.decomposition(Call(graph, inputs, spec.resolve_attributes(given), element_type))
    if spec.types:
        results = [graph.narrow(result, element_type) for result in results]
    if len(results) != len(node.output):
        raise OrtboostError(f"{spec.name} has {len(results)} outputs, not {len(node.output)}")
    graph.rename(results, list(node.output))
    return graph.nodes
