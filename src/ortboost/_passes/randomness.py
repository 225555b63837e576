"""Fixing a model's random numbers for a while, so that two sessions can be compared."""

from onnx import ModelProto, NodeProto, helper

from ortboost._onnx import graphs
from ortboost._onnx.functions import inline_functions_with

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
# The doc string by which `remove_seeds` tells our seeds from the model's own.
_MARK = "fixed by ortboost for a check"


def _unseeded_nodes(model: ModelProto) -> list[NodeProto]:
    return [
        node
        for node in graphs.nodes_in(model.graph.node)
        if graphs.is_standard(node, *RANDOM_OPERATORS)
        and all(attribute.name != "seed" for attribute in node.attribute)
        and (node.op_type != "Dropout" or any(node.input[2:]))  # Its input `training_mode`.
    ]


def add_seeds(model: ModelProto) -> list[str]:
    """Make every session draw the same numbers. Return the names of the nodes that did not."""
    inline_functions_with(model, lambda node: node.op_type in RANDOM_OPERATORS)
    nodes = _unseeded_nodes(model)
    for number, node in enumerate(nodes, 1):
        value = number if node.op_type == "Dropout" else float(number)
        node.attribute.append(helper.make_attribute("seed", value, _MARK))
    return [graphs.describe(node) for node in nodes]


def remove_seeds(model: ModelProto) -> None:
    """Undo `add_seeds`, also after other passes have run."""
    for node in graphs.nodes_in(model.graph.node):
        for attribute in [a for a in node.attribute if a.doc_string == _MARK]:
            node.attribute.remove(attribute)
