"""Reading the forests of a model that is only drawn, and so may be broken or lack its data."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import onnx

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._onnx.external_data import DataFolder, is_external
from ortboost._onnx.graphs import graphs_in
from ortboost._passes.trees.nodes import is_forest_node, is_tree_node, read_tree_node, stored_forest


def forest_of(
    node: onnx.NodeProto, constants: Mapping[str, onnx.TensorProto]
) -> _native.Model | None:
    """A tree operator's forest. None for any other node, and for one that cannot be read."""
    with suppress(OrtboostError):
        if is_tree_node(node):
            return read_tree_node(node).model
        if is_forest_node(node):
            tensors = (constants[name] for name in node.input if name in constants)
            if not any(map(is_external, tensors)):
                return stored_forest(node, constants)
    return None


def load_external_forests(model: onnx.ModelProto, path: Path) -> None:
    """Of the external data, which may be huge or absent, read only the forests."""
    for graph in graphs_in(model.graph):
        forests = {name for node in filter(is_forest_node, graph.node) for name in node.input}
        for tensor in graph.initializer:
            if tensor.name in forests and is_external(tensor):
                with suppress(OrtboostError):
                    DataFolder.beside(path).load([tensor])
