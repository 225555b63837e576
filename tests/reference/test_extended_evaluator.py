"""The NumPy evaluator against the kernels in ONNX Runtime, and its own interface."""

import subprocess
import sys
import zlib

import numpy as np
import pytest
import tree_corpus
from fusion_checks import parse
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnx.reference.op_run import OpRun
from operator_runs import assert_same, make_model, make_node, open_session, random_floats, run

import ortboost
from ortboost._errors import OrtboostError
from ortboost._operators.catalog import SPECS
from ortboost._operators.expression import PRIMITIVES, ExpressionBuilder
from ortboost._passes.trees.nodes import is_forest_node
from ortboost.reference import ExtendedReferenceEvaluator

rngs = st.integers(0, 2**32).map(np.random.default_rng)
FUSED = [
    spec for spec in SPECS if not spec.name.startswith(("Elementwise", "Forest", "Table", "Tree"))
]


def evaluate(node, *arrays):
    inputs = [helper.make_empty_tensor_value_info(name) for name in node.input]
    return ExtendedReferenceEvaluator(make_model([node], inputs, node.output)).run(list(arrays))


def random_attributes(rng, spec):
    numbers = {"by": 0.1, "maskedValue": int(rng.integers(-1, 2))}
    return {
        a.name: str(rng.choice(a.choices))
        if a.choices
        else numbers.get(a.name, int(rng.integers(2)))
        for a in spec.attributes
    }


def random_inputs(rng, spec, dtype):
    rows, columns = rng.choice([1, 7, 33, 130], 2)
    match spec.name:
        case "Rotary":
            x = random_floats(rng, (2, rows, 2 * columns), dtype)
            return [x, np.array([columns] * 2)][: rng.integers(1, 3)]
        case "TriMatrix":
            return [np.array([rows, columns]), random_floats(rng, 3, dtype)]
        case "ScatterNDOfShape" | "MaskedScatterNDOfShape":
            depth = 1 if "Masked" in spec.name else rng.integers(1, 3)
            shape, batch = np.array([rows, columns]), (rng.integers(4), 9)
            indices = rng.integers(-shape[:depth], shape[:depth], (*batch, depth))
            return [shape, indices, rng.normal(size=(*batch, *shape[depth:])).astype(dtype)]
        case "SparseToDense":
            return run(make_node("DenseToSparse", 1), random_floats(rng, (rows, columns)))
    if not spec.types:
        fixed = helper.tensor_dtype_to_np_dtype(spec.inputs[0].type)
        return [random_floats(rng, (rows, columns), fixed)]
    shape = np.array([2, rng.integers(3), rows, columns])
    shapes = [shape, *(np.where(rng.random(4) < 0.4, 1, shape) for _ in spec.inputs[1:])]
    return [random_floats(rng, shapes[i], dtype) for i in rng.permutation(len(shapes))]


@pytest.mark.parametrize("spec", FUSED, ids=lambda spec: spec.name)
@settings(max_examples=8)
@given(rngs, st.sampled_from([np.float32, np.float16]))
def test_each_operator_agrees_with_its_kernel(spec, rng, dtype):
    arrays = random_inputs(rng, spec, dtype)
    domain = str(rng.choice(spec.domains))
    node = make_node(spec.name, len(arrays), domain, unknown=3, **random_attributes(rng, spec))
    found, expected = run(node, *arrays), evaluate(node, *arrays)
    if spec.name == "DenseToSparse":
        assert found[0].tobytes() == expected[0].tobytes()
    elif not any(spec.tolerance):
        assert_same(found, expected)
    elif dtype == np.float32:
        np.testing.assert_allclose(found, expected, *spec.tolerance, strict=True)
    else:
        np.testing.assert_allclose(found, expected, 2**-10, 2**-24, strict=True)


def test_every_operator_is_there_in_each_of_its_domains():
    known = {(op.op_domain, op.__name__) for op in ExtendedReferenceEvaluator.default_ops}
    assert known == {(domain, spec.name) for spec in SPECS for domain in spec.domains}


@pytest.mark.parametrize("op", [op for op in PRIMITIVES if op not in ("Input", "Constant")])
def test_each_step_agrees_with_the_kernel(op):
    rng, builder, arrays, arguments = np.random.default_rng(0), ExpressionBuilder(), [], []
    for kind in PRIMITIVES[op].arguments:
        if kind == "c":
            arguments.append(builder.constant(len(arguments) - 1.25))
            continue
        arguments.append(builder.input(TensorProto.BOOL if kind == "b" else TensorProto.FLOAT))
        arrays.append(rng.random(500) < 0.5 if kind == "b" else random_floats(rng, 500))
    result = builder.apply(op, *arguments)
    if PRIMITIVES[op].result == "b":
        result = builder.apply("BoolToFloat", result)
    node = builder.build(result).to_node([f"x{i}" for i in range(len(arrays))], ["y"])
    np.testing.assert_allclose(run(node, *arrays), evaluate(node, *arrays), 1e-6, 1e-37)


