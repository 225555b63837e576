import copy
import pickle

import numpy as np
import onnx
import pytest
import scipy.sparse
from builder.running import X, assert_same, opsets_of, run, shape_of
from onnx import TensorProto as T
from onnx import helper, numpy_helper

import ortboost
from ortboost.builder import algebra
from ortboost.builder.algebra import (
    FloatTensorType,
    OnnxAbs,
    OnnxAdd,
    OnnxCast,
    OnnxClip,
    OnnxConstant,
    OnnxConstantOfShape,
    OnnxGreater,
    OnnxIdentity,
    OnnxIf,
    OnnxMatMul,
    OnnxMul,
    OnnxNeg,
    OnnxNormalizer,
    OnnxOperator,
    OnnxPad,
    OnnxPad_2,
    OnnxReduceSum,
    OnnxScan,
    OnnxSoftmax,
    OnnxSplit,
    OnnxSplitApi18,
    OnnxTopK,
    OnnxTranspose,
    OnnxUnique,
)

V = {"op_version": 18}
PADDING = {"mode": "constant", "value": 1.5, "pads": [0, 1, 0, 1], "op_version": 10}


def compute(operator, *outputs, **options):
    model = operator.to_onnx({"X": X}, *outputs, **options)
    onnx.checker.check_model(model)
    return run(model, X=X)


def wiring(model):
    return [(node.name, list(node.input), list(node.output)) for node in model.graph.node]


def output_names(model):
    return [item.name for item in model.graph.output]


def test_pad_with_and_without_names():
    declared = helper.make_tensor_value_info("other", T.FLOAT, [None, 2])
    expected = np.pad(X[:, :2], [(0, 0), (1, 1)], constant_values=1.5)
    model = OnnxPad("X", output_names=["Y"], **PADDING).to_onnx({"X": declared}, target_opset=10)
    assert wiring(model) == [("Pa_Pad", ["X"], ["Y"])]
    assert shape_of(model.graph.output[0]) == [None, 4]
    assert_same(run(model, X=X[:, :2]), expected)

    pad = OnnxPad(**PADDING)
    model = pad.to_onnx({pad.inputs[0].name: declared}, target_opset=10)
    assert_same(run(model, data0=X[:, :2]), expected)
    assert pad.outputs == [("Pa_output0", FloatTensorType([None, 4]))]
    assert model == pad.to_onnx({"data0": declared})
    assert (model.graph.name, model.domain, model.model_version) == ("OnnxPad", "ai.onnx", 0)
    assert (model.producer_name, model.producer_version) == ("ortboost", ortboost.__version__)


def test_two_transposes():
    cube = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    inner = OnnxTranspose("X", perm=[1, 0, 2], op_version=12)
    model = OnnxTranspose(inner, perm=[1, 0, 2], op_version=12).to_onnx(
        {"X": cube}, target_opset=12
    )
    assert wiring(model) == [
        ("Tr_Transpose", ["X"], ["Tr_transposed01"]),
        ("Tr_Transpose1", ["Tr_transposed01"], ["Tr_transposed0"]),
    ]
    assert_same(run(model, X=cube), cube)


def test_constants_are_named_as_visited_and_shared():
    total = OnnxAdd(X + 1, OnnxAdd(OnnxAdd("X", X, **V), X.copy(), **V), **V)
    model = total.to_onnx({"X": X})
    assert wiring(model) == [
        ("Ad_Add", ["X", "Ad_Addcst1"], ["Ad_C02"]),
        ("Ad_Add1", ["Ad_C02", "Ad_Addcst1"], ["Ad_C01"]),
        ("Ad_Add2", ["Ad_Addcst", "Ad_C01"], ["Ad_C0"]),
    ]
    assert opsets_of(model) == {"": 14}
    assert_same(compute(total), 4 * X + 1)


def test_constants_with_equal_bytes_but_other_types_or_shapes_stay_apart():
    zeros = np.zeros(3, np.float32)
    integers = OnnxCast(zeros.astype(np.int32), to=np.float32, **V)
    total = algebra.OnnxSum("X", zeros, zeros[None], integers, **V)
    assert len(total.to_onnx({"X": X}).graph.initializer) == 3


def test_generated_names_avoid_the_users():
    model = OnnxNeg(OnnxAbs("X", output_names="Ne_Y0", **V), **V).to_onnx({"X": X, "Ne_Y01": X})
    assert output_names(model) == ["Ne_Y02"]
    assert [item.name for item in model.graph.input] == ["X", "Ne_Y01"]


