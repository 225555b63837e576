"""Turning a model's outputs into columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, numpy_helper

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._onnx.converted import explaining_outputs
from ortboost._passes.trees import nodes as tree_nodes
from ortboost._passes.zipmap import zipmap_keys

Classes = list[int | str]


def output_classes(model: ModelProto) -> dict[str, Classes]:
    """Return the classes that an output's columns stand for, if it has as many columns."""
    graph = model.graph
    found = [classes for output in graph.output if (classes := _choices(graph, output.name))]
    names = {output.name for output in graph.output} - set(explaining_outputs(model))
    shared = dict.fromkeys(names, found[0]) if len(found) == 1 else {}
    return shared | zipmap_keys(model)


def has_targets_first(declared: Sequence[Any], fixed_rows: int | None) -> bool:
    """Whether an output is `[targets, rows, classes]`, as a multi-output classifier's is."""
    is_fixed = [isinstance(size, int) for size in declared]
    return len(declared) == 3 and is_fixed[:2] == [True, False] and declared[0] != fixed_rows


def by_row(name: str, value: Any, rows: int, targets_first: bool = False) -> NDArray[Any]:
    """Return an output as a matrix, or with one matrix per target as `[rows, targets, classes]`."""
    if isinstance(value, list) and value and all(isinstance(item, np.ndarray) for item in value):
        return np.hstack([_flat(by_row(name, item, rows)) for item in value])
    if not isinstance(value, np.ndarray):
        raise OrtboostError(f"the output {name!r} is not a tensor, so it cannot become columns")
    if targets_first:
        value = value.swapaxes(0, 1)
    if value.shape[:1] != (rows,):
        raise OrtboostError(
            f"the output {name!r} has the shape {list(value.shape)} for {rows:,} rows, "
            "so it is not one result per row"
        )
    return _flat(value) if value.ndim < 3 else value


def to_columns(name: str, values: NDArray[Any], classes: Classes) -> Iterator[tuple[str, pa.Array]]:
    """Yield the named columns of what `by_row` gave."""
    shape = values.shape[1:]
    suffixes = ["".join(f"_{i}" for i in index) for index in np.ndindex(shape)]
    if len(suffixes) == 1:
        suffixes = [""]
    elif shape == (len(set(classes)),):
        suffixes = [f"_{label}" for label in classes]
    if values.dtype.kind not in "biuO" and values.itemsize < 4:
        values = values.astype(np.float32)
    for suffix, column in zip(suffixes, _flat(values).T, strict=True):
        yield name + suffix, _to_arrow(column)


def _to_arrow(column: NDArray[Any]) -> pa.Array:
    if column.dtype.kind not in "iuf":
        return pa.array(column, pa.string() if column.dtype == object else None)
    # `pa.array` would import pandas, which takes as long as scoring half a million rows.
    data = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, data])


def _flat(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _choices(graph: GraphProto, name: str) -> Classes:
    """Return the classes from which a value is picked, or none if it is not a label."""
    producers = graphs.producers(graph.node)
    node = producers.pop(name, None)
    while node and graphs.is_standard(node, "Identity", "Cast", "Reshape", "Unsqueeze"):
        node = producers.pop(name := node.input[0], None)
    if node is None or name != node.output[0]:
        return []
    if tree_nodes.is_forest_node(node):
        return list(tree_nodes.stored_forest(node, graphs.constants(graph)).labels)
    if graphs.is_standard(node, "ArrayFeatureExtractor", "Gather"):
        table = graphs.constants(graph).get(node.input[0])
        return numpy_helper.to_array(table).tolist() if table and len(table.dims) == 1 else []
    return (
        graphs.attribute(node, "classlabels_int64s")
        or graphs.attribute(node, "classlabels_ints")
        or [label.decode() for label in tree_nodes.string_labels(node)]
    )
