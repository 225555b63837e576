"""Calling a CUDA operator on PyTorch's tensors and stream, without ONNX Runtime."""

from dataclasses import dataclass, field
from typing import Any

import torch
from onnx import TensorProto

from ortboost import _native
from ortboost._operators.catalog import find_spec

ONNX_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.int64: TensorProto.INT64,
}


@dataclass
class _Call:
    """Answers the questions of `Call` in cpp/python/cuda.cc."""

    inputs: tuple[torch.Tensor, ...]
    attributes: dict[str, Any]
    outputs: list[Any]
    dtype: torch.dtype
    poison: bool
    lent: list[torch.Tensor] = field(default_factory=list)

    def attribute(self, name: str) -> Any:
        return self.attributes.get(name)

    def input_count(self) -> int:
        return len(self.inputs)

    def output_count(self) -> int:
        return len(self.outputs)

    def input_type(self, index: int) -> int:
        return ONNX_TYPES[self.inputs[index].dtype]

    def input_shape(self, index: int) -> list[int]:
        return list(self.inputs[index].shape)

    def input_address(self, index: int) -> int:
        assert self.inputs[index].is_contiguous()
        return self.inputs[index].data_ptr()

    def allocate_output(self, index: int, shape: list[int]) -> int:
        output = self.outputs[index] = torch.empty(shape, dtype=self.dtype, device="cuda")
        if self.poison:
            output.fill_(torch.nan)
        return output.data_ptr()

    def scratch(self, size: int) -> int:
        self.lent.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        return self.lent[-1].data_ptr()

    def stream(self) -> int:
        return torch.cuda.current_stream().cuda_stream


def run(
    name: str, dtype: torch.dtype, *inputs: torch.Tensor, poison: bool = False, **attributes: Any
) -> list[torch.Tensor]:
    """Return the outputs, of type `dtype`. Inputs that are read on the host must be there."""
    count = len(find_spec("ai.ortboost", name).outputs)
    call = _Call(inputs, attributes, [None] * count, dtype, poison)
    _native.run_cuda_operator(name, ONNX_TYPES[dtype], call)
    return call.outputs
