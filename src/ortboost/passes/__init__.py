"""The rewrites, one module per family, and their inverses. All edit a model in place."""

from dataclasses import dataclass

from onnx import ModelProto

from ortboost.ortops._library import DOMAIN
from ortboost.passes import graphs
from ortboost.passes.decisions import Decision
from ortboost.passes.tree_merge import merge_trees
from ortboost.passes.tree_restore import restore_trees
from ortboost.passes.trees import replace_trees
from ortboost.passes.zipmap import drop_zipmaps


@dataclass(frozen=True)
class Options:
    corrections: bool = True
    drop_zipmap: bool = False


def apply(model: ModelProto, options: Options) -> list[Decision]:
    """Run every rewrite that `options` allow, and return what was done with each node."""
    decisions: list[Decision] = [*replace_trees(model, corrections=options.corrections)]
    decisions += merge_trees(model)
    if options.drop_zipmap:
        decisions += drop_zipmaps(model)
    return decisions


def revert(model: ModelProto) -> None:
    """Write our operators as standard ONNX."""
    restore_trees(model)
    if all(node.domain != DOMAIN for node in graphs.nodes_in(model.graph.node)):
        for entry in [entry for entry in model.opset_import if entry.domain == DOMAIN]:
            model.opset_import.remove(entry)