def test_integers_and_bfloat16():
    x = np.array([np.iinfo(np.int32).max, 2**24 + 1, -5], np.int32)
    assert_same(evaluate(make_node("NegXplus1", 1), x), run(make_node("NegXplus1", 1), x))
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    arrays = random_floats(np.random.default_rng(0), (3, 99)).astype(bfloat16)
    (found,) = evaluate(make_node("MulAdd", 3), *arrays)
    assert found.dtype == bfloat16
    expected = run(make_node("MulAdd", 3), *arrays.astype(np.float32), bfloat16=True)
    assert_same([found.astype(np.float32)], expected)


@pytest.mark.parametrize("case", tree_corpus.cases("export", "edge", "corrected"), ids=str)
def test_each_stored_forest_agrees_with_the_kernel(case):
    model = case.replaced_part()
    nodes = list(filter(is_forest_node, model.graph.node))
    assert nodes
    names = {name for node in nodes for name in (*node.input, *node.output)}
    names -= {value.name for value in model.graph.output}
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(names)))
    values = tree_corpus.outputs(open_session(model), case.feeds)
    for node in nodes:
        found = evaluate(node, *(values[name] for name in node.input))
        for name, ours in zip(node.output, found, strict=True):
            assert ours.dtype == values[name].dtype
            tree_corpus.assert_same_answers(ours, values[name], name)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b"X" + b[1:], "marker"),
        (lambda b: b[:8] + b"\x09" + b[9:], "format 9.*upgrade ortboost"),
        (lambda b: b[:-1], "checksum"),
        (lambda b: b[:12] + zlib.crc32(b[16:-1]).to_bytes(4, "little") + b[16:-1], "cut short"),
    ],
)
def test_a_damaged_forest_is_refused(damage, message):
    case = tree_corpus.Case("xgboost_regressor_missing")
    model = ortboost.rewrite(case.model)
    (stored,) = model.graph.initializer
    content = np.frombuffer(damage(numpy_helper.to_array(stored).tobytes()), np.uint8)
    stored.CopyFrom(numpy_helper.from_array(content, stored.name))
    with pytest.raises(OrtboostError, match=f"ForestRegressor: .*{message}"):
        ExtendedReferenceEvaluator(model).run(None, case.feeds)


