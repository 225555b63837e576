"""Checking that a model treats each row of a batch as it treats that row alone.

Comparing the outputs would not be enough. A model may subtract the batch's mean from a feature that
its trees seldom test, and agree on all the rows that are tried. So every value in the graph is
compared, and one that depends on the rows must have an axis along which it grows with them.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, helper

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Samples
from ortboost._onnx import graphs
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Runner
from ortboost._verify.comparison import as_arrays, compare

INSPECTED_ROWS = 13
"""The rows on which every value is compared. A large network gets fewer, to fit in memory."""

_LEAST_ROWS = 3
_INSPECTED_BYTES = 200_000_000

# A product of matrices is summed in another order for a batch, which changes its rounding.
_SHARE_OF_PEAK = 1e-5


def values_from(graph: GraphProto, inputs: Collection[str]) -> list[str]:
    """Return these inputs and the values that depend on what they hold, not just on their shape."""
    found = dict.fromkeys(inputs)
    count = 0
    while count < len(found):  # ONNX Runtime also opens graphs whose nodes are out of order.
        count = len(found)
        for node in graph.node:
            reads_found = any(name in found for name in graphs.names_read(node))
            if reads_found and not graphs.is_standard(node, "Shape", "Size"):
                found |= dict.fromkeys(filter(None, node.output))
    return list(found)


def find_row_axes(one_row: ModelProto, batched: ModelProto, samples: Samples) -> dict[str, int]:
    """Return the axis of each output that counts rows. Raise if the rows are not independent.

    Args:
        batched: `one_row`, changed to take any number of rows.
    """
    outputs = [output.name for output in batched.graph.output]
    dependent = values_from(batched.graph, [i.name for i in samples.inputs if i.by_row])
    producers = graphs.producers(batched.graph.node)
    inner = [name for name in dependent if name in producers]
    axes = {}
    for names, most_rows in ((inner, INSPECTED_ROWS), (outputs, samples.rows)):
        singles = _row_by_row(_with_outputs(one_row, names), samples, most_rows)
        together = Runner(_with_outputs(batched, names), "the model with a free batch size")
        batch = together.outputs(samples.batch(0, len(singles)))
        for name in names:
            parts = zip(*(as_arrays(single[name]) for single in singles), strict=False)
            for array, row_by_row in zip(as_arrays(batch[name]), parts, strict=False):
                # A tokenizer pads each text to the longest of its batch.
                if array.dtype == object and names is inner:
                    continue
                if (axis := _row_axis(array, row_by_row)) is not None:
                    axes[name] = axis
                elif name in dependent or compare({"": row_by_row[0]}, {"": array}).rows:
                    node = producers[name]
                    raise OrtboostError(
                        f"{node.op_type} {graphs.describe(node)!r} gives other results for a batch "
                        "than for each of its rows alone"
                    )
    return {name: axes[name] for name in outputs if name in axes}


def _row_by_row(model: ModelProto, samples: Samples, most_rows: int) -> list[dict[str, Any]]:
    runner = Runner(model, "the model")
    first = runner.outputs(samples.batch(0, 1))
    size = sum(array.nbytes for value in first.values() for array in as_arrays(value))
    rows = min(most_rows, max(_INSPECTED_BYTES // max(size, 1), _LEAST_ROWS))
    return [first, *(runner.outputs(samples.batch(row, 1)) for row in range(1, rows))]


def _with_outputs(model: ModelProto, names: Sequence[str]) -> ModelProto:
    copy, present = load_model(model), {output.name for output in model.graph.output}
    copy.graph.output.extend(
        helper.make_empty_tensor_value_info(name) for name in names if name not in present
    )
    return copy


def _row_axis(batch: NDArray[Any], singles: Sequence[NDArray[Any]]) -> int | None:
    """Return the axis along which the rows' own results, joined, are the batch's."""
    shape = singles[0].shape
    if batch.ndim != len(shape) or any(single.shape != shape for single in singles):
        return None
    grown = [axis for axis, size in enumerate(shape) if batch.shape[axis] != size]
    if len(grown) != 1:
        return None
    joined = np.concatenate(singles, grown[0])
    return None if compare({"": joined}, {"": batch}, share=_SHARE_OF_PEAK).rows else grown[0]
