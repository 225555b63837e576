import operator
import types

import numpy as np
import onnx
import pytest
from builder.running import X, assert_same, opsets_of, run, shape_of
from onnx import TensorProto as T
from onnx import helper
from onnx.checker import ValidationError

from ortboost.builder import light
from ortboost.builder.light import OnnxGraph, ProtoType, Var, Vars, g, start


def attributes_of(variable):
    node = variable.parent.nodes[-1]
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


@pytest.fixture
def x():
    return start(opset=21).vin("X", shape=(2, 3))


@pytest.mark.oldest_ort
def test_the_one_line_model_runs_on_the_installed_runtime():
    model = start().vin("X").Neg().rename("Y").vout().to_onnx()
    assert (model.graph.name, model.graph.output[0].name) == ("light_api", "Y")
    assert shape_of(model.graph.input[0]) == shape_of(model.graph.output[0]) == []
    assert 21 <= opsets_of(model)[""] <= onnx.defs.onnx_opset_version() - 1
    assert_same(run(model, X=X), -X)


def test_exports():
    assert sorted(light.__all__) == ["OnnxGraph", "ProtoType", "Var", "Vars", "g", "start"]
    assert (ProtoType.GRAPH, ProtoType.MODEL) == (2, 3)
    assert (g().proto_type, start().proto_type) == (ProtoType.GRAPH, ProtoType.MODEL)


def test_constructor():
    graph = start()
    assert (graph.opset, graph.opsets, graph.ir_version) == (None, None, None)
    assert graph.nodes == graph.inputs == graph.outputs == graph.initializers == []
    assert repr(graph).startswith("OnnxGraph(")
    assert start(opsets={"": 17}).main_opset == start(17, {"": 17}).opset == 17
    with pytest.raises(ValueError, match="contradicts"):
        OnnxGraph(18, {"": 17})


def test_opsets():
    given = {"ai.onnx.ml": 3}
    graph = start(18, given)
    graph.set_opset("", 18)
    graph.set_opset("ai.onnx.ml", 3)
    graph.set_opset("custom")
    assert [graph.has_opset(name) for name in ("", "ai.onnx.ml", "custom", "no")] == [18, 3, 1, 0]
    assert (graph.get_opset(""), graph.get_opset("no", exc=False)) == (18, 0)
    assert given == {"ai.onnx.ml": 3}
    for call in (
        lambda: graph.set_opset("", 19),
        lambda: graph.set_opset("custom", 2),
        lambda: graph.get_opset("no"),
    ):
        with pytest.raises(AssertionError, match="domain"):
            call()
    model = graph.vin("X").Neg().vout().to_onnx()
    assert list(opsets_of(model).items()) == [("", 18), ("ai.onnx.ml", 3), ("custom", 1)]


@pytest.mark.parametrize(("opset", "given", "expected"), [(18, None, 8), (18, 9, 9), (8, None, 4)])
def test_ir_version(opset, given, expected):
    model = (start(opset, ir_version=given).vin("X") + 1).vout().to_onnx()
    assert model.ir_version == expected
    assert_same(run(model, X=X), X + 1)


def test_an_opset_newer_than_onnx_gets_its_newest_ir_version():
    assert start(99).vin("X").Neg().vout().to_onnx().ir_version == onnx.IR_VERSION


def test_unique_names_are_registered_and_can_then_be_used():
    graph = start()
    graph.vin("r2")
    assert [graph.unique_name() for _ in range(3)] == ["r", "r3", "r4"]
    assert graph.has_name("r3")
    assert not graph.has_name("r5")
    assert graph.make_node("Neg", graph.get_var("r2"), output_names=["r3"]).output == ["r3"]


def test_declarations_and_constants():
    graph = start()
    assert graph.make_input("X", T.INT64, ["N", None, 3]) == helper.make_tensor_value_info(
        "X", T.INT64, ["N", None, 3]
    )
    assert graph.make_output("X", np.int64).type.tensor_type.elem_type == T.INT64
    assert [graph.make_constant(X).name for _ in range(2)] == ["cst", "cst2"]
    assert graph.cst(X, "W").name == graph.initializers[-1].name == "W"


