"""Each CUDA operator beside the same computation in PyTorch, for tests and timings alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from benchmarks.gpu.calls import ONNX_TYPES, run
from ortboost._operators.expression import Expression, ExpressionBuilder

Function = Callable[..., Any]

_FORMULAS: dict[str, Function] = {
    "AddAdd": lambda a, b, c: a + b + c,
    "MulMul": lambda a, b, c: a * b * c,
    "AddAddAdd": lambda a, b, c, d: a + b + c + d,
    "MulMulMul": lambda a, b, c, d: a * b * c * d,
    "AddMul": lambda a, b, c: (a + b) * c,
    "MulAdd": lambda a, b, c: a * b + c,
    "SubMul": lambda a, b, c: (a - b) * c,
    "MulSub": lambda a, b, c: a * b - c,
    "AddSharedInput": lambda a, b, c: (a + b, a + c),
    "MulSharedInput": lambda a, b, c: (a * b, a * c),
    "MulSigmoid": lambda x: x * x.sigmoid(),
    "MulMulSigmoid": lambda x, y: x * y * y.sigmoid(),
    "NegXplus1": lambda x: 1 - x,
}


@dataclass
class Case:
    """`target` is the share of the floor's speed to reach."""

    name: str
    dtype: torch.dtype
    inputs: list[torch.Tensor]
    in_torch: Function
    target: float
    attributes: dict[str, Any] = field(default_factory=dict)
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.variant}".strip()

    def ours(self, poison: bool = False) -> list[torch.Tensor]:
        return run(self.name, self.dtype, *self.inputs, poison=poison, **self.attributes)

    def check(self) -> None:
        """Compare with float64."""
        exact = self.in_torch(*(x.double() if x.is_floating_point() else x for x in self.inputs))
        relative = max(2 * torch.finfo(self.dtype).eps, 1e-5)
        # Long sums in float32 stray further.
        absolute = 1e-3 if "Scatter" in self.name else 1e-5
        for found, expected in zip(
            self.ours(poison=True), exact if isinstance(exact, tuple) else [exact], strict=True
        ):
            torch.testing.assert_close(
                found.double(), expected, rtol=relative, atol=absolute, msg=lambda m: f"{self}: {m}"
            )


def _chain(dtype: torch.dtype) -> Expression:
    builder = ExpressionBuilder()
    a, b, c = (builder.input(ONNX_TYPES[dtype]) for _ in range(3))
    gate = builder.apply("Tanh", builder.apply("Add", builder.apply("Mul", a, b), c))
    scaled = builder.apply("Mul", builder.apply("Sub", gate, a), builder.constant(0.5))
    result = builder.apply("Relu", builder.apply("Add", scaled, b))
    return builder.build(result, output_type=ONNX_TYPES[dtype])


def dense_cases(dtype: torch.dtype, rows: int, columns: int, offset: int = 0) -> Iterator[Case]:
    """`columns` is even, and each input starts `offset` elements into its memory."""

    def random(*shape: int) -> torch.Tensor:
        count = torch.Size(shape).numel()
        return torch.randn(offset + count, dtype=dtype, device="cuda")[offset:].view(shape)

    a, b, c, _ = full = [random(rows, columns) for _ in range(4)]
    for name, formula in _FORMULAS.items():
        yield Case(name, dtype, full[: formula.__code__.co_argcount], formula, 0.9)
    yield Case("MulAdd", dtype, [a, b, random(columns)], _FORMULAS["MulAdd"], 0.9, variant="bias")
    yield Case(
        "ReplaceZero", dtype, [a.relu()], lambda x: x.masked_fill(x == 0, 2.0), 0.9, {"by": 2.0}
    )
    half = columns // 2
    yield Case(
        "Rotary",
        dtype,
        [a],
        lambda x: torch.cat([-x[:, half:], x[:, :half]], 1),
        0.9,
        {"side": "right"},
    )

    def triangles(_: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        i, j = torch.arange(rows, device="cuda")[:, None], torch.arange(columns, device="cuda")
        return torch.where(i < j, 3.0, torch.where(i == j, 2.0, 1.0)).to(values.dtype)

    constants = torch.tensor([1, 2, 3], dtype=dtype)
    yield Case("TriMatrix", dtype, [torch.tensor([rows, columns]), constants], triangles, 0.9)
    yield Case("MulSoftmax", dtype, [a], lambda x: x * x.softmax(-1), 0.85)
    depth = 128 if columns % 128 == 0 else 2
    yield Case(
        "AddMul",
        dtype,
        [x.view(1, rows, columns // depth, depth) for x in (a, b, c)],
        lambda a, b, c: ((a + b) * c).transpose(1, 2).contiguous(),
        0.85,
        {"transposeMiddle": 1},
        "transposeMiddle",
    )
    if dtype != torch.bfloat16:
        name, other = ("FP16", torch.float16) if dtype == torch.float32 else ("FP32", torch.float32)

        def transpose(x: torch.Tensor) -> torch.Tensor:
            return x.T.contiguous().to(x.dtype if x.dtype == torch.float64 else other)

        yield Case(f"Transpose2DCast{name}", other, [a], transpose, 0.85)
    chain = _chain(dtype)
    yield Case(
        chain.op_type,
        dtype,
        [a, b, c],
        lambda a, b, c: (((a * b + c).tanh() - a) * 0.5 + b).relu(),
        0.75,
        {"expression": chain.encode()},
        "of seven nodes",
    )


def scatter_cases(dtype: torch.dtype, rows: int, columns: int, count: int) -> Iterator[Case]:
    def scatter(_: torch.Tensor, indices: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
        return updates.new_zeros(rows, columns).index_add_(0, indices[:, 0], updates)

    def masked(shape: torch.Tensor, indices: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
        return scatter(shape, indices.clamp(min=0), updates * (indices != -1))

    shape = torch.tensor([rows, columns])
    updates = torch.randn(count, columns, dtype=dtype, device="cuda")
    for variant, distinct in ("uniform", rows), ("repeated", min(rows, 64)):
        indices = torch.randint(distinct, (count, 1), device="cuda")
        yield Case("ScatterNDOfShape", dtype, [shape, indices, updates], scatter, 0.75, {}, variant)
        inputs = [shape, indices - 1, updates]
        yield Case("MaskedScatterNDOfShape", dtype, inputs, masked, 0.75, {}, variant)
