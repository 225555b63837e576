"""What defines an operator. The documentation, the tests and `restore` all read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from onnx import AttributeProto, NodeProto, TensorProto, helper

from ortboost._errors import OrtboostError
from ortboost._operators.graph import Graph
from ortboost._operators.library import DOMAIN

EXTENDED_CPU_DOMAIN = "onnx_extended.ortops.optim.cpu"
EXTENDED_CUDA_DOMAIN = "onnx_extended.ortops.optim.cuda"
FUSED_DOMAINS = (DOMAIN, "yaourt.ortops.fused_kernel.cuda", EXTENDED_CUDA_DOMAIN)
SPARSE_DOMAINS = (DOMAIN, "yaourt.ortops.sparse.cpu", EXTENDED_CPU_DOMAIN)

PROVIDERS = ("CPUExecutionProvider", "CUDAExecutionProvider")
FLOATS: tuple[int, ...] = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)


class Parameter(NamedTuple):
    """An input or output. Its type is an ONNX element type, the operator's "T", or "any"."""

    name: str
    type: int | Literal["T", "any"] = "T"
    description: str = ""
    presence: Literal["required", "optional", "variadic"] = "required"


class Attribute(NamedTuple):
    """`choices`, if any, are the strings allowed, in either case."""

    name: str
    type: int
    description: str
    default: int | str | None = None
    required: bool = False
    choices: tuple[str, ...] = ()


class Tolerance(NamedTuple):
    """How far a float32 result may lie from the decomposition's exact value.

    Zero means the decomposition's own bits, the sign of zero and NaN payloads aside. A 16-bit
    result is such a float32 result, rounded once.
    """

    relative: float = 0.0
    absolute: float = 0.0


@dataclass(frozen=True)
class Call:
    """One use of an operator, as its decomposition sees it.

    `inputs` leaves out optional ones that are absent, and those of type T are already widened to
    float32. `attributes` has the defaults filled in, and its choices in lower case.
    """

    graph: Graph
    inputs: list[str]
    attributes: dict[str, Any]
    element_type: int


@dataclass(frozen=True)
class OperatorSpec:
    """An operator. `decomposition` is None where standard ONNX has no equivalent."""

    name: str
    description: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    decomposition: Callable[[Call], list[str]] | None
    attributes: tuple[Attribute, ...] = ()
    types: tuple[int, ...] = FLOATS
    domains: tuple[str, ...] = FUSED_DOMAINS
    has_cuda_kernel: bool = True
    tolerance: Tolerance | None = Tolerance()  # noqa: RUF009

    @property
    def providers(self) -> tuple[str, ...]:
        """Where the installed library can run it. Unlike the rest, this needs it to be built."""
        from ortboost import _native

        on_gpu = self.has_cuda_kernel and _native.is_built_with_cuda()
        return PROVIDERS if on_gpu else PROVIDERS[:1]

    def typed_inputs(self, node: NodeProto) -> list[str]:
        """Return the names of a node's inputs that have the type T."""
        return [name for name, p in zip(node.input, self.inputs, strict=False) if p.type == "T"]

    def resolve_attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check a node's attribute values and fill in defaults. Unknown names are dropped."""
        resolved = {}
        for attribute in self.attributes:
            value = given.get(attribute.name, attribute.default)
            if value is None and attribute.required:
                raise OrtboostError(f"{self.name}: the attribute '{attribute.name}' is required")
            if isinstance(value, bytes):
                value = value.decode(errors="replace")
            if attribute.choices:
                if str(value).lower() not in attribute.choices:
                    raise OrtboostError(
                        f"{self.name}: '{attribute.name}' must be one of "
                        f"{', '.join(attribute.choices)}, not '{value}'"
                    )
                value = value.lower()
            resolved[attribute.name] = value
        return resolved


def flag(name: str, description: str) -> Attribute:
    """An integer attribute that only the value 1 turns on."""
    return Attribute(name, AttributeProto.INT, f"1: {description}", default=0)


def type_name(element_type: int) -> str:
    return helper.tensor_dtype_to_np_dtype(element_type).name