@pytest.mark.parametrize("value", [X.astype(">f4"), np.asfortranarray(X), X[::-1]])
def test_a_constant_may_have_any_layout(value):
    model = start().cst(value).Identity().vout(shape=[2, 3]).to_onnx()
    assert run(model).tolist() == value.tolist()


def test_make_node(x):
    graph = x.parent
    node = graph.make_node("Clip", types.SimpleNamespace(name="X"), None, np.array(2, np.float32))
    assert (node.name, node.input, node.output) == ("", ["X", "", "cst"], ["r0_0"])
    assert graph.make_node("Split", x, n_outputs=2, num_outputs=2).output == ["r1_0", "r1_1"]
    assert_same(run(x.v("r0_0").vout(shape=[2, 3]).to_onnx(), X=X), X.clip(max=2))
    assert x.make_node("Neg", x, output_names=["Y"]).name == "Y"
    assert len(x.make_node("Split", x, n_outputs=3, axis=1, num_outputs=3)) == 3


def test_a_generated_name_avoids_the_users(x):
    assert_same(run((x.vin("r0_0") - x).vout().to_onnx(), X=X, r0_0=3 * X), 2 * X)


def test_an_operator_of_an_unknown_domain_is_written_as_given():
    x = start(18, {"com.microsoft": 1}).vin("X")
    y = x.make_node("QuickGelu", x, domain="com.microsoft", alpha=0.0) + 1
    assert_same(run(y.vout().to_onnx(), X=X), X / 2 + 1)


def test_renames_chain_and_apply_everywhere(x):
    graph = x.parent
    y = (x + x.cst(X, "W")).vout()
    for old, new in [("X", "A"), ("X", "B"), ("W", "V"), ("r0_0", "Y")]:
        graph.rename(old, new)
    assert (x.name, graph.true_name("A"), graph.true_name("other")) == ("B", "B", "other")
    assert (graph.input_names, graph.output_names) == (["B"], ["Y"])
    assert graph.has_name("X")
    assert y.to_onnx() == y.to_onnx()
    assert_same(run(y.to_onnx(), B=X), 2 * X)


def test_get_var():
    graph = start()
    assert str(graph.vin("X", T.FLOAT, [2, 3])) == "X:1:[2, 3]"
    graph.vin("I", T.INT64).rename("J").Neg().rename("Y").vout(T.INT64)
    graph.cst(X.astype(np.float64), "W")
    described = [str(graph.get_var(name)) for name in ("I", "Y", "W", "unknown")]
    assert described == ["J:7", "Y:7", "W:11:[2, 3]", "unknown:1"]
    assert str(Var(graph, "X", None)) == "X"


def test_only_a_model_is_checked():
    assert isinstance(g().get_var("outer").Neg().vout().to_onnx(), onnx.GraphProto)
    with pytest.raises(ValidationError, match="'outer'"):
        start().get_var("outer").Neg().vout().to_onnx()


def test_an_outputs_type_is_not_inferred_but_a_wrong_one_is_reported(x):
    with pytest.warns(UserWarning, match="is int64 but is declared float") as caught:
        model = x.ArgMax().vout().to_onnx()
    assert caught[0].filename == __file__
    assert model.graph.output[0].type.tensor_type.elem_type == T.FLOAT