def test_name_prefix():
    first = OnnxAbs("X", **V).set_onnx_name_prefix("a")
    last = OnnxAdd(OnnxNeg(first, **V), X, **V)
    assert last.set_onnx_name_prefix("p") is last
    assert wiring(last.to_onnx({"X": X})) == [
        ("a_Abs", ["X"], ["a_Y0"]),
        ("p_Neg", ["a_Y0"], ["p_Y0"]),
        ("p_Add", ["p_Y0", "p_Addcst"], ["p_C0"]),
    ]


def test_inputs():
    inner = OnnxAbs("a")
    named, constant, nested = algebra.OnnxSum("a", X, inner).inputs
    assert isinstance(named, OnnxOperator.UnscopedVariable)
    assert (named, named.name, repr(named)) == ("a", "a", "UnscopedVariable('a')")
    assert isinstance(constant, OnnxOperator.ConstantVariable)
    assert constant.value is X
    assert nested is inner
    assert OnnxAdd().inputs == ["A0", "B1"]
    typed = OnnxAdd("X", ("Z", FloatTensorType([3])), **V).to_onnx({"X": X})
    assert_same(run(typed, X=X, Z=X[0]), X + X[0])


@pytest.mark.parametrize("skipped", [None, ""])
def test_skipping_an_optional_input(skipped):
    assert_same(compute(OnnxClip("X", skipped, np.array(2, np.float32), **V)), X.clip(max=2))


@pytest.mark.parametrize(
    "sparse", [scipy.sparse.coo_matrix, scipy.sparse.csr_array, scipy.sparse.dok_matrix]
)
def test_a_sparse_example_input_gives_its_type_and_shape(sparse):
    rows = X.astype(np.float64)
    negation = algebra.OnnxNeg("X", op_version=18)
    model = negation.to_onnx({"X": sparse(rows)})
    assert model == negation.to_onnx({"X": rows})
    assert_same(run(model, X=rows), -rows)


def test_a_sparse_matrix_may_be_unordered_and_repeat_positions():
    matrix = scipy.sparse.coo_matrix((np.float32([1, 2, 3]), ([1, 0, 1], [2, 1, 2])), (2, 3))
    total = OnnxAdd("X", matrix, **V)
    assert total.to_onnx({"X": X}).graph.node[0].attribute[0].name == "sparse_value"
    assert_same(compute(total), X + matrix.toarray())
    assert matrix.nnz == 3


def test_op_version():
    assert OnnxAdd(op_version=18).op_version == OnnxAdd(op_version={"": 18}).op_version == 14
    assert OnnxPad(**PADDING).op_version == 10
    assert OnnxPad_2(pads=[0, 0], op_version=18).op_version == 2
    assert OnnxAdd().op_version == onnx.defs.get_schema("Add").since_version
    assert OnnxNormalizer(op_version=18).op_version == 1
    assert OnnxIf("c", op_version=99).op_version == 99


def test_attributes():
    assert not OnnxSoftmax("X").to_onnx({"X": X}).graph.node[0].attribute
    assert_same(compute(OnnxTranspose("X", perm=np.array([[1], [0]]), **V)), X.T)
    assert_same(compute(OnnxCast("X", to=np.int64, **V)), X.astype(np.int64))
    assert_same(compute(OnnxAdd("X", OnnxConstant(value=X, **V), **V)), 2 * X)
    assert_same(compute(algebra.OnnxLeakyRelu("X", alpha=0, **V)), X.clip(0))
    for value in (np.array([7]), np.array(7), numpy_helper.from_array(np.array([7]))):
        filled = OnnxConstantOfShape(algebra.OnnxShape("X", **V), value=value, **V)
        assert_same(compute(filled), np.full((2, 3), 7))


def test_several_outputs():
    top = OnnxTopK("X", np.array([1]), **V)
    assert output_names(top.to_onnx({"X": X})) == ["To_Values0", "To_Indices1"]
    values, indices = top
    product = OnnxMul(OnnxAdd(top, values, **V), OnnxCast(indices, to=T.FLOAT, **V), **V)
    assert [node.op_type for node in product.to_onnx({"X": X}).graph.node].count("TopK") == 1
    assert_same(compute(product), np.float32([[12], [24]]))
    assert len(compute(OnnxUnique("X", **V))) == 4
    assert_same(compute(OnnxUnique("X", output_names="Y", **V)), np.unique(X))


