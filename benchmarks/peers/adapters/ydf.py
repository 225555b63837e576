from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import ydf
from ydf import tree

from benchmarks.peers.adapters import LAYOUTS, Model, Variant, score_scale


def build(model: Model, product: Path) -> None:
    ydf.verbose(0)
    forest = ydf.from_sklearn(model.estimator()) if model.library == "sklearn" else _boosted(model)
    forest.save(str(product))


def variants(model: Model, threads: int) -> Iterator[Variant]:
    ydf.verbose(0)
    forest = ydf.load_model(str(model.products / "converted"))
    for layout, order in LAYOUTS.items():
        yield Variant(
            layout,
            lambda x: forest.predict({"features": x}, num_threads=threads),
            order=order,
            scores=score_scale(model),
        )


def _boosted(model: Model) -> ydf.GradientBoostedTreesModel:
    """YDF imports only from scikit-learn, so plant the export's trees in a model of its own."""
    import onnx

    (node,) = (n for n in onnx.load(model.onnx).graph.node if n.op_type.startswith("TreeEnsemble"))
    fields = {
        field.name.replace("class_", "target_"): onnx.helper.get_attribute_value(field)
        for field in node.attribute
    }
    if b"BRANCH_EQ" in fields["nodes_modes"]:
        raise NotImplementedError("it imports no such model, and our copy omits category sets")

    rows, classes = model.rows(), len(fields.get("classlabels_int64s", ()))
    task = ydf.Task.CLASSIFICATION if classes else ydf.Task.REGRESSION
    learner = ydf.GradientBoostedTreesLearner("y", task=task, num_trees=1, validation_ratio=0.0)
    forest = learner.train({"features": rows, "y": np.arange(len(rows)) % (classes or 2)})
    while forest.num_trees():
        forest.remove_tree(0)
    forest.set_initial_predictions(fields.get("base_values", [0.0]))
    for root in _roots(fields, forest, rows):
        forest.add_tree(tree.Tree(root))
    return forest


def _roots(fields: dict[str, Any], forest: Any, rows: np.ndarray) -> list[tree.AbstractNode]:
    def keys(kind: str) -> Iterator[tuple[int, int]]:
        return zip(fields[f"{kind}_treeids"], fields[f"{kind}_nodeids"], strict=True)

    positions = {key: position for position, key in enumerate(keys("nodes"))}
    leaves = dict(zip(keys("target"), fields["target_weights"], strict=True))
    columns, specs = forest.input_features_col_idxs(), forest.data_spec().columns
    has_gaps = np.isnan(rows).any(axis=0)

    def convert(tree_id: int, node_id: int) -> tree.AbstractNode:
        if (tree_id, node_id) in leaves:
            return tree.Leaf(tree.RegressionValue(1, leaves[tree_id, node_id]))
        mode, feature, value, nan_is_true, true_id, false_id = (
            fields[f"nodes_{name}"][positions[tree_id, node_id]]
            for name in (
                *("modes", "featureids", "values", "missing_value_tracks_true"),
                *("truenodeids", "falsenodeids"),
            )
        )
        # YDF's one test is x >= threshold.
        threshold = value if mode == b"BRANCH_LT" else np.nextafter(np.float32(value), np.inf)
        true_is_high = mode == b"BRANCH_GT"
        # Its fastest engines need NaN to go the way of the mean: grant that where there is none.
        nan_is_high = specs[columns[feature]].numerical.mean >= threshold
        if has_gaps[feature]:
            nan_is_high = bool(nan_is_true) == true_is_high
        condition = tree.NumericalHigherThanCondition(
            bool(nan_is_high), 0.0, columns[feature], float(threshold)
        )
        high, low = (true_id, false_id) if true_is_high else (false_id, true_id)
        return tree.NonLeaf(None, condition, convert(tree_id, high), convert(tree_id, low))

    return [convert(tree_id, 0) for tree_id in sorted(set(fields["nodes_treeids"]))]
