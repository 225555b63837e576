"""Letting a model whose batch size is fixed at 1 take any number of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from onnx import ModelProto, ValueInfoProto, numpy_helper

from ortboost._errors import OrtboostError
from ortboost._inputs.random_rows import draw_samples
from ortboost._inputs.samples import Input, Samples, model_inputs
from ortboost._onnx import graphs
from ortboost._onnx.model_files import load_model
from ortboost._verify.independence import INSPECTED_ROWS, find_row_axes, values_from

_ROWS = "batch_rows"  # The name of the freed dimension.


def inputs_of_one_row(inputs: Sequence[Input]) -> list[str]:
    """Return the inputs whose first axis is 1, unless another input takes any number of rows."""
    tensors = [i for i in inputs if i.shape != ()]
    if any(i.keys or not i.fixed_rows for i in tensors):
        return []
    return [i.name for i in tensors if i.fixed_rows == 1]


def inputs_to_free(model: ModelProto) -> list[str]:
    """Return none if the batch size is free already, and raise if it is fixed at another than 1."""
    inputs = model_inputs(model)
    names = inputs_of_one_row(inputs)
    if not names and all(i.fixed_rows or i.shape == () for i in inputs):
        raise OrtboostError("cannot free the batch size: no input is a tensor of exactly one row")
    return names


def with_free_batch(model: ModelProto, samples: Samples | None = None) -> ModelProto:
    """Return a copy that takes any number of rows, or the model itself if it does so already.

    It raises unless the copy gives each row of a batch what the model gives that row alone.

    Args:
        samples: The rows for that check. Some are drawn if there are too few.
    """
    if not (names := inputs_to_free(model)):
        return model
    obstacles = []
    for candidate in _candidates(model, names):
        try:
            axes = find_row_axes(model, candidate, _enough_rows(candidate, names, samples))
        except OrtboostError as obstacle:
            obstacles.append(obstacle)
        else:
            _declare_outputs(candidate, model.graph.output, axes)
            return candidate
    raise OrtboostError(f"cannot free the batch size: {obstacles[0]}") from obstacles[0]


def _candidates(model: ModelProto, names: Sequence[str]) -> Iterator[ModelProto]:
    """Yield the ways to free a model, all of which mean the same for one row.

    A Reshape to [1, 4] can only mean rows of 4 values. One to [1, -1] is a row for some exporters,
    and for skl2onnx a list of all the rows' labels. So that is left as it is at first.
    """
    freed = load_model(model)
    for graph in graphs.graphs_in(freed.graph):
        for value in (*graph.value_info, *graph.output):
            _forget_ones(value)
    for value in freed.graph.input:
        if value.name in names:
            value.type.tensor_type.shape.dim[0].dim_param = _ROWS
    _free_reshapes(freed, names, has_free_axis=False)
    yield freed
    if _free_reshapes(freed, names, has_free_axis=True):
        yield freed


def _forget_ones(value: ValueInfoProto) -> None:
    """Any declared size of 1 may be the batch's."""
    for size in value.type.tensor_type.shape.dim:
        if size.dim_value == 1:
            size.ClearField("dim_value")


def _free_reshapes(model: ModelProto, inputs: Sequence[str], has_free_axis: bool) -> bool:
    """Edit the Reshapes to [1, ...] that have a -1, or those with none. Return if there are any."""
    graph, editor = model.graph, graphs.Editor(model)
    constants, dependent = graphs.constants(graph), set(values_from(graph, inputs))
    replaced = []
    for node in graph.node:
        if not (graphs.is_standard(node, "Reshape") and len(node.input) == 2):
            continue
        if node.input[0] in dependent and node.input[1] in constants:
            shape = numpy_helper.to_array(constants[node.input[1]]).ravel().tolist()
            if shape[:1] == [1] and (-1 in shape) == has_free_axis:
                shape[0] = 0 if has_free_axis else -1  # 0 keeps the input's size.
                replaced.append(node.input[1])
                node.input[1] = editor.constant(graph, node.input[1], np.array(shape, np.int64))
    graphs.remove_unused(graph, replaced)
    return bool(replaced)


def _enough_rows(freed: ModelProto, names: Sequence[str], given: Samples | None) -> Samples:
    if not given or given.rows < INSPECTED_ROWS:
        given = draw_samples(freed, sizes={_ROWS: INSPECTED_ROWS}, typical=True)
    return replace(given, inputs=[replace(i, by_row=i.name in names) for i in given.inputs])


def _declare_outputs(
    freed: ModelProto, originals: Sequence[ValueInfoProto], axes: dict[str, int]
) -> None:
    for output, original in zip(freed.graph.output, originals, strict=True):
        output.CopyFrom(original)
        for axis, size in enumerate(output.type.tensor_type.shape.dim):
            if axis == axes.get(output.name):
                is_one_per_row = size.dim_value == 1
                size.Clear()
                if is_one_per_row:
                    size.dim_param = _ROWS
