"""Small tree models, written by hand.

A tree is a leaf, which is a weight or a dict of weights by target, or else a tuple
(feature, mode, threshold, true child, false child) with an optional sixth item, the missing flag.
"""

from collections import defaultdict

from onnx import TensorProto, helper

STUMP = (0, "LEQ", 0.5, 1.0, 2.0)


def tree_attributes(trees, prefix="target"):
    lists = defaultdict(list)
    for tree, root in enumerate(trees):
        queue = [root]
        for node_id, node in enumerate(queue):
            fields = {"featureids": 0, "modes": "LEAF", "values": 0.0}
            fields |= {"truenodeids": 0, "falsenodeids": 0, "missing_value_tracks_true": 0}
            if isinstance(node, tuple):
                feature, mode, threshold, if_true, if_false, *missing = node
                values = feature, f"BRANCH_{mode}", float(threshold), len(queue), len(queue) + 1
                fields = dict(zip(fields, (*values, sum(missing)), strict=True))
                queue += [if_true, if_false]
            else:
                for target, weight in (node if isinstance(node, dict) else {0: node}).items():
                    vote = {"treeids": tree, "nodeids": node_id, "ids": target}
                    for name, value in (vote | {"weights": float(weight)}).items():
                        lists[f"{prefix}_{name}"].append(value)
            for name, value in (fields | {"treeids": tree, "nodeids": node_id}).items():
                lists[f"nodes_{name}"].append(value)
    return dict(lists)


def regressor_node(trees=(STUMP,), source="x", output="y", **attributes):
    attributes = tree_attributes(trees) | {"n_targets": 1} | attributes
    return helper.make_node(
        "TreeEnsembleRegressor", [source], [output], "trees", domain="ai.onnx.ml", **attributes
    )


def classifier_node(trees, labels, **attributes):
    kind = "strings" if isinstance(labels[0], str) else "int64s"
    attributes = tree_attributes(trees, "class") | {f"classlabels_{kind}": labels} | attributes
    return helper.make_node(
        "TreeEnsembleClassifier", ["x"], ["label", "y"], "trees", domain="ai.onnx.ml", **attributes
    )


def model_of(*nodes, shape=(None, None), x_type=TensorProto.FLOAT, inputs=(), ml_opset=3, **graph):
    """Make a model with the input x and the last node's outputs."""
    x = helper.make_tensor_value_info("x", x_type, shape)
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", ml_opset)]
    body = helper.make_graph(nodes, "model", [x, *inputs], outputs, **graph)
    return helper.make_model(body, opset_imports=opsets, ir_version=9)


def dictionary_model(keys=("age", "city=Oslo", "income")):
    """A DictVectorizer, and a split at 1,000 on its last key."""
    kind = "string" if isinstance(keys[0], str) else "int64"
    vectorizer = helper.make_node(
        "DictVectorizer", ["x"], ["matrix"], domain="ai.onnx.ml", **{f"{kind}_vocabulary": keys}
    )
    model = model_of(vectorizer, regressor_node([(len(keys) - 1, "LEQ", 1000, 1.0, 2.0)], "matrix"))
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [1])
    key_type = getattr(TensorProto, kind.upper())
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(key_type, values))
    return model
