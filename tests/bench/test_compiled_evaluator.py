import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops.aionnxml import op_tree_ensemble_helper
from tree_corpus import Case, assert_same_answers, cases

from ortboost._errors import OrtboostError
from ortboost._passes.zipmap import drop_zipmaps
from ortboost.bench._forests import create_forest
from ortboost.reference import CReferenceEvaluator

ROWS = {"X": np.random.default_rng(0).standard_normal((20, 4), np.float32)}


@pytest.fixture
def model():
    return create_forest(n_features=4, max_depth=3, n_estimators=2)


@pytest.fixture
def no_python_trees(monkeypatch):
    monkeypatch.delattr(op_tree_ensemble_helper.TreeEnsemble, "leave_index_tree")


@pytest.mark.usefixtures("no_python_trees")
@pytest.mark.parametrize(
    "case",
    [*cases("export", "corrected"), Case("integer_inputs"), Case("v5_small_sets")],
    ids=lambda case: case.name,
)
def test_the_corpus_gives_its_answers(case):
    drop_zipmaps(model := onnx.load(case.model))  # ONNX's evaluator has no ZipMap.
    evaluator = CReferenceEvaluator(model)
    for name, value in zip(evaluator.output_names, evaluator.run(None, case.feeds), strict=True):
        assert_same_answers(value, case.expected[name], name)


@pytest.mark.parametrize(
    "x", [ROWS["X"], ROWS["X"].astype(float), ROWS["X"][0], np.asfortranarray(ROWS["X"])]
)
def test_types_and_shapes_are_those_of_the_base_class(model, x):
    (expected,) = ReferenceEvaluator(model).run(None, {"X": x})
    (scores,) = CReferenceEvaluator(model).run(None, {"X": x})
    np.testing.assert_allclose(scores, expected, rtol=1e-6, strict=True)


def test_a_disputed_node_is_left_to_the_base_class(model):
    model.graph.node[0].attribute.append(helper.make_attribute("base_values", [1.0]))
    (targets,) = (field for field in model.graph.node[0].attribute if field.name == "n_targets")
    targets.i = 2
    (expected,) = ReferenceEvaluator(model).run(None, ROWS)
    np.testing.assert_array_equal(CReferenceEvaluator(model).run(None, ROWS)[0], expected)


@pytest.mark.parametrize("linked", [False, True])
def test_trees_run_inside_a_function(model, linked, request):
    (plain,) = CReferenceEvaluator(model).run(None, ROWS)
    node = model.graph.node.pop()
    if linked:
        node.attribute.add(name="base_values", ref_attr_name="b", type=onnx.AttributeProto.FLOATS)
    else:
        request.getfixturevalue("no_python_trees")
    signature = (["X"], ["variable"])
    function = helper.make_function("local", "F", *signature, [node], model.opset_import, ["b"])
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.graph.node.append(helper.make_node("F", *signature, domain="local", b=[1000.0]))
    (scores,) = CReferenceEvaluator(model).run(None, ROWS)
    np.testing.assert_allclose(scores, plain + 1000 * linked, rtol=1e-6)


def test_the_callers_operators_win(model):
    class TreeEnsembleRegressor(OpRun):
        op_domain = "ai.onnx.ml"

        def _run(self, x, **_):
            return (x,)

    (result,) = CReferenceEvaluator(model, new_ops=[TreeEnsembleRegressor]).run(None, ROWS)
    np.testing.assert_array_equal(result, ROWS["X"])
    assert all(issubclass(operator, OpRun) for operator in CReferenceEvaluator.default_ops())


def test_a_malformed_forest_and_a_narrow_input_are_errors(model):
    with pytest.raises(ValueError, match="column"):
        CReferenceEvaluator(model).run(None, {"X": ROWS["X"][:, :1]})
    next(f for f in model.graph.node[0].attribute if f.name == "nodes_truenodeids").ints[0] = 99
    with pytest.raises(OrtboostError, match="TreeEnsembleRegressor 'variable'"):
        CReferenceEvaluator(model)