def random_trees(rng, kind, columns, signed):
    """Four trees of three splits each, whose last child comes first in the list."""
    trees, leaves = np.repeat([5, 2, 9, 0], 7), np.tile([3, 4, 5, 6], 4)
    modes = rng.choice(["LEQ", "BRANCH_LT", "GTE", "BRANCH_GT", "EQ", "NEQ"], (4, 7)).astype(object)
    modes[:, 3:] = rng.choice(["F", "LEAF"], (4, 4))
    prefix = "class" if kind == "Classifier" else "target"
    attributes = {
        "nodes_treeids": trees,
        "nodes_nodeids": np.tile([0, 1, 2, 6, 3, 4, 5], 4),
        "nodes_truenodeids": np.tile([1, 3, 5, 0, 0, 0, 0], 4),
        "nodes_falsenodeids": np.tile([2, 4, 6, 0, 0, 0, 0], 4),
        "nodes_featureids": rng.integers(5, size=28),
        "nodes_values": rng.integers(-1, 2, 28).astype(float),
        "nodes_missing_value_tracks_true": rng.integers(2, size=28),
        f"{prefix}_treeids": np.repeat([5, 2, 9, 0], 4),
        f"{prefix}_nodeids": leaves,
        f"{prefix}_ids": rng.integers(columns, size=16),
        f"{prefix}_weights": rng.uniform(-0.2 * signed, 0.2, 16),
    }
    if rng.random() < 0.5:
        attributes["base_values"] = rng.uniform(0, 0.1, columns)
    if kind == "Classifier":
        attributes["classlabels_int64s"] = np.arange(max(columns, 2))
    lists = {name: values.tolist() for name, values in attributes.items()}
    transform = rng.choice(["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
    lists |= {"nodes_modes": ",".join(modes.ravel()), "post_transform": str(transform)}
    if kind == "Regressor":
        aggregate = rng.choice(["SUM", "AVERAGE", "MIN", "MAX"])
        lists |= {"n_targets": columns, "aggregate_function": str(aggregate)}
    return lists


@pytest.mark.parametrize("suffix", ["", "Sparse"])
@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
@settings(max_examples=40)
@given(rngs, st.integers(1, 3), st.booleans())
def test_onnx_extendeds_trees_agree_with_the_kernel(kind, suffix, rng, columns, signed):
    attributes = random_trees(rng, kind, columns, signed)
    node = make_node(
        f"TreeEnsemble{kind}{suffix}", 1, "onnx_extended.ortops.optim.cpu", **attributes
    )
    x = rng.choice(np.float32([-2, -1, 0, 0.5, 1, np.nan]), (60, 5))
    arrays = run(make_node("DenseToSparse", 1), x) if suffix else [x]
    for ours, theirs in zip(evaluate(node, *arrays), run(node, *arrays), strict=True):
        assert ours.dtype == theirs.dtype
        tree_corpus.assert_same_answers(ours, theirs)


@pytest.mark.parametrize(
    ("node", "arrays", "message"),
    [
        (make_node("AddAdd", 3), [np.ones(2), np.ones(3), np.ones(3)], "AddAdd: .*broadcast"),
        (make_node("Rotary", 1), [np.ones(3)], r"Rotary: .*even, not \(3,\)"),
        (make_node("Rotary", 1, side="up"), [np.ones(4)], "left, right, not 'up'"),
        (make_node("ScatterNDOfShape", 3), [[2], [[2]], [1.0]], "index 2 is out of bounds"),
        (make_node("SparseToDense", 1), [np.zeros(56, "f")], "marker must be 0xaaaaaaaa, not 0x0"),
    ],
)
def test_bad_input_names_the_operator_and_the_value(node, arrays, message):
    with pytest.raises(OrtboostError, match=message):
        evaluate(node, *map(np.asarray, arrays))


def test_attributes_have_yaourts_defaults():
    x = np.float32([0, 2])
    assert evaluate(make_node("Rotary", 1), x)[0].tolist() == [2, 0]
    assert evaluate(make_node("ReplaceZero", 1), x)[0].tolist() == [0, 2]


def test_our_operators_run_in_subgraphs_and_functions():
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { r = local.F<value = 5.0>(x) },
                   else_branch = e () => (float[2] r) { r = ai.ortboost.NegXplus1(x) }> }
        <domain: "local", opset_import: ["ai.ortboost": 1]> F <value> (p) => (q) {
        q = ai.ortboost.ReplaceZero<by: float = @value>(p) }"""
    model, x = parse(text, imports=', "ai.ortboost": 1, "local": 1'), np.float32([0, 2])
    evaluator = ExtendedReferenceEvaluator(model)
    assert evaluator.run([x, np.array(True)])[0].tolist() == [5, 2]
    assert evaluator.run(["y"], {"x": x, "c": np.array(False)})[0].tolist() == [1, -1]
    function = ExtendedReferenceEvaluator(model.functions[0])
    assert function.run(None, {"p": x}, attributes={"value": 3.0})[0].tolist() == [3, 2]
    assert evaluator.run(None, {"x": x, "c": np.array(True)}, intermediate=True)["y"][0] == 5


def scaling(name, factor):
    members = {"op_domain": "ai.ortboost", "_run": lambda self, x: (x * factor,)}
    return type(name, (OpRun,), members)


@pytest.mark.parametrize(("opset", "factor"), [(1, 1), (4, 3), (5, 5)])
def test_new_operators_win_in_the_newest_version_that_the_opset_allows(opset, factor):
    text = "g (float x) => (float y) { y = ai.ortboost.NegXplus1(x) }"
    model = parse(text, imports=f', "ai.ortboost": {opset}')
    versions = [scaling(f"NegXplus1_{n}", n) for n in (3, 1, 5)]
    (y,) = ExtendedReferenceEvaluator(model, new_ops=versions).run([np.ones(1, np.float32)])
    assert y == factor
    (kept,) = ExtendedReferenceEvaluator.filter_ops(model, versions, {"ai.ortboost": 3})
    assert (kept.__name__, kept.__base__) == ("NegXplus1", versions[0])


def test_it_runs_without_onnx_runtime_and_compiled_code(tmp_path):
    case = tree_corpus.Case("xgboost_regressor_missing")
    (path := tmp_path / "model.onnx").write_bytes(ortboost.rewrite(case.model).SerializeToString())
    code = f"""import sys, numpy
sys.modules["onnxruntime"] = sys.modules["ortboost._native"] = None
from ortboost.reference import ExtendedReferenceEvaluator
(y,) = ExtendedReferenceEvaluator({str(path)!r}).run(None, dict(numpy.load({str(case.data)!r})))
numpy.save({str(tmp_path / "y.npy")!r}, y)"""
    subprocess.run([sys.executable, "-c", code], check=True)
    tree_corpus.assert_same_answers(np.load(tmp_path / "y.npy"), *case.expected.values())
