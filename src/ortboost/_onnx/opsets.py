"""What changes about standard nodes when their model moves on from an old opset."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, NodeProto, TensorProto, helper

from ortboost._errors import OrtboostError

# ONNX Runtime vouches for no earlier opset, and the nodes that passes add are written for this one.
FIRST_SUPPORTED = 7
# The opset to which an older model is moved.
RAISED = 9

# Later versions do without these. Both only allowed what is now always allowed.
_OBSOLETE_ATTRIBUTES = ("consumed_inputs", "broadcast")
# Before the opset given, these could be written just as today, and compute something else.
_CHANGED_MEANING = dict.fromkeys(("BatchNormalization", "Dropout", "PRelu", "Tile"), 7) | {
    "Resize": 11,
    "LabelEncoder": 2,
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), 13),
}
# In the opset given, these attributes became the next inputs.
_ATTRIBUTES_TO_INPUTS = {
    "Reshape": (5, ("shape",)),
    "Slice": (10, ("starts", "ends", "axes")),
    "Clip": (11, ("min", "max")),
    "Split": (13, ("split",)),
    **dict.fromkeys(("ReduceSum", "Squeeze", "Unsqueeze"), (13, ("axes",))),
}


def revision(node: NodeProto, opset: int) -> int | None:
    """Return the version in which the node's operator last changed, up to `opset`."""
    key = node.op_type, opset, "" if node.domain == "ai.onnx" else node.domain
    return onnx.defs.get_schema(*key).since_version if onnx.defs.has(*key) else None


def upgrade(
    nodes: Iterable[NodeProto],
    opset: int,
    target: int,
    add_constant: Callable[[str, NDArray[Any]], str],
) -> bool:
    """Rewrite the nodes of an old opset for `target`. Change none if any cannot be, and say so.

    Args:
        target: At most 14. The tables above know of no later change.
        add_constant: Stores an array under a name like the one given, and returns that name.
    """
    outdated = [node for node in nodes if revision(node, opset) != revision(node, target)]
    if any(opset < _CHANGED_MEANING.get(node.op_type, 0) <= target for node in outdated):
        return False

    def rewritten(name_of: Callable[[str, NDArray[Any]], str]) -> list[NodeProto]:
        return [_in_later_form(node, opset, target, name_of) for node in outdated]

    if not all(_is_valid(node, target) for node in rewritten(lambda stem, _: stem)):
        return False
    for node, later in zip(outdated, rewritten(add_constant), strict=True):
        node.CopyFrom(later)
    return True


def require_usable(node: NodeProto, opset: int) -> None:
    """Refuse a node that is written for `FIRST_SUPPORTED`, if `opset` would read it otherwise."""
    if opset >= FIRST_SUPPORTED or revision(node, opset) == revision(node, FIRST_SUPPORTED):
        return
    # Two inputs were broadcast by other rules.
    if len(node.input) > 1 or not _is_valid(node, opset):
        raise OrtboostError(
            f"ortboost must add a {node.op_type} node, for which the model's opset {opset} is too "
            f"old: convert the model to opset {FIRST_SUPPORTED} or later"
        )


def _in_later_form(
    node: NodeProto, opset: int, target: int, add_constant: Callable[[str, NDArray[Any]], str]
) -> NodeProto:
    """Return a copy with today's attributes: `Cast(to="FLOAT")` becomes `Cast(to=1)`, for one."""
    later = helper.make_node(
        node.op_type, node.input, node.output, node.name, node.doc_string, node.domain
    )
    attributes = {attribute.name: attribute for attribute in node.attribute}
    since, moved = _ATTRIBUTES_TO_INPUTS.get(node.op_type, (0, ()))
    for name in moved if opset < since <= target else ():
        if (found := attributes.pop(name, None)) is None:
            later.input.append("")
        else:
            value = (
                np.float32(found.f) if found.type == found.FLOAT else np.array(found.ints, np.int64)
            )
            later.input.append(add_constant(f"{node.input[0]}.{name}", np.asarray(value)))
    for attribute in attributes.values():
        if (attribute.name, attribute.type) == ("to", AttributeProto.STRING):
            name = attribute.s.decode(errors="replace").upper()
            attribute = helper.make_attribute(
                "to", dict(TensorProto.DataType.items()).get(name, name)
            )
        if attribute.name not in _OBSOLETE_ATTRIBUTES:
            later.attribute.append(attribute)
    if node.op_type == "Concat" and not later.attribute:
        later.attribute.append(helper.make_attribute("axis", 1))  # It used to be the default.
    return later


def _is_valid(node: NodeProto, opset: int) -> bool:
    """Whether a standard node has the inputs, outputs and attributes of that opset."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset, node.domain: opset}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        return False
    return True
