"""ScatterND into a tensor of zeros, with or without a masked index."""

from collections.abc import Iterator

from onnx_ir import Node

from ortboost._operators.spec import FLOATS
from ortboost._passes.decisions import Decision
from ortboost._passes.fusion.found import Fusion, declined
from ortboost._passes.fusion.view import Input, View, attribute, other_input


def find(view: View) -> Iterator[Fusion | Decision]:
    for node in view.nodes_of("ScatterND"):
        if shape := _shape_of_zeros(view, node.inputs[0]):
            yield _match(view, node, shape)


def _match(view: View, scatter: Node, shape: Input) -> Fusion | Decision:
    zeros, indices, updates = scatter.inputs
    index_length = (view.shape(indices) or (None,))[-1]
    reduction = attribute(scatter, "reduction", "none")
    if view.type(zeros) not in FLOATS:
        return declined(scatter, "ScatterNDOfShape", "not float32, float16 or bfloat16")
    if not isinstance(index_length, int):
        return declined(scatter, "ScatterNDOfShape", "the length of an index is not proven")
    adds_rows_to_a_matrix = (reduction, index_length, view.shape(shape)) == ("add", 1, (2,))
    if adds_rows_to_a_matrix and (masked := _masked(view, scatter, shape)):
        return masked
    inputs, detail = [shape, indices, updates], "ScatterND into zeros"
    return Fusion([scatter], "ScatterNDOfShape", inputs, detail, {"reduction": reduction})


def _shape_of_zeros(view: View, value: Input) -> Input:
    """If a value is a tensor filled with zeros, return the input that gives its shape."""
    if fill := view.producer(value, "ConstantOfShape"):
        filler = attribute(fill, "value")
        return fill.inputs[0] if filler is None or not filler.numpy().any() else None
    expansion = view.producer(value, "Expand")
    return expansion.inputs[1] if expansion and _is_zero(view, expansion.inputs[0], 1) else None


def _is_zero(view: View, value: Input, highest_rank: int) -> bool:
    """Whether a value is one zero, whose rank cannot raise that of a broadcast."""
    rank = view.rank(value)
    return view.number(value) == 0 and rank is not None and rank <= highest_rank


def _masked(view: View, scatter: Node, shape: Input) -> Fusion | None:
    """Match the gradient of an embedding with a padding index, whose updates are ignored.

    With `mask = Equal(indices, padding)`, the updates are `Where(mask, 0, updates)`. The indices
    may likewise be `Where(mask, 0, indices)`.
    """
    choice = view.producer(scatter.inputs[2], "Where")
    if not choice or not (test := view.producer(choice.inputs[0], "Equal")):
        return None
    mask, zero, updates = choice.inputs
    indices = scatter.inputs[1]
    redirection = view.producer(indices, "Where")
    if redirection and redirection.inputs[0] is mask and _is_zero(view, redirection.inputs[1], 2):
        indices = redirection.inputs[2]
    if indices not in test.inputs or not _is_zero(view, zero, 2):
        return None
    padding = other_input(test, indices)
    numbers = view.integers(padding) or []
    if len(numbers) != 1 or view.rank(padding) not in (0, 1, 2):
        return None
    if not _has_one_row_per_index(view, indices, updates):
        return None
    return Fusion(
        [scatter],
        "MaskedScatterNDOfShape",
        [shape, indices, updates],
        "Equal, Where and ScatterND into zeros",
        {"reduction": "add", "maskedValue": numbers[0]},
    )


def _has_one_row_per_index(view: View, indices: Input, updates: Input) -> bool:
    """Where may broadcast a single row of updates to every index, and our operator does not."""
    of_indices, of_updates = view.shape(indices) or (), view.shape(updates) or ()
    if len(of_indices) < 2 or None in of_indices:
        return False
    return of_indices == (*of_updates[:-1], 1)
