"""The operators that draw random numbers."""

from onnx import ModelProto, NodeProto, helper

from ortboost.passes import graphs

RANDOM_OPERATORS = frozenset(
    (
        "Bernoulli",
        "Dropout",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    )
)


def unseeded_nodes(model: ModelProto) -> list[NodeProto]:
    """Return the nodes that draw other numbers each time the model is opened."""
    nodes = graphs.nodes_in(n for body in (model.graph, *model.functions) for n in body.node)
    return [
        node
        for node in nodes
        if graphs.is_standard(node, *RANDOM_OPERATORS)
        and all(attribute.name != "seed" for attribute in node.attribute)
        and (node.op_type != "Dropout" or any(node.input[2:]))  # Its input `training_mode`.
    ]


def seed(model: ModelProto) -> None:
    """Make every session of the model, fused or not, draw the same numbers."""
    nodes = sorted(unseeded_nodes(model), key=lambda node: node.output[0])
    for number, node in enumerate(nodes, 1):
        value = number if node.op_type == "Dropout" else float(number)
        node.attribute.append(helper.make_attribute("seed", value))