@pytest.mark.parametrize(
    "split",
    [
        OnnxSplit("X", op_version=13),
        OnnxSplit("X", split=[1, 1], op_version=11),
        OnnxSplit("X", np.array([1, 1]), **V),
        OnnxSplit("X", num_outputs=2, **V),
    ],
)
def test_a_split_is_indexed_without_output_names(split):
    assert_same(compute(OnnxNeg(split[1], op_version=6, output_names="Y")), -X[1:])


def test_outputs_are_the_unconsumed_results_or_the_named_or_the_given():
    shared = OnnxAbs("X", **V)
    other = OnnxIdentity(shared, output_names=["Z"], **V)
    assert output_names(OnnxNeg(shared, **V).to_onnx({"X": X}, None, [other])) == ["Ne_Y0", "Z"]
    named = OnnxNeg(shared, output_names=["Y"], **V)
    model = named.to_onnx({"X": X}, other_outputs=[other])
    assert (output_names(model), len(model.graph.node)) == (["Y"], 3)
    model = named.to_onnx([("X", X)], [("Z", FloatTensorType(["N", 3])), ("Y", X)], [other])
    assert [shape_of(item) for item in model.graph.output] == [["N", 3], [None, 3]]
    assert_same(np.array(run(model, X=X)), np.array([abs(X), -abs(X)]))


def test_an_input_may_name_the_output_of_a_later_operator():
    producer = OnnxAbs("X", output_names="A", **V)
    assert_same(compute(OnnxNeg("A", **V), other_outputs=[producer]), -abs(X))


@pytest.mark.parametrize(
    ("given", "element_type", "shape"),
    [
        (X, T.FLOAT, [None, 3]),
        (np.array(["a"]), T.STRING, [None]),
        (np.zeros((1, 2), np.float16), T.FLOAT16, [None, 2]),
        (helper.make_tensor_value_info("V", T.INT32, ["N", 0, 3]), T.INT32, [None, None, 3]),
        (numpy_helper.from_array(X), T.FLOAT, [2, 3]),
        (np.int64(5), T.INT64, [1]),
        (FloatTensorType(["N", None, 2]), T.FLOAT, ["N", None, 2]),
        (FloatTensorType([]), T.FLOAT, None),
        (algebra.BooleanTensorType(), T.BOOL, None),
        *(
            (getattr(algebra, f"{name}TensorType")([2]), getattr(T, name.upper()), [2])
            for name in (
                *("Double", "Float16", "String", "Complex64", "Complex128"),
                *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
            )
        ),
    ],
)
def test_types(given, element_type, shape):
    graph = OnnxIdentity("X", **V).to_onnx({"X": given}).graph
    for item in (*graph.input, *graph.output):
        assert (item.type.tensor_type.elem_type, shape_of(item)) == (element_type, shape)


def test_outputs_are_inferred_without_a_rule_of_the_operators_own():
    model = OnnxNormalizer("X", norm="L1").to_onnx({"X": X})
    assert opsets_of(model) == {"ai.onnx.ml": 1}
    assert_same(run(model, X=X), X / abs(X).sum(1, keepdims=True))
    compared = algebra.OnnxGreaterOrEqual("X", X[0], op_version=12)
    assert_same(compute(compared), np.greater_equal(X, X[0]))


@pytest.mark.parametrize(
    ("opset", "ir_version"),
    {7: 3, 8: 4, 9: 4, 10: 5, 11: 6, 12: 7, 14: 7, 15: 8, 18: 8, 20: 9, 21: 10, 25: 10}.items(),
)
def test_ir_version(opset, ir_version):
    model = OnnxIdentity("X", op_version=opset).to_onnx({"X": X}, target_opset={"": 25})
    assert (opsets_of(model), model.ir_version) == ({"": opset}, ir_version)


def test_mixed_versions_that_agree_take_the_largest():
    mixed = OnnxAdd(OnnxTranspose("X", op_version=9), X.T, **V)
    assert opsets_of(mixed.to_onnx({"X": X}, target_opset=18)) == {"": 14}
    assert_same(compute(mixed), 2 * X.T)


