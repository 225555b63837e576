"""The rewrites, one module per family, and their inverses. All edit a model in place."""

from dataclasses import dataclass

from onnx import ModelProto

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._onnx.converted import explaining_outputs
from ortboost._passes.decisions import Decision
from ortboost._passes.trees.leaf_finders import drop_unread_scores
from ortboost._passes.trees.merge import merge_trees
from ortboost._passes.trees.nodes import is_forest_node
from ortboost._passes.trees.replace import replace_trees
from ortboost._passes.trees.restore import restore_trees
from ortboost._passes.zipmap import drop_zipmaps


@dataclass(frozen=True)
class Options:
    corrections: bool = True
    drop_zipmap: bool = False
    fuse_for: str | None = None
    """The execution provider to fuse operators for, or None to fuse none."""


def apply(model: ModelProto, options: Options) -> list[Decision]:
    """Run every rewrite that `options` allow, and return what was done with each node."""
    # First, since the type that a ZipMap declares decides that of the trees' scores.
    dropped = drop_zipmaps(model) if options.drop_zipmap else []
    decisions: list[Decision] = [*replace_trees(model, corrections=options.corrections)]
    decisions += merge_trees(model)
    drop_unread_scores(model)
    if _has_preprocessing(model):
        # Imported here, so that opening a bare forest does not pay for it.
        from ortboost._passes.encoded_columns import encoded_columns, keep_encoded_columns
        from ortboost._passes.pipelines import fold_pipelines

        encoded = encoded_columns(model)
        decisions += fold_pipelines(model)
        keep_encoded_columns(encoded, model)
    decisions += dropped
    if options.fuse_for:
        # Imported here, so that opening a tree model does not pay for it.
        from ortboost._passes.fusion import fuse

        decisions += fuse(model, options.fuse_for)
    return decisions


def _has_preprocessing(model: ModelProto) -> bool:
    computed = graphs.producers(model.graph.node)
    return any(
        node.input[0] in computed
        for node in model.graph.node
        if is_forest_node(node) and node.input
    )


def revert(model: ModelProto) -> None:
    """Write our operators as standard ONNX."""
    # Imported here, so that opening a tree model does not pay for the specs.
    from ortboost._operators.catalog import SPECS
    from ortboost._passes.unfuse import restore_fused

    if added := explaining_outputs(model):
        raise OrtboostError(
            f"standard ONNX cannot compute the output {added[0]!r}: restore a model that was "
            "converted without it"
        )
    restore_trees(model)
    restore_fused(model)
    unused = {domain for spec in SPECS for domain in spec.domains}
    unused -= {node.domain for node in graphs.all_nodes(model)}
    for entry in [entry for entry in model.opset_import if entry.domain in unused]:
        model.opset_import.remove(entry)