BAD_CALLS = [
    (ValueError, "'X' is already taken", lambda x: x.vin("X")),
    (ValueError, "'X' is already taken", lambda x: x.cst(X, "X")),
    (ValueError, "taken", lambda x: x.make_node("Neg", X, output_names=["X"])),
    (ValueError, "taken", lambda x: x.make_node("TopK", x, X, n_outputs=2, output_names=["a"] * 2)),
    (ValueError, "no value 'x'; did you mean 'X'", lambda x: x.parent.make_output("x")),
    (ValueError, "no value 'Y'", lambda x: x.right_bring("Y").vout()),
    (TypeError, "NumPy array, not list", lambda x: x.cst([1.0])),
    (TypeError, "not 'X'", lambda x: x.make_node("Add", X, "X")),
    (TypeError, "not 1.0", lambda x: x.make_node("Add", X, 1.0)),
    (ValueError, "n_outputs=1", lambda x: x.make_node("Neg", X, output_names=["a", "b"])),
    (RuntimeError, "'custom' has no opset", lambda x: x.make_node("Op", X, domain="custom")),
    (RuntimeError, "'ai.onnx.ml' has no opset", lambda x: x.Normalizer()),
    (RuntimeError, "no value 'Z'", lambda x: x.parent.rename("Z", "Y")),
    (RuntimeError, "'X' is already taken", lambda x: x.rename("X")),
    (RuntimeError, "'A' is already taken", lambda x: x.bring(x, x).rename("A", "A")),
    (ValueError, "2 variables", lambda x: x.bring(x, x).rename("A")),
    (TypeError, "must be a str", lambda x: x.parent.true_name(x)),
    (TypeError, "must be a str", lambda x: x.vin(3)),
    (TypeError, "OnnxGraph", lambda x: Var(x, "X")),
    (TypeError, "OnnxGraph", lambda x: Vars(None)),
    (TypeError, "not None", lambda x: x.bring(X, None)),
    (RuntimeError, "expected 3", lambda x: x.bring(x, x)._check_nin(3)),
    (RuntimeError, "Add takes 2 inputs, not 3", lambda x: x.bring(x, x, x).Add()),
    (RuntimeError, "Reshape takes 2 inputs, not 1", lambda x: x.Reshape()),
    (ValidationError, "RMSNormalization needs opset 23", lambda x: x.RMSNormalization(scale=X)),
    (ValidationError, "did you mean 'Relu'", lambda x: x.make_node("Relou", X)),
    (ValidationError, "it is in ai.onnx.ml", lambda x: x.make_node("Scaler", X)),
    (AttributeError, "did you mean 'Softmax'", lambda x: x.SoftMax()),
    (TypeError, "did you mean 'keepdims'", lambda x: x.ReduceSum(axes=[0], keep_dims=0)),
    (TypeError, "did you mean 'perm'", lambda x: x.make_node("Transpose", X, prem=[1, 0])),
    (TypeError, "versions that have it are 24", lambda x: x.Cast(to=1, round_mode="down")),
    (TypeError, "'axis' must be of type int", lambda x: x.Softmax(axis=0.5)),
    (TypeError, "'perm' must be of type ints", lambda x: x.Transpose(perm=[0.5, 1])),
    (TypeError, "0 positional arguments", lambda x: x.MatMul(X)),
    (TypeError, "two values for 'axis'", lambda x: x.Softmax(0, axis=1)),
    (TypeError, "two values for its input 'B'", lambda x: x.bring(x, x).Gemm(B=X)),
    (TypeError, "pass n_outputs", lambda x: x.Split()),
    (TypeError, "unsupported operand", lambda x: x + None),
    (ValueError, "not a value of type float", lambda x: x + 1e300),
    (ValueError, "another graph", lambda x: x + start().vin("X")),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD_CALLS)
def test_a_bad_call_names_the_cause_and_leaves_the_graph_as_it_was(x, error, message, call):
    before = x.to_onnx()
    with pytest.raises(error, match=message):
        call(x)
    assert x.to_onnx() == before
    assert x.parent.unique_name("X") == "X1"  # so no name was registered


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("must share a type, but are float and double", lambda x: x + X.astype(np.float64)),
        ("must share a type", lambda x: x.MulSigmoid() + X.astype(np.int32)),
        ("unsupported type", lambda x: x.Not()),
        ("AddMul: inputs 0 and 2", lambda x: x.right_bring(x, X.astype(np.float16)).AddMul()),
        (r"\d: Rotary: 'side' must be one of", lambda x: x.Rotary(side="up")),
        ("[Ii]ncompatible dimensions", lambda x: x @ X),
        ("'to' is missing", lambda x: x.Cast()),
        ("input size 1", lambda x: x.Gather()),
        ("'missing'", lambda x: x + "missing"),
        ("deprecated", lambda x: x.Upsample(scales=[1.0, 2.0])),
    ],
)
def test_an_error_at_to_onnx_names_the_line_that_made_the_node(x, message, call):
    result = call(x.Abs()).Identity().rename("Y").vout()
    with pytest.raises(ValidationError, match=message) as caught:
        result.to_onnx()
    assert str(caught.value).startswith(f"{__file__}:{call.__code__.co_firstlineno}: ")


