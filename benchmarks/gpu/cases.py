"""Each CUDA operator beside the same computation in NumPy and PyTorch, for tests and timings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx.helper import np_dtype_to_tensor_dtype

from benchmarks.gpu.calls import Call
from benchmarks.gpu.device import DeviceArray
from ortboost._operators.expression import ExpressionBuilder

Array = NDArray[Any]
# It takes the array library, numpy or torch, and then the inputs.
Formula = Callable[..., Any]

# The share of the floor's speed that each kind of operator is to reach on a card.
ELEMENTWISE, SOFTMAX_AND_LAYOUT, SCATTER = 0.9, 0.85, 0.75


def _sigmoid(xp: Any, x: Any) -> Any:
    return 1 / (1 + np.exp(-x)) if xp is np else x.sigmoid()


def _softmax(xp: Any, x: Any) -> Any:
    if xp is not np:
        return x.softmax(-1)
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _dense(xp: Any, x: Any) -> Any:
    """PyTorch would otherwise return a view, and move nothing."""
    return x if xp is np else x.contiguous()


_NAMED: dict[str, Formula] = {
    "AddAdd": lambda xp, a, b, c: a + b + c,
    "MulMul": lambda xp, a, b, c: a * b * c,
    "AddAddAdd": lambda xp, a, b, c, d: a + b + c + d,
    "MulMulMul": lambda xp, a, b, c, d: a * b * c * d,
    "AddMul": lambda xp, a, b, c: (a + b) * c,
    "MulAdd": lambda xp, a, b, c: a * b + c,
    "SubMul": lambda xp, a, b, c: (a - b) * c,
    "MulSub": lambda xp, a, b, c: a * b - c,
    "AddSharedInput": lambda xp, a, b, c: (a + b, a + c),
    "MulSharedInput": lambda xp, a, b, c: (a * b, a * c),
    "MulSigmoid": lambda xp, x: x * _sigmoid(xp, x),
    "MulMulSigmoid": lambda xp, x, y: x * y * _sigmoid(xp, y),
    "NegXplus1": lambda xp, x: 1 - x,
}


@dataclass
class Case:
    label: str
    name: str
    dtype: DTypeLike  # Of the outputs.
    inputs: list[Array]
    formula: Formula
    target: float = ELEMENTWISE
    attributes: dict[str, Any] = field(default_factory=dict)
    host_inputs: int = 0  # How many of the first inputs the operator reads on the host.
    offset: int = 0  # How many elements into its memory each input on the GPU starts.

    @cached_property
    def call(self) -> Call:
        on_gpu = [DeviceArray.of(x, self.offset) for x in self.inputs[self.host_inputs :]]
        inputs = [*self.inputs[: self.host_inputs], *on_gpu]
        return Call(self.name, self.dtype, inputs, **self.attributes)

    def moved_bytes(self, outputs: list[DeviceArray]) -> int:
        """Each input read once and each output written once, which is what sets the floor."""
        return sum(x.nbytes for x in [*self.inputs[self.host_inputs :], *outputs])

    def check(self) -> list[DeviceArray]:
        """Run the operator, compare all that it wrote with float64, and return its outputs."""
        wide = [x if x.dtype.kind in "ib" else x.astype(np.float64) for x in self.inputs]
        exact = self.formula(np, *wide)
        relative = max(2 * float(ml_dtypes.finfo(self.dtype).eps), 1e-5)
        # Long sums in float32 stray further.
        absolute = 1e-3 if "Scatter" in self.name else 1e-5
        outputs = self.call.run()
        for output, expected in zip(
            outputs, exact if isinstance(exact, tuple) else [exact], strict=True
        ):
            assert output.shape == expected.shape, f"{self.label}: the shape is {output.shape}"
            close = abs(output.get().astype(np.float64) - expected) <= absolute + relative * abs(
                expected
            )
            assert close.all(), f"{self.label}: {(~close).sum()} of {close.size} values are wrong"
        return outputs


class Cases:
    """The cases for one type. Each large tensor has at most `rows` times 1,024 elements."""

    def __init__(self, dtype: DTypeLike, rows: int) -> None:
        self._dtype, self._rows = np.dtype(dtype), rows
        self._rng = np.random.default_rng(0)
        self._pools = [self._draw(rows * 1024) for _ in range(4)]

    def __iter__(self) -> Iterator[Case]:
        yield from self._named()
        yield from self._broadcasts()
        yield from self._expressions()
        yield from self._softmaxes()
        yield from self._layouts()
        yield from self._scatters()

    def _draw(self, *shape: int) -> Array:
        return self._rng.standard_normal(shape, np.float32).astype(self._dtype)

    def _large(self, *inner: int) -> list[Array]:
        """Four tensors whose first axis is as long as the size allows."""
        size = int(np.prod(inner))
        count = self._pools[0].size // size
        return [pool[: count * size].reshape(count, *inner) for pool in self._pools]

    def _case(self, name: str, variant: str, *rest: Any, **options: Any) -> Case:
        return Case(f"{name}, {variant}" if variant else name, name, self._dtype, *rest, **options)

    def _named(self) -> Iterator[Case]:
        full = self._large(1024)
        for name, formula in _NAMED.items():
            yield self._case(name, "", full[: formula.__code__.co_argcount - 1], formula)
        zeros = [np.where(full[1] > 0, full[0], 0).astype(self._dtype)]
        replace: Formula = lambda xp, x: xp.where(x == 0, 2.0, x)  # noqa: E731
        yield self._case("ReplaceZero", "", zeros, replace, attributes={"by": 2.0})

    def _broadcasts(self) -> Iterator[Case]:
        for width in 1024, 1001:
            inputs = [*self._large(width)[:2], self._draw(width)]
            yield self._case("MulAdd", f"a bias of {width:,}", inputs, _NAMED["MulAdd"])
        for side in 8, 7:
            inputs = [self._large(64, side, side)[0], self._draw(64, 1, 1), self._draw(64, 1, 1)]
            yield self._case("MulAdd", f"[C,1,1] over {side} x {side}", inputs, _NAMED["MulAdd"])
        yield self._case(
            "AddMul",
            "transposeMiddle",
            self._large(16, 8, 64)[:3],
            lambda xp, a, b, c: _dense(xp, ((a + b) * c).swapaxes(1, 2)),
            SOFTMAX_AND_LAYOUT,
            {"transposeMiddle": 1},
        )

    def _expression(
        self, variant: str, inputs: list[Array], write: Callable[..., int], formula: Formula
    ) -> Case:
        """`write` gets a function that applies a step to steps and numbers, and the inputs."""
        builder = ExpressionBuilder()

        def step(name: str, *operands: int | float) -> int:
            steps = [builder.constant(x) if isinstance(x, float) else x for x in operands]
            return builder.apply(name, *steps)

        steps = [builder.input(np_dtype_to_tensor_dtype(x.dtype)) for x in inputs]
        output_type = np_dtype_to_tensor_dtype(self._dtype)
        expression = builder.build(write(step, *steps), output_type=output_type)
        attributes = {"expression": expression.encode()}
        label = f"Elementwise, {variant}"
        return Case(label, expression.op_type, self._dtype, inputs, formula, attributes=attributes)

    def _expressions(self) -> Iterator[Case]:
        a, b, c, _ = self._large(1024)
        yield self._expression(
            "(a + b) * c",
            [a, b, c],
            lambda s, a, b, c: s("Mul", s("Add", a, b), c),
            _NAMED["AddMul"],
        )

        def chain(s: Callable[..., int], a: int, b: int, c: int) -> int:
            gate = s("Tanh", s("Add", s("Mul", a, b), c))
            return s("Relu", s("Add", s("Mul", s("Sub", gate, a), 0.5), b))

        yield self._expression(
            "a chain of seven",
            [a, b, c],
            chain,
            lambda xp, a, b, c: ((xp.tanh(a * b + c) - a) * 0.5 + b).clip(min=0),
        )
        yield self._expression(
            "a Where on a mask",
            [b > 0, a],
            lambda s, mask, x: s("Where", mask, s("Mul", x, 0.125), -100.0),
            lambda xp, mask, x: xp.where(mask, x * 0.125, -100.0),
        )
        yield self._expression(
            "Relu(x * s + b) over 7 x 7",
            [self._large(64, 7, 7)[0], self._draw(64, 1, 1), self._draw(64, 1, 1)],
            lambda s, x, scale, shift: s("Relu", s("Add", s("Mul", x, scale), shift)),
            lambda xp, x, scale, shift: (x * scale + shift).clip(min=0),
        )

    def _softmaxes(self) -> Iterator[Case]:
        for width in 128, 1024, 197, 8192, 32_000:
            yield self._case(
                "MulSoftmax",
                f"{width:,} wide",
                self._large(width)[:1],
                lambda xp, x: x * _softmax(xp, x),
                SOFTMAX_AND_LAYOUT,
            )

    def _layouts(self) -> Iterator[Case]:
        yield self._case(
            "Rotary",
            "",
            self._large(128)[:1],
            lambda xp, x: xp.concatenate([-x[:, 64:], x[:, :64]], 1),
            attributes={"side": "right"},
        )
        side = int((self._rows * 1024) ** 0.5) // 8 * 8
        for size, variant in (side, ""), (side - 1, "odd sides"):
            yield self._triangles(size, variant)
            if self._dtype != ml_dtypes.bfloat16:
                yield self._transpose(size, variant)

    def _triangles(self, side: int, variant: str) -> Case:
        def formula(xp: Any, _: Any, values: Any) -> Any:
            j = np.arange(side) if xp is np else xp.arange(side, device=values.device)
            i = j[:, None]
            return xp.where(i < j, values[2], xp.where(i == j, values[1], values[0]))

        inputs = [np.array([side, side]), np.array([1, 2, 3], self._dtype)]
        return self._case("TriMatrix", variant, inputs, formula, host_inputs=2)

    def _transpose(self, side: int, variant: str) -> Case:
        bits, to = (16, "float16") if self._dtype == np.float32 else (32, "float32")
        return Case(
            f"Transpose2DCast, {variant}" if variant else "Transpose2DCast",
            f"Transpose2DCastFP{bits}",
            to,
            [self._pools[0][: side * side].reshape(side, side)],
            lambda xp, x: x.T if xp is np else x.T.contiguous().to(getattr(xp, to)),
            SOFTMAX_AND_LAYOUT,
        )

    def _scatters(self) -> Iterator[Case]:
        """At full size: the gradient of 32,000 embeddings of 4,096 numbers, from 8,192 tokens."""
        count = max(self._rows // 8, 1)
        rows = count * 125 // 32
        updates = self._large(4096)[0][:count]

        def scatter(xp: Any, _: Any, indices: Any, updates: Any) -> Any:
            if xp is not np:
                return updates.new_zeros(rows, 4096).index_add_(0, indices[:, 0], updates)
            result = np.zeros((rows, 4096))
            for index, update in zip(indices[:, 0], updates, strict=True):
                result[index] += update
            return result

        def masked(xp: Any, shape: Any, indices: Any, updates: Any) -> Any:
            return scatter(xp, shape, indices.clip(min=0), updates * (indices != -1))

        for variant, distinct in ("uniform", rows), ("repeated", max(count // 128, 2)):
            indices = self._rng.integers(distinct, size=(len(updates), 1))
            for name, given, formula in [
                ("ScatterNDOfShape", indices, scatter),
                ("MaskedScatterNDOfShape", indices - 1, masked),
            ]:
                inputs = [np.array([rows, 4096]), given, updates]
                yield self._case(name, variant, inputs, formula, SCATTER, host_inputs=1)
