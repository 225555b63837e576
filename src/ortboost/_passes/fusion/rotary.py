"""The rotation of rotary embeddings: the halves of the last axis swapped, and one negated.

It is `Concat(-x[..., half:], x[..., :half])`, or the same with the other half negated.
"""

from collections.abc import Iterator

from onnx_ir import Node

from ortboost._operators.spec import FLOATS
from ortboost._passes.decisions import Decision
from ortboost._passes.fusion.found import Fusion, declined
from ortboost._passes.fusion.view import Input, View, attribute, optional_input


def find(view: View) -> Iterator[Fusion | Decision]:
    for concat in view.nodes_of("Concat"):
        if len(concat.inputs) == 2 and (found := _match(view, concat)):
            yield found


def _match(view: View, concat: Node) -> Fusion | Decision | None:
    front, back = concat.inputs
    if negation := view.producer(front, "Neg"):
        negated_side, halves = "right", (back, negation.inputs[0])
    elif negation := view.producer(back, "Neg"):
        negated_side, halves = "left", (negation.inputs[0], front)
    else:
        return None
    left, right = (view.producer(half, "Split", "Slice") for half in halves)
    if not left or not right or left.op_type != right.op_type:
        return None
    if (x := left.inputs[0]) is not right.inputs[0]:
        return None

    if left.op_type == "Split":
        is_halved = tuple(left.outputs) == halves and _splits_in_half(view, left)
    else:
        is_halved = _slices_in_half(view, left, right)
    if not (is_halved and _is_last_axis(view, x, attribute(concat, "axis"))):
        return declined(concat, "Rotary", "not proven to swap the halves of the last axis")
    if view.type(x) not in FLOATS:
        return declined(concat, "Rotary", "not proven to be float32, float16 or bfloat16")
    detail = f"{left.op_type}, Neg and Concat"
    return Fusion([concat], "Rotary", [x], detail, {"side": negated_side})


def _is_last_axis(view: View, x: Input, axis: int) -> bool:
    return axis == -1 or axis + 1 == view.rank(x)


def _even_width(view: View, x: Input) -> int | None:
    width = (view.shape(x) or (None,))[-1]
    return width if isinstance(width, int) and width % 2 == 0 else None


def _splits_in_half(view: View, split: Node) -> bool:
    x, given_sizes = split.inputs[0], optional_input(split, 1)
    if not _is_last_axis(view, x, attribute(split, "axis", 0)):
        return False
    if given_sizes or attribute(split, "split"):
        sizes = attribute(split, "split") or view.integers(given_sizes)
        return sizes is not None and len(set(sizes)) == 1
    # Until opset 18, Split refuses an odd width, as Rotary does.
    return view.opset < 18 or _even_width(view, x) is not None


def _slices_in_half(view: View, left: Node, right: Node) -> bool:
    if not (width := _even_width(view, left.inputs[0])):
        return False
    taken = _columns(view, left, width), _columns(view, right, width)
    return taken == (range(width // 2), range(width // 2, width))


def _columns(view: View, node: Node, width: int) -> range | None:
    """Return what a Slice takes of the last axis, if it cuts no other."""
    x, starts, ends, axes, steps = (optional_input(node, position) for position in range(5))
    match (
        view.integers(starts),
        view.integers(ends),
        view.integers(axes) if axes else [0],
        view.integers(steps) if steps else [1],
    ):
        case [start], [end], [axis], [1] if _is_last_axis(view, x, axis):
            return range(width)[start:end]
    return None
