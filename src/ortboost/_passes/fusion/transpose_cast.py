"""A matrix that is transposed and cast between float32 and float16, in either order."""

from collections.abc import Iterator

from onnx import TensorProto

from ortboost._passes.decisions import Decision
from ortboost._passes.fusion.found import Fusion, declined
from ortboost._passes.fusion.view import View, attribute, output

_OPERATORS: dict[tuple[int, int], str] = {
    (TensorProto.FLOAT, TensorProto.FLOAT16): "Transpose2DCastFP16",
    (TensorProto.FLOAT16, TensorProto.FLOAT): "Transpose2DCastFP32",
}
_PARTNERS = {"Transpose": "Cast", "Cast": "Transpose"}


def find(view: View) -> Iterator[Fusion | Decision]:
    taken = set()
    for first in view.nodes_of(*_PARTNERS):
        second = view.only_reader(output(first), _PARTNERS[first.op_type])
        if first in taken or not second:
            continue
        x = first.inputs[0]
        order = attribute(first if first.op_type == "Transpose" else second, "perm")
        transposes_a_matrix = order == [1, 0] if order else view.rank(x) == 2
        op_type = _OPERATORS.get((view.type(x), view.type(output(second))))
        if not op_type or not transposes_a_matrix:
            continue
        if any(view.op(reader) in ("MatMul", "Gemm") for reader in view.readers(output(second))):
            yield declined(second, op_type, "ONNX Runtime folds the transposition into the product")
        else:
            taken.add(second)
            yield Fusion([second], op_type, [x], f"{first.op_type} and {second.op_type}")
