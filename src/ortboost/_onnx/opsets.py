"""What changes about standard nodes when their model moves on from a very old opset."""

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
# Before opset 7 these could be written just as today, and compute something else.
_CHANGED_MEANING = ("BatchNormalization", "Dropout", "PRelu", "Tile")


def revision(node: NodeProto, opset: int) -> int | None:
    """Return the version in which the node's operator last changed, up to `opset`."""
    key = node.op_type, opset, "" if node.domain == "ai.onnx" else node.domain
    return onnx.defs.get_schema(*key).since_version if onnx.defs.has(*key) else None


def upgrade(
    nodes: Iterable[NodeProto], opset: int, add_constant: Callable[[str, NDArray[Any]], str]
) -> bool:
    """Rewrite the nodes of an old opset for `RAISED`. Change none if any cannot be, and say so.

    Args:
        add_constant: Stores an array under a name like the one given, and returns that name.
    """
    outdated = [node for node in nodes if revision(node, opset) != revision(node, RAISED)]
    reshapes = [node for node in outdated if node.op_type == "Reshape"]
    others = [node for node in outdated if node.op_type != "Reshape"]
    rewritten = [_in_later_form(node) for node in others]
    if any(node.op_type in _CHANGED_MEANING or not _is_valid(node, RAISED) for node in rewritten):
        return False
    for node, later in zip(others, rewritten, strict=True):
        node.CopyFrom(later)
    for node in reshapes:
        if len(node.input) == 1:  # The shape used to be an attribute.
            shape = [
                size for found in node.attribute if found.name == "shape" for size in found.ints
            ]
            node.input.append(add_constant(f"{node.input[0]}.shape", np.array(shape, np.int64)))
            node.ClearField("attribute")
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


def _in_later_form(node: NodeProto) -> NodeProto:
    """Return a copy with today's attributes: `Cast(to="FLOAT")` becomes `Cast(to=1)`, for one."""
    later = helper.make_node(node.op_type, node.input, node.output, node.name, node.doc_string)
    for attribute in node.attribute:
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
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        return False
    return True
