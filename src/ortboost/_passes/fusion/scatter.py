"""ScatterND into a tensor of zeros, with or without a masked index."""

from collections.abc import Iterator

from onnx import numpy_helper

from ortboost._operators.spec import FLOATS
from ortboost._passes.decisions import Decision
from ortboost._passes.fusion.found import Fusion, declined, replacing
from ortboost._passes.fusion.view import Node, View


def find(view: View) -> Iterator[Fusion | Decision]:
    for node in view.nodes:
        if node.op != "ScatterND" or view.is_constant(node.output):
            continue
        data, indices, updates = node.inputs
        if not (shape := _shape_of_zeros(view, data)):
            continue
        depth = (view.shape(indices) or (None,))[-1]
        reduction = node.attribute("reduction", b"none").decode()
        if view.type(data) not in FLOATS:
            yield declined(node, "ScatterNDOfShape", "not float32, float16 or bfloat16")
        elif not isinstance(depth, int):
            yield declined(node, "ScatterNDOfShape", "the length of an index is not proven")
        elif (
            (reduction, depth) == ("add", 1)
            and view.shape(shape) == (2,)
            and (masked := _masked(view, node, shape))
        ):
            yield masked
        else:
            inputs = [shape, indices, updates]
            yield replacing(
                node, "ScatterNDOfShape", inputs, "ScatterND into zeros", reduction=reduction
            )


def _shape_of_zeros(view: View, name: str) -> str | None:
    if fill := view.producer(name, "ConstantOfShape"):
        value = fill.attribute("value")
        return None if value and numpy_helper.to_array(value).any() else fill.inputs[0]
    expansion = view.producer(name, "Expand")
    return expansion.inputs[1] if expansion and _is_zero(view, expansion.inputs[0], 1) else None


def _is_zero(view: View, name: str, highest_rank: int) -> bool:
    """Whether a value is one zero, whose rank cannot raise that of a broadcast."""
    rank = view.rank(name)
    return view.number(name) == 0 and rank is not None and rank <= highest_rank


def _masked(view: View, scatter: Node, shape: str) -> Fusion | None:
    """The updates of one index are set to zero. That index itself may be set to zero too."""
    choice = view.producer(scatter.inputs[2], "Where")
    if not choice or not (test := view.producer(choice.inputs[0], "Equal")):
        return None
    mask, zero, updates = choice.inputs
    indices = scatter.inputs[1]
    redirection = view.producer(indices, "Where")
    if redirection and redirection.inputs[0] == mask and _is_zero(view, redirection.inputs[1], 2):
        indices = redirection.inputs[2]
    if indices not in test.inputs or not _is_zero(view, zero, 2):
        return None
    masked = test.other(indices)
    # Where may broadcast the updates to one for each index, and our operator does not.
    batch, rows = (view.shape(name) or () for name in (indices, updates))
    if len(batch) < 2 or None in batch or batch[:-1] != rows[:-1] or batch[-1] != 1:
        return None
    match view.integers(masked):
        case [value] if view.rank(masked) in (0, 1, 2):
            inputs, detail = [shape, indices, updates], "Equal, Where and ScatterND into zeros"
            return replacing(
                scatter,
                "MaskedScatterNDOfShape",
                inputs,
                detail,
                reduction="add",
                maskedValue=value,
            )
    return None
