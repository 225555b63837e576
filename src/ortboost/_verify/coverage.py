"""How much of a model's trees the rows of a check reach."""

from contextlib import suppress

import numpy as np
from onnx import ModelProto, NodeProto, helper

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Samples
from ortboost._onnx import graphs
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Runner
from ortboost._passes.trees import nodes

_CELLS_PER_RUN = 2_000_000


def share_of_leaves_reached(model: ModelProto, samples: Samples) -> float | None:
    """Return the share of leaves that some row ends in, or None if no trees can be counted.

    It counts the trees of our nodes in the main graph. Each node is made to give every tree's leaf,
    so that the rows come through the model's real preprocessing.
    """
    probe = load_model(model)
    graph, editor = probe.graph, graphs.Editor(probe)
    constants = graphs.constants(graph)
    reached, trees = {}, 0
    for node in [node for node in graph.node if nodes.is_forest_node(node)]:
        with suppress(OrtboostError):  # A leaf that several trees share has no number of its own.
            numbering, leaves = _native.coverage_model(nodes.stored_forest(node, constants))
            graph.node.append(finder := _leaf_finder(editor, node, numbering))
            reached[finder.output[0]] = np.zeros(leaves, bool)
            trees += numbering.trees
    if not reached or not samples.rows:
        return None

    predictions = [output.name for output in graph.output]
    graph.ClearField("output")
    graph.output.extend(map(helper.make_empty_tensor_value_info, reached))
    graphs.remove_unused(graph, predictions)
    runner = Runner(probe, "the model that finds the leaves")
    for _, feeds in samples.covering(max(_CELLS_PER_RUN // trees, 1)):
        for name, numbers in runner.outputs(feeds).items():
            reached[name][numbers.astype(np.intp)] = True
    return float(np.concatenate(list(reached.values())).mean())


def _leaf_finder(editor: graphs.Editor, node: NodeProto, numbering: _native.Model) -> NodeProto:
    """Return a node that runs `numbering` on the inputs of one of ours."""
    output = editor.fresh(f"{node.output[-1]}.leaves")
    encoded = np.frombuffer(numbering.encode(), np.uint8)
    stored = editor.constant(editor.model.graph, f"{output}.forest", encoded)
    inputs = [stored if name == nodes.stored_input(node) else name for name in node.input]
    op_type = "TableRegressorDouble" if nodes.is_table_node(node) else "ForestRegressorDouble"
    finder = helper.make_node(op_type, inputs, [output], domain=node.domain)
    finder.attribute.extend(a for a in node.attribute if a.name == "bare_matrix")
    return finder
