"""Asking the installed ONNX Runtime whether it misreads a two-class classifier.

Releases differ, so it is given the node's first trees, which load in a moment and have its form.
"""

from collections.abc import Iterable

import numpy as np
import onnxruntime
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortboost import _native, _passes
from ortboost._errors import OrtboostError
from ortboost._inputs.random_rows import draw_samples
from ortboost._onnx import graphs
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Runner
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees.replace import TreeDecision
from ortboost._verify.comparison import compare

_MIN_TREES = 2  # One for each class, where trees take turns.
_NODES = 3000
_ROWS = 1000


def misread_warning(decisions: Iterable[Decision]) -> str | None:
    """Name a corrected node for which ONNX Runtime answers otherwise, if there is one."""
    by_form = {
        (_native.OnnxForm(decision.forest).score_form, *_form(decision.original)): decision
        for decision in decisions
        if isinstance(decision, TreeDecision)
        and decision.outcome == Outcome.CORRECTED
        and not decision.stock_cannot_run
    }
    if not (misread := next(filter(_is_misread, by_form.values()), None)):
        return None
    return (
        f"ONNX Runtime {onnxruntime.__version__} misreads the two-class classifier "
        f"{misread.node!r}. ortboost gives the answers that it was trained to give, "
        "which differ; corrections=False keeps ONNX Runtime's"
    )


def _form(node: NodeProto) -> list[bytes]:
    return [a.SerializeToString() for a in node.attribute if not _tree_ids_name(a)]


def _tree_ids_name(attribute: AttributeProto) -> str:
    """Return the list that gives the tree of each of this one's entries, if it has such entries."""
    kind = attribute.name.partition("_")[0]
    return f"{kind}_treeids" if kind in ("nodes", "class") else ""


def _is_misread(decision: TreeDecision) -> bool:
    stock = _first_trees(decision.original, decision.forest.needs_float64_input)
    ours = load_model(stock)
    _passes.apply(ours, _passes.Options())
    feeds = draw_samples(ours, rows=_ROWS).arrays
    try:
        right, given = (Runner(model, "the first trees").outputs(feeds) for model in (ours, stock))
    except OrtboostError:
        return False  # What ONNX Runtime refuses, it gives no other answers for.
    return compare(right, given).rows > 0


def _first_trees(node: NodeProto, double: bool) -> ModelProto:
    tree_ids = {a.name: np.asarray(a.ints) for a in node.attribute if a.name.endswith("_treeids")}
    ids, starts = np.unique(tree_ids["nodes_treeids"], return_index=True)
    chosen = ids[np.argsort(starts)[: max(_MIN_TREES, np.count_nonzero(starts < _NODES))]]
    kept = {name: np.flatnonzero(np.isin(trees, chosen)) for name, trees in tree_ids.items()}

    part = helper.make_node(node.op_type, ["x"], ["label", "scores"], domain=node.domain)
    for attribute in node.attribute:
        if not _tree_ids_name(attribute):
            part.attribute.append(attribute)
        elif attribute.type == AttributeProto.TENSOR:
            tensor = numpy_helper.to_array(attribute.t)[kept[_tree_ids_name(attribute)]]
            part.attribute.append(
                helper.make_attribute(attribute.name, numpy_helper.from_array(tensor))
            )
        elif values := attribute.ints or attribute.floats or attribute.strings:
            indices = kept[_tree_ids_name(attribute)].tolist()
            entries = [values[i] for i in indices if i < len(values)]
            part.attribute.append(
                helper.make_attribute(attribute.name, entries, attr_type=attribute.type)
            )

    x = helper.make_tensor_value_info(
        "x", TensorProto.DOUBLE if double else TensorProto.FLOAT, None
    )
    outputs = [helper.make_empty_tensor_value_info(name) for name in part.output]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(graphs.ML_DOMAIN, 3)]
    graph = helper.make_graph([part], "first trees", [x], outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)
