"""Random element-wise graphs, before and after fusion."""

import numpy as np
import pytest
from fusion_checks import check
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from operator_runs import make_model, random_floats

SHAPES = [(3, 5, 37)] * 4 + [(37,), (5, 1), (3, 1, 1), (1,), ()]
ARITHMETIC = ["Add", "Sub", "Mul", "Div", "Neg", "Abs", "Sqrt", "Reciprocal", "Sum", "Square"]
SELECTIONS = ["Where", "Cast", "Relu", "LeakyRelu", "Clip", "Min", "Max"]
# These keep values moderate and errors small, so that a tolerance means something.
SMOOTH = ["Add", "Sub", "Neg", "Abs", "Min", "Max", "Relu", "Sin", "Cos", "Tanh", "Sigmoid", "Erf"]
BARRIERS = ["Reverse", "Identity"]
COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]


class RandomGraph:
    def __init__(self, rng, dtype, input_count, declare_shapes):
        self.rng, self.dtype = rng, np.dtype(dtype)
        self.element_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        shapes = [SHAPES[i] for i in rng.integers(len(SHAPES), size=input_count)]
        self.shapes = {f"x{i}": shape for i, shape in enumerate(shapes)}
        self.inputs = [
            helper.make_tensor_value_info(
                name, self.element_type, shape if declare_shapes else None
            )
            for name, shape in self.shapes.items()
        ]
        self.floats, self.booleans, self.nodes = list(self.shapes), [], []

    def add(self, op_type, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def constant(self, value, dtype=None):
        array = np.array(value, dtype or self.dtype)
        return self.add("Constant", value=numpy_helper.from_array(array))

    def pick(self):
        """Mostly a recent value, so that chains grow long."""
        return self.floats[-min(self.rng.geometric(0.35), len(self.floats))]

    def operand(self):
        if self.rng.random() < 0.25:
            return self.constant(self.rng.normal(size=[(), (1,), (37,)][self.rng.integers(3)]))
        return self.pick()

    def condition(self):
        if self.booleans and self.rng.random() < 0.3:
            return self.rng.choice(self.booleans)
        test = self.add(self.rng.choice(COMPARISONS), self.pick(), self.operand())
        if self.booleans and self.rng.random() < 0.5:
            other = self.add("Not", self.rng.choice(self.booleans))
            test = self.add(self.rng.choice(["And", "Or"]), test, other)
        self.booleans.append(test)
        return test

    def grow(self, op):
        match op:
            case "Add" | "Sub" | "Mul" | "Div" | "Min" | "Max":
                value = self.add(op, *self.rng.permutation([self.pick(), self.operand()]))
            case "Sum":
                value = self.add(op, self.pick(), self.pick(), self.operand())
            case "Square":
                value = self.add("Pow", self.pick(), self.constant(2))
            case "Where":
                value = self.add(op, self.condition(), self.pick(), self.operand())
            case "Cast":
                value = self.add(op, self.condition(), to=self.element_type)
            case "Clip":
                value = self.add(op, self.pick(), self.constant(-0.5), self.constant(1.5))
            case "Reverse":
                wide = self.add("Expand", self.pick(), self.constant([37], np.int64))
                order = self.constant(np.arange(37)[::-1], np.int64)
                value = self.add("Gather", wide, order, axis=-1)
            case _:
                value = self.add(op, self.pick())
        self.floats.append(value)

    def model(self, ops, size):
        for op in self.rng.choice(ops, size):
            self.grow(str(op))
        read = {name for node in self.nodes for name in node.input}
        made = [*self.floats[len(self.inputs) :], *self.booleans]
        outputs = [name for name in made if name not in read or self.rng.random() < 0.1]
        return make_model(self.nodes, self.inputs, outputs)

    def normal_feeds(self):
        return {n: self.rng.normal(size=s).astype(self.dtype) for n, s in self.shapes.items()}


def graphs(dtype):
    rngs = st.integers(0, 2**32).map(np.random.default_rng)
    return st.builds(RandomGraph, rngs, st.just(dtype), st.sampled_from([1, 3, 24]), st.booleans())


@settings(max_examples=30)
@given(graphs(np.float32), st.sampled_from([3, 10, 40, 160]))
def test_arithmetic_keeps_its_bits_on_any_value(graph, size):
    model = graph.model(ARITHMETIC + BARRIERS, size)
    check(model, {name: random_floats(graph.rng, shape) for name, shape in graph.shapes.items()})


@settings(max_examples=30)
@given(graphs(np.float32), st.sampled_from([3, 10, 40, 160]), st.booleans())
def test_selections_keep_their_bits(graph, size, with_barriers):
    # No NaN here: what Min and Max make of one depends on ONNX Runtime's release.
    ops = ["Add", "Sub", *SELECTIONS, *BARRIERS * with_barriers]
    check(graph.model(ops, size), graph.normal_feeds())


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-2)])
@settings(max_examples=20)
@given(st.data(), st.sampled_from([3, 8, 20]))
def test_functions_keep_their_tolerance(dtype, tolerance, data, size):
    graph = data.draw(graphs(dtype))
    target = "cuda" if dtype is np.float16 else "cpu"  # For which the most is fused.
    check(graph.model(SMOOTH + BARRIERS, size), graph.normal_feeds(), tolerance, target=target)


def test_most_nodes_of_such_graphs_are_fused():
    graph = RandomGraph(np.random.default_rng(0), np.float32, 3, declare_shapes=False)
    fused = check(graph.model(ARITHMETIC + SELECTIONS[:1], 150), graph.normal_feeds())
    assert "Elementwise" in fused
    assert len(fused) < 30