def test_bringing(x):
    y = x.vin("Y")
    assert x.bring(y) is y
    assert repr(x.bring("Y")) == "Var('Y')"
    assert repr(y.bring("X", y)) == "Vars(Var('X'), Var('Y'))"
    assert [v.name for v in x.left_bring(y, X).right_bring(2)] == ["Y", "cst", "X", "cst3"]
    pair = x.right_bring(y)
    assert len(pair) == 2
    assert pair[1] is pair.vars_[1] is y
    assert pair.rename("A", "B") is pair._check_nin(2) is pair.vout() is pair
    assert x.parent.output_names == ["A", "B"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "mod", "pow", "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_python_operators_with_variables_arrays_and_numbers(name, dtype):
    if name == "mod" and np.dtype(dtype).kind == "f":
        dtype = np.uint8  # Mod takes floats only from opset 28.
    apply, a = getattr(operator, name), np.array([1, 2, 4], dtype)
    plain = operator.floordiv if name == "truediv" and a.dtype.kind == "i" else apply
    x = start(21).vin("X", dtype, [3])
    others = [(x, a), (a[::-1], a[::-1]), (2, dtype(2)), (2.0, dtype(2)), (np.float64(2), dtype(2))]
    expected = []
    for other, value in others:
        expected += [plain(a, value), plain(value, a)]
        apply(x, other).vout(expected[-2].dtype, [3])
        apply(other, x).vout(expected[-1].dtype, [3])
    for actual, wanted in zip(run(x.to_onnx(), X=a), expected, strict=True):
        assert_same(actual, wanted)


def test_other_python_operators(x):
    for result in (
        -x,
        abs(x),
        x @ X.T,
        X.T @ x,
        x.reshape((3, -1)),
        x.to(T.INT32).astype(np.float32),
    ):
        result.vout(shape=[None, None])
    expected = [-X, abs(X), X @ X.T, X.T @ X, X.reshape(3, 2), X]
    for actual, wanted in zip(run(x.to_onnx(), X=X), expected, strict=True):
        assert_same(actual, wanted)
    assert x in {x}


def test_a_number_takes_the_type_of_a_computed_value(x):
    rows = x.Shape().rename("S") + 1.0
    halves = x.to(np.float16).MulSigmoid().right_bring(0.0, 1.0).Clip() * 0 + 0.5
    rows.vout(T.INT64, [2]).bring(halves).vout(T.FLOAT16, [2, 3])
    assert [tensor.data_type for tensor in x.parent.initializers] == [T.INT64] + [T.FLOAT16] * 4
    assert x.to_onnx().graph.output[0].name == rows.name


@pytest.mark.parametrize(("dtype", "number"), [(np.int64, 0.5), (np.uint8, -1), (np.int64, 2**70)])
def test_a_number_is_never_truncated(dtype, number):
    with pytest.raises(ValueError, match=f"not a value of type {np.dtype(dtype).name}"):
        start().vin("X", dtype) * number


@pytest.mark.parametrize("opset", [11, 13, 18, 21])
def test_an_argument_is_an_attribute_or_an_input_as_the_opset_wants(opset):
    x = start(opset).vin("X", shape=(2, 3))
    calls = [
        (x.ReduceSum(axes=[1], keepdims=0), X.sum(1)),
        (x.ReduceMax(0, axes=[0]), X.max(0)),
        (x.Unsqueeze(axes=[0]), X[None]),
        (x.Clip(max=2), X.clip(max=2)),
        (
            x.Pad(pads=[0, 1, 0, 0], constant_value=7),
            np.pad(X, [(0, 0), (1, 0)], constant_values=7),
        ),
        (x.Slice([0, 0], np.array([2, 3]), steps=[1, 2]), X[:, ::2]),
        (x.right_bring(np.array([1]), np.array([2])).Slice(), X[1:]),
        (x.Cast(saturate=1, to=T.DOUBLE).Cast(to=np.float32), X),
        (x.Split(axis=1, split=[1, 2])[1], X[:, 1:]),
        (x.right_bring(x).Concat(), np.vstack([X, X])),
        (x.right_bring(np.array([False, True])).Compress(), X[1:]),
        (x.Shape().ConstantOfShape(1.5), np.full_like(X, 1.5)),
        (x.Split(n_outputs=2)[0].LeakyRelu(2), np.maximum(X, 0)[:1] + 2 * np.minimum(X, 0)[:1]),
    ]
    for result, expected in calls:
        result.vout(shape=expected.shape)
    for actual, (_, expected) in zip(run(x.to_onnx(), X=X), calls, strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("opset", [17, 20])
def test_dft_runs_along_axis_one_at_any_opset(opset):
    signal = np.arange(8, dtype=np.float32).reshape(1, 4, 2, 1)
    model = start(opset).vin("X", shape=signal.shape).DFT().vout(shape=[1, 4, 2, 2]).to_onnx()
    real, imaginary = np.moveaxis(run(model, X=signal), -1, 0)
    np.testing.assert_allclose(real + 1j * imaginary, np.fft.fft(signal[..., 0], axis=1), atol=1e-5)


def test_only_given_attributes_are_written(x):
    for name in ("Cast", "EyeLike", "RandomNormalLike", "GridSample", "NegativeLogLikelihoodLoss"):
        assert attributes_of(getattr(x, name)()) == {}
    assert attributes_of(x.LSTM()) == {"direction": b"forward", "hidden_size": 1}
    assert attributes_of(x.GRU("reverse", 4)) == {"direction": b"reverse", "hidden_size": 4}
    assert attributes_of(x.ArgMax(1, 0)) == {"axis": 1, "keepdims": 0}


def test_output_counts(x):
    counts = {"DynamicQuantizeLinear": 3, "GRU": 2, "LSTM": 3, "RNN": 2, "Unique": 4, "TopK": 2}
    assert {name: len(getattr(x, name)()) for name in counts} == counts
    assert isinstance(x.MaxPool(), Var)
    assert len(x.MaxPool(n_outputs=2)) == 2
    assert len(x.right_bring(np.array([1, 1, 1])).Split(1)) == 3


def test_branches_read_outer_values_and_may_repeat_outer_names(x):
    total = x.ReduceSum(keepdims=0)
    then = (g().get_var(total.name).Neg() + 1).vout().to_onnx()
    otherwise = (Vars(g(), total.to(np.float64)).Neg() * 2).to(np.float32).vout().to_onnx()
    result = (total > 0).If(then_branch=then, else_branch=otherwise).vout()
    total.rename("total")
    assert_same(run(result.to_onnx(), X=X), np.float32(-8))
    assert_same(run(result.to_onnx(), X=-X), np.float32(18))


def test_a_loop(x):
    body = g()
    body.vin("i", T.INT64).vin("go", T.BOOL).Identity().vout(T.BOOL)
    (body.vin("X", shape=(2, 3)) * 2).vout(shape=(2, 3))
    result = x.bring(3, True, x).Loop(body=body.to_onnx())
    assert_same(run(result.vout(shape=(2, 3)).to_onnx(), X=X), 8 * X)


def test_an_error_in_a_subgraph_names_the_line_of_its_owner(x):
    branch = g().get_var("missing").Neg().vout().to_onnx()
    (x > 0).If(then_branch=branch, else_branch=branch).vout()
    with pytest.raises(ValidationError, match=r"(?s)'missing'.*\(x > 0\)\.If"):
        x.to_onnx()


def test_a_long_chain():
    x = start().vin("X")
    for _ in range(10_000):
        x = -x + 1
    assert len(x.vout().to_onnx().graph.node) == 20_000
