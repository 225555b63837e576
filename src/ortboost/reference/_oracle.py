"""Stored forests that hold more than ONNX's tree operators can, on the library's own plain walk."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ortboost._operators.library import DOMAIN
from ortboost.reference._forest import Array


def run_on_oracle(
    family: str,
    score_type: type[np.floating[Any]],
    stored: Array,
    *inputs: Array,
    **attributes: Any,
) -> tuple[Array, ...]:
    """Run one node of the family "Forest" or "Table"."""
    # The rest of the evaluator needs no compiled code.
    from ortboost import _native

    is_classifier = _native.Model.decode(stored).label_columns > 0
    kind = "Classifier" if is_classifier else "Regressor"
    suffix = "Double" if score_type is np.float64 else ""
    outputs = ["labels", "scores"] if is_classifier else ["scores"]
    bare_matrix = attributes.get("bare_matrix")
    op_type = f"{family}{kind}{suffix}"
    return run_node(op_type, outputs, stored, *inputs, oracle=1, bare_matrix=bare_matrix)


def run_node(
    op_type: str, outputs: list[str], stored: Array, *inputs: Array, **attributes: Any
) -> tuple[Array, ...]:
    """Run one node that takes a stored forest, on ONNX Runtime."""
    from ortboost._onnx.runtime import Runner

    feeds = {f"x{i}": x.astype(object) if x.dtype.kind == "U" else x for i, x in enumerate(inputs)}
    names = ["stored", *feeds] if op_type.startswith("Table") else [*feeds, "stored"]
    node = helper.make_node(op_type, names, outputs, domain=DOMAIN, **attributes)
    graph = helper.make_graph(
        [node],
        "forest",
        [helper.make_tensor_value_info(name, _type_of(x), None) for name, x in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
        [numpy_helper.from_array(stored, "stored")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid(DOMAIN, 1)])
    return tuple(Runner(model, "the forest").outputs(feeds).values())


def _type_of(x: Array) -> int:
    return TensorProto.STRING if x.dtype == object else helper.np_dtype_to_tensor_dtype(x.dtype)