@pytest.mark.parametrize("name_of_own", [None, "A", "other"])
def test_branches_with_a_global_context(name_of_own):
    def branch(operator):
        return operator("A", "X", **V).to_onnx({"A": X, "X": X}).graph

    then = branch(OnnxAdd)
    positive = OnnxGreater(OnnxReduceSum("X", keepdims=0, **V), np.array(0, np.float32), **V)
    model = OnnxIf(
        positive,
        then_branch=then,
        else_branch=branch(OnnxMul),
        global_context={"A": OnnxAdd(OnnxAdd("X", "X", **V), "X", output_names=name_of_own, **V)},
        clear_subgraph_inputs=True,
        **V,
    ).to_onnx({"X": X})
    onnx.checker.check_model(model, full_check=True)
    assert len(then.input) == 2
    assert_same(run(model, X=X), 4 * X)
    assert_same(run(model, X=-X), 3 * X * X)


def test_scan():
    row = FloatTensorType([3])
    total = OnnxAdd("total", "row", output_names="next", **V)
    body = OnnxIdentity(total, output_names="seen", **V).to_onnx(
        [("total", row), ("row", row)], [("next", row), ("seen", row)]
    )
    zeros = np.zeros(3, np.float32)
    scan = OnnxScan(zeros, "X", body=body.graph, num_scan_inputs=1, output_names=["S", "C"], **V)
    last, running = compute(scan)
    assert_same(last, X.sum(0))
    assert_same(running, X.cumsum(0))


