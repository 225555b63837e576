"""The rotation of rotary embeddings: the halves of the last axis swapped, and one negated."""

from collections.abc import Iterator

from ortboost._operators.spec import FLOATS
from ortboost._passes.decisions import Decision
from ortboost._passes.fusion.found import Fusion, declined, replacing
from ortboost._passes.fusion.view import Node, View


def find(view: View) -> Iterator[Fusion | Decision]:
    for concat in view.nodes:
        if concat.op != "Concat" or len(concat.inputs) != 2 or view.is_constant(concat.output):
            continue
        front, back = concat.inputs
        if negation := view.producer(front, "Neg"):
            side, first, second = "right", back, negation.inputs[0]
        elif negation := view.producer(back, "Neg"):
            side, first, second = "left", negation.inputs[0], front
        else:
            continue
        low, high = (view.producer(half, "Split", "Slice") for half in (first, second))
        if not low or not high or low.op != high.op or low.inputs[0] != high.inputs[0]:
            continue
        x = low.inputs[0]
        if low.op == "Split":
            is_halved = list(low.proto.output) == [first, second] and _splits_in_half(view, low)
        else:
            is_halved = _slices_in_half(view, low, high)
        if not (is_halved and _is_last_axis(view, x, concat.attribute("axis"))):
            yield declined(concat, "Rotary", "not proven to swap the halves of the last axis")
        elif view.type(x) not in FLOATS:
            yield declined(concat, "Rotary", "not proven to be float32, float16 or bfloat16")
        else:
            yield replacing(concat, "Rotary", [x], f"{low.op}, Neg and Concat", side=side)


def _is_last_axis(view: View, x: str, axis: int) -> bool:
    return axis == -1 or axis + 1 == view.rank(x)


def _even_width(view: View, x: str) -> int | None:
    width = (view.shape(x) or (None,))[-1]
    return width if isinstance(width, int) and width % 2 == 0 else None


def _splits_in_half(view: View, split: Node) -> bool:
    if not _is_last_axis(view, split.inputs[0], split.attribute("axis", 0)):
        return False
    if any(split.inputs[1:]) or split.attribute("split"):
        sizes = split.attribute("split") or view.integers(split.inputs[1])
        return sizes is not None and len(set(sizes)) == 1
    # Until opset 18, Split refuses an odd width, as Rotary does.
    return view.opset < 18 or _even_width(view, split.inputs[0]) is not None


def _slices_in_half(view: View, low: Node, high: Node) -> bool:
    if not (width := _even_width(view, low.inputs[0])):
        return False
    taken = _columns(view, low, width), _columns(view, high, width)
    return taken == (range(width // 2), range(width // 2, width))


def _columns(view: View, node: Node, width: int) -> range | None:
    """What a Slice takes of the last axis, if it cuts no other."""
    x, *names = [*node.inputs, "", ""][:5]
    defaults = (None, None, [0], [1])
    bounds = [view.integers(n) if n else d for n, d in zip(names, defaults, strict=False)]
    match bounds:
        case [[start], [end], [axis], [1]] if _is_last_axis(view, x, axis):
            return range(width)[start:end]
    return None
