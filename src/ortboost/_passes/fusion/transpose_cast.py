"""A matrix that is transposed and cast between float32 and float16, in either order."""

from collections.abc import Iterator

from onnx import TensorProto

from ortboost._passes.decisions import Decision
from ortboost._passes.fusion.found import Fusion, declined, replacing
from ortboost._passes.fusion.view import View

_OPERATORS = {
    (TensorProto.FLOAT, TensorProto.FLOAT16): "Transpose2DCastFP16",
    (TensorProto.FLOAT16, TensorProto.FLOAT): "Transpose2DCastFP32",
}
_PARTNERS = {"Transpose": "Cast", "Cast": "Transpose"}


def find(view: View) -> Iterator[Fusion | Decision]:
    taken = set()
    for first in view.nodes:
        if first.op not in _PARTNERS or first in taken or view.is_constant(first.output):
            continue
        if not (second := view.only_reader(first.output, _PARTNERS[first.op])):
            continue
        x = first.inputs[0]
        order = (first if first.op == "Transpose" else second).attribute("perm")
        op_type = _OPERATORS.get((view.type(x), view.type(second.output)))  # type: ignore[arg-type]
        if not op_type or not (order == [1, 0] if order else view.rank(x) == 2):
            continue
        if any(reader.op in ("MatMul", "Gemm") for reader in view.readers(second.output)):
            yield declined(second, op_type, "ONNX Runtime folds the transposition into the product")
        else:
            taken.add(second)
            yield replacing(second, op_type, [x], f"{first.op} and {second.op}")
