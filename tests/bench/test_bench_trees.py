import re

import numpy as np
import onnx
import onnxruntime
import pytest

from ortboost import _native
from ortboost.bench import Engine, EngineCython, bench_trees, create_decision_tree, create_engine
from ortboost.bench._forests import create_forest
from ortboost.reference import CReferenceEvaluator

NAMES = [
    "onnxruntime",
    "CReferenceEvaluator",
    "onnxruntime-customops",
    "cython",
    "cython-customops",
]
SMALL = {"max_depth": 3, "n_estimators": 2, "n_features": 4, "batch_size": 10, "number": 2}


def attributes(model):
    (node,) = model.graph.node
    return {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}


def test_a_decision_tree_is_one_valid_node_of_that_depth():
    model = create_decision_tree(n_features=5, max_depth=4)
    onnx.checker.check_model(model, full_check=True)
    fields = attributes(model)
    assert set(fields["nodes_modes"]) == {b"BRANCH_LEQ", b"LEAF"}
    assert set(fields["nodes_treeids"]) == {0}
    depths = {0: 0}
    for node, mode in enumerate(fields["nodes_modes"]):
        for side in ("true", "false") * (mode != b"LEAF"):
            depths[fields[f"nodes_{side}nodeids"][node]] = depths[node] + 1
    assert max(depths.values()) == 4

    session = onnxruntime.InferenceSession(model.SerializeToString())
    signature = [(v.name, v.shape) for v in (*session.get_inputs(), *session.get_outputs())]
    assert signature == [("X", [None, 5]), ("variable", [None, 1])]


def test_the_copies_in_a_forest_shuffle_the_tests_of_inner_nodes_only():
    fields = attributes(create_forest(n_features=6, max_depth=5, n_estimators=2))
    tests = zip(*(fields[f"nodes_{k}"] for k in ("modes", "featureids", "values")), strict=True)
    first, second = np.array(list(tests), object).reshape(2, -1, 3).tolist()
    assert first != second
    assert sorted(first) == sorted(second)
    assert [mode for mode, _, _ in first] == [mode for mode, _, _ in second]


@pytest.mark.parametrize("name", [*NAMES, "onnxruntime-customop", "cython-customop"])
def test_each_engine_gives_the_bits_of_stock_and_leaves_the_model_alone(name):
    model = create_forest(n_features=6, max_depth=5, n_estimators=3)
    before = model.SerializeToString()
    feeds = {"X": np.random.default_rng(0).standard_normal((40, 6), np.float32)}
    engine = create_engine(name, model, feeds)
    (expected,) = onnxruntime.InferenceSession(before).run(None, feeds)
    (scores,) = engine.run(None, feeds)
    np.testing.assert_array_equal(scores, expected, strict=True)
    assert engine.name == name
    assert model.SerializeToString() == before

    is_cython = name.startswith("cython")
    assert type(engine) is (EngineCython if is_cython else Engine)
    assert isinstance(engine.sess_, _native.OrtSession) == is_cython
    assert isinstance(engine.sess_, CReferenceEvaluator) == (name == "CReferenceEvaluator")


@pytest.mark.parametrize("name", [name for name in NAMES if name != "CReferenceEvaluator"])
def test_only_the_customop_engines_run_our_operator(name):
    model = create_forest(n_features=6, max_depth=5, n_estimators=1)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "columns"
    engine = create_engine(name, model, None)
    operator = "ForestRegressor" if "customop" in name else "TreeEnsembleRegressor"
    with pytest.raises(Exception, match=f"running {operator} node"):
        engine.run(None, {"X": np.zeros((1, 1), np.float32)})


def test_there_is_a_record_for_each_repeat_and_engine(capsys):
    records = bench_trees(**SMALL)
    assert [(r["repeat"], r["name"]) for r in records] == [(i, n) for i in (0, 1) for n in NAMES]
    keys = "name repeat duration n_estimators number n_features max_depth batch_size"
    for record in records:
        assert " ".join(record) == keys
        assert SMALL.items() <= record.items()
        assert record["duration"] > 0
    assert capsys.readouterr().out == ""


def test_every_call_gets_the_same_rows(monkeypatch):
    seen = []
    monkeypatch.setattr(Engine, "run", lambda _, __, feeds: seen.append(feeds["X"].tobytes()))
    bench_trees(**SMALL, warmup=3, repeat=2, engine_names=NAMES[:2])
    assert (len(seen), len(set(seen))) == (2 * 2 * (3 + 2), 1)


def test_verbose_and_profile_print(capsys):
    (record,) = bench_trees(**SMALL, engine_names=["cython-customop"], repeat=1, verbose=2)
    lines = capsys.readouterr().out.splitlines()
    assert all(re.match(r" \[bench_trees\] \d\d:\d\d:\d\d", line) for line in lines)
    assert lines[-2].endswith(f"test 'cython-customop' duration={record['duration']}")

    bench_trees(**SMALL, engine_names=["onnxruntime"], profile=True)
    assert "Ordered by: cumulative time" in capsys.readouterr().out


def test_an_unknown_engine_gets_the_choices():
    with pytest.raises(NotImplementedError, match=f"'ort': choose from {', '.join(NAMES)}$"):
        bench_trees(engine_names=["onnxruntime", "ort"])
    with pytest.raises(NotImplementedError, match="choose from"):
        create_engine("ort", onnx.ModelProto(), {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"number": 0}, "number must be an integer of at least 1, got 0"),
        ({"batch_size": 1e4}, "batch_size must be an integer"),
        ({"max_depth": 40}, r"at most 134,217,728, got 2\*\*40 \* 100"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bench_trees(**arguments)