@pytest.mark.parametrize("opset", [11, 12, 13, 17, 18, 21])
def test_the_functions_for_any_opset(opset):
    reductions = {
        "ReduceSumApi11": X.sum(1),
        "ReduceMeanApi18": X.mean(1),
        "ReduceMaxApi18": X.max(1),
        "ReduceL2Api18": np.linalg.norm(X, axis=1),
        "ReduceLogSumExpApi18": np.log(np.exp(X).sum(1)),
        "ReduceSumSquareApi18": (X * X).sum(1),
    }
    version = {"op_version": opset}
    for name, expected in reductions.items():
        reduce = getattr(algebra, f"Onnx{name}")
        assert_same(compute(reduce("X", axes=[1], keepdims=0, **version)), expected)
        assert compute(reduce("X", **version)).shape == (1, 1)
    wide = algebra.OnnxUnsqueezeApi11("X", axes=[0, 3], **version)
    assert_same(compute(algebra.OnnxSqueezeApi11(wide, axes=[3], **version)), X[None])
    assert_same(compute(algebra.OnnxReshapeApi13("X", np.array([-1]), **version)), X.ravel())
    assert_same(compute(OnnxSplitApi18("X", axis=1, split=[1, 2], **version))[1], X[:, 1:])
    assert_same(compute(OnnxSplitApi18("X", output_names=["a", "b"], **version))[1], X[1:])
    assert len(compute(OnnxSplitApi18("X", axis=1, num_outputs=3, **version))) == 3


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "input 1 must be", lambda: OnnxAdd("X", 1.0)),
        (TypeError, "input 1 must be", lambda: OnnxAdd("X", np.float32(1))),
        (TypeError, "input 1 is not optional", lambda: OnnxAdd("X", None)),
        (TypeError, "unsupported operand", lambda: OnnxAdd() + OnnxAdd()),
        (TypeError, "only a base", OnnxOperator),
        (RuntimeError, "has 2 inputs, not 1", lambda: OnnxAdd("X")),
        (RuntimeError, "has 1 to 3 inputs, not 0", OnnxClip),
        (RuntimeError, "has at least 1 inputs, not 0", algebra.OnnxSum),
        (RuntimeError, "has 1 outputs, not 2", lambda: OnnxAdd(output_names=["a", "b"])),
        (RuntimeError, "Gelu needs opset 20", lambda: algebra.OnnxGelu("X", **V)),
        (ValueError, "empty", lambda: OnnxAdd(output_names=[])),
        (TypeError, "output_names", lambda: OnnxAdd(output_names=3)),
        (NotImplementedError, "output_names", lambda: OnnxScan("X", num_scan_inputs=1)),
        (TypeError, "did you mean 'perm'", lambda: OnnxTranspose("X", prem=[1, 0])),
        (TypeError, "did you mean 'op_version'", lambda: OnnxAdd(opversion=12)),
        (TypeError, "'pads': it is input 1", lambda: OnnxPad("X", "P", pads=[0, 0], **V)),
        (TypeError, "must be of type tensor", lambda: OnnxConstantOfShape("S", value=1.0)),
        (TypeError, "must be of type tensor", lambda: OnnxConstantOfShape(value=np.float32(1))),
        (TypeError, "one element", lambda: OnnxConstantOfShape("S", value=X)),
        (IndexError, "no output 2", lambda: OnnxTopK()[2]),
        (RuntimeError, "op_version is required", lambda: algebra.OnnxReduceSumApi11("X")),
        (RuntimeError, "op_version is required", lambda: OnnxSplitApi18("X")),
        (AttributeError, "did you mean 'OnnxRelu'", lambda: algebra.OnnxRelou),
        (NotImplementedError, "needs inputs", lambda: OnnxAdd().to_onnx()),
        (TypeError, "type of 'X'", lambda: OnnxAbs("X").to_onnx({"X": [2, 3]})),
        (TypeError, "expected a pair", lambda: OnnxAbs("X").to_onnx([X])),
        (RuntimeError, "declared twice", lambda: OnnxAbs("X").to_onnx([("X", X), ("X", X)])),
        (RuntimeError, "no operator has the output", lambda: compute(OnnxAbs("X"), {"Z": X})),
    ],
)
def test_bad_calls(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_a_misspelt_import_names_the_nearest_class():
    with pytest.raises(ImportError, match="did you mean 'OnnxMatMul'"):
        from ortboost.builder.algebra import OnnxMatmul  # noqa: F401


@pytest.mark.parametrize(
    ("message", "make"),
    [
        ("must share a type, but are float and double", lambda: OnnxAdd("X", np.ones(3), **V)),
        ("[Ii]ncompatible dimensions", lambda: OnnxMatMul("X", X, **V)),
        ("'x' is neither an input .* did you mean 'X'", lambda: OnnxAbs("x", **V)),
        ("'X' is also that of an input", lambda: OnnxAbs("X", output_names="X", **V)),
        ("'Y' is already taken", lambda: OnnxAbs("X", output_names="Y", **V)),
        ("depends on its own output", lambda: OnnxAbs("Y", **V)),
        ("opset 20 of ai.onnx, above the target opset 18", lambda: algebra.OnnxGelu("X")),
        ("deprecated from opset 10", lambda: algebra.OnnxUpsample("X", X[0], **V)),
        ("no attribute 'pads'", lambda: OnnxPad("X", **PADDING)),
        ("'axis' has another meaning", lambda: OnnxSoftmax("X", axis=0, op_version=11)),
        ("input 1 is no longer 'scales'", lambda: algebra.OnnxResize("X", X[0], op_version=10)),
        ("it is deprecated", lambda: algebra.OnnxUpsample("X", X[0], op_version=9)),
    ],
)
def test_an_error_at_to_onnx_names_the_line_that_made_the_node(message, make):
    result = OnnxIdentity(make(), output_names="Y", **V)
    with pytest.raises(RuntimeError, match=message) as caught:
        result.to_onnx({"X": X}, target_opset=18)
    assert str(caught.value).startswith(f"{__file__}:{make.__code__.co_firstlineno}: ")
    assert result.outputs is None


def test_given_outputs_leave_only_mixed_types_an_error():
    outputs = {"Y": FloatTensorType()}
    with pytest.warns(UserWarning, match="MatMul"):
        OnnxMatMul("X", X, output_names="Y").to_onnx({"X": X}, outputs)
    with pytest.raises(RuntimeError, match="share a type"):
        OnnxMatMul("X", np.ones(3), output_names="Y").to_onnx({"X": X}, outputs)


def test_an_output_that_cannot_be_inferred():
    with pytest.raises(RuntimeError, match="cannot be inferred"):
        OnnxAbs("X", domain="custom").to_onnx({"X": X})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_operators_can_be_copied_and_pickled(duplicate):
    operator = OnnxTranspose(OnnxAdd("X", X, **V), perm=[1, 0], **V)
    assert duplicate(operator).to_onnx({"X": X}) == operator.to_onnx({"X": X})
    assert duplicate(operator).outputs == operator.outputs


def test_a_long_chain():
    chain = "X"
    for _ in range(20_000):
        chain = OnnxNeg(chain, **V)
    assert repr(chain.set_onnx_name_prefix("n")) == "OnnxNeg(OnnxNeg(...))"
    model = chain.to_onnx({"X": X})
    assert wiring(model)[0] == ("n_Neg", ["X"], ["n_Y019999"])
    assert shape_of(model.graph.output[0]) == [None, 3]
