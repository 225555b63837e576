"""Writing the standard ONNX nodes that one of our operators stands for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ortboost._errors import OrtboostError


class Graph:
    """A growing list of nodes for one opset. Values are names, all starting with `prefix`.

    Args:
        make_unique: Turns a name into one that no value of the model has.
    """

    def __init__(self, prefix: str, opset: int, make_unique: Callable[[str], str] = str) -> None:
        self.opset = opset
        self.nodes: list[NodeProto] = []
        self._prefix, self._make_unique = prefix, make_unique

    def add_many(self, op_type: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Append a node with `count` outputs, and return their names."""
        stem = f"{self._prefix}/{op_type}_{len(self.nodes)}"
        outputs = [self._make_unique(f"{stem}:{index}") for index in range(count)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return outputs

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Append a node with one output, and return its name."""
        return self.add_many(op_type, 1, *inputs, **attributes)[0]

    def constant(self, value: object, dtype: type[np.generic] = np.float32) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def widen(self, value: str, element_type: int) -> str:
        """Cast a 16-bit float to float32, in which every operator computes."""
        narrow = element_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
        return self.add("Cast", value, to=TensorProto.FLOAT) if narrow else value

    def narrow(self, value: str, element_type: int) -> str:
        """The inverse of `widen`."""
        narrow = element_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
        return self.add("Cast", value, to=element_type) if narrow else value

    def require_opset(self, version: int, feature: str) -> None:
        if self.opset < version:
            raise OrtboostError(f"{feature} needs opset {version}, but the model has {self.opset}")

    def rename(self, values: list[str], names: list[str]) -> None:
        """Give the results their final names."""
        made = {output for node in self.nodes for output in node.output}
        final: dict[str, str] = {}
        for value, name in zip(values, names, strict=True):
            # An input, or a value that is already another result, cannot take a second name.
            needs_copy = value not in made or value in final
            final[self.add("Identity", value) if needs_copy else value] = name
        for node in self.nodes:
            node.input[:] = [final.get(name, name) for name in node.input]
            node.output[:] = [final.get(name, name) for name in node.output]
