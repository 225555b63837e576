"""`ortboost bench`: what it times and reports, not how fast anything is."""

import json
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from tree_corpus import Case
from typer.testing import CliRunner

import ortboost
from ortboost import _passes
from ortboost._cli import app
from ortboost._errors import OrtboostError
from ortboost._optimize import batch_sizes
from ortboost._optimize.batch_sizes import Sweep
from ortboost._verify import measure
from ortboost.bench._forests import create_forest


@pytest.fixture(autouse=True)
def short_turns(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(measure, "_TURN_SECONDS", 1e-9)
    monkeypatch.setattr(batch_sizes, "time_in_turns", partial(measure.time_in_turns, seconds=0))


@pytest.fixture
def model():
    onnx.save(forest := create_forest(n_features=4, max_depth=3, n_estimators=2), "m.onnx")
    return forest


@pytest.fixture
def calls(monkeypatch):
    """The sessions and batches of each timing, which takes 6 ms on stock and 2 ms on ours."""
    seen = []

    def record(runs, batches, pause):
        assert (pause > 0) == (runs[0].func.__self__.get_session_options().intra_op_num_threads > 1)
        seen.append(([run.func.__self__ for run in runs], batches))
        return measure.Timing(0.006, 0.25), measure.Timing(0.002, 0.5)

    monkeypatch.setattr(batch_sizes, "time_in_turns", record)
    return seen


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)])


def sum_of(*shapes):
    inputs = [
        helper.make_tensor_value_info(f"x{index}", TensorProto.FLOAT, shape)
        for index, shape in enumerate(shapes)
    ]
    node = helper.make_node("Sum", [value.name for value in inputs], ["y"])
    graph = helper.make_graph([node], "sum", inputs, [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


@pytest.mark.usefixtures("model")
def test_the_real_command_prints_only_json_and_draws(cli, tmp_path):
    result = cli("bench", "m.onnx", "-b", 30, "--json", "--plot", "speed.svg")
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    (batch,) = report["batches"]
    assert (report["rewritten"], report["threads"]) == (True, 1)
    assert (batch["rows"], batch["wrong_rows"]) == (30, 0)
    assert batch["speedup"] == batch["stock"]["seconds"] / batch["ortboost"]["seconds"]
    assert f">{batch['speedup']:.1f}x<" in (tmp_path / "speed.svg").read_text()


@pytest.mark.usefixtures("model")
def test_the_table_has_a_line_for_each_default_size(calls):
    lines = [" ".join(line.split()) for line in bench("m.onnx").stdout.splitlines()]
    sizes = ["1", "10", "100", "1,000", "10,000"]
    assert lines[-5:] == [f"{rows} 6.00 ms 25% 2.00 ms 50% 3.0x" for rows in sizes]
    assert [len(batches[0]["X"]) for _, batches in calls] == [1, 10, 100, 1000, 10_000]
    assert len({batch["X"].tobytes() for batch in calls[0][1]}) > 100


@pytest.mark.parametrize("rewritten", [False, True])
def test_stock_is_timed_against_ours_with_the_given_rows_and_threads(model, calls, rewritten):
    onnx.save(ortboost.rewrite(model) if rewritten else model, "m.onnx")
    np.save("rows.npy", rows := np.arange(12.0).reshape(3, 4))
    assert bench("m.onnx", "--data", "rows.npy", "-b", 5, "--threads", 2).exit_code == 0
    ((sessions, batches),) = calls
    operators = [onnx.load_from_string(s._model_bytes).graph.node[0].op_type for s in sessions]
    assert operators == ["TreeEnsembleRegressor", "ForestRegressor"]
    assert [s.get_session_options().intra_op_num_threads for s in sessions] == [2, 2]
    np.testing.assert_array_equal(batches[0]["X"], rows[[0, 1, 2, 0, 1]])


@pytest.mark.parametrize(
    "name", ["sklearn_forest_binary", "sklearn_pipeline_mixed_columns", "lightgbm_binary"]
)
def test_corrected_classifiers_pipelines_and_zipmaps_pass_the_check(name):
    assert Sweep(Case(name).model, None, threads=1).measure(100).wrong_rows == 0


def test_wrong_answers_fail_the_command(model, monkeypatch):
    def apply_wrongly(proto, options, apply=_passes.apply):
        proto.graph.node[0].attribute.append(helper.make_attribute("base_values", [1.0]))
        return apply(proto, options)

    monkeypatch.setattr(_passes, "apply", apply_wrongly)
    result = bench("m.onnx", "-b", 7, "--json")
    assert json.loads(result.stdout)["batches"][0]["wrong_rows"] == 7
    assert "the answers differ in 7 rows of a batch" in str(result.exception)


@pytest.mark.parametrize(
    ("shapes", "sizes"),
    [
        ([["n", 3], [3]], [1, 10, 100, 1000, 10_000]),
        ([["n", 3, 224, 224]], [1, 10, 100]),
        ([["n", 3], ["m", 3]], [0]),
        ([[2, 3]], [0]),
    ],
)
def test_a_model_without_trees_has_batches_if_it_has_one_free_first_axis(shapes, sizes):
    sweep = Sweep(sum_of(*shapes), None, threads=1)
    assert sweep.batch_sizes([]) == sizes
    assert sweep.measure(sizes[0]).wrong_rows == 0


def test_a_fused_file_is_timed_as_it_is_against_standard_operators(calls):
    model = sum_of(["n", 64])
    steps = [("Sin", ["x0"], ["a"]), ("Mul", ["a", "x0"], ["b"]), ("Add", ["b", "a"], ["y"])]
    model.graph.node.pop()
    model.graph.node.extend(helper.make_node(*step) for step in steps)
    onnx.save(ortboost.rewrite(model, fuse=True), "m.onnx")
    report = json.loads(bench("m.onnx", "-b", 100, "--json").stdout)
    assert (report["rewritten"], report["batches"][0]["wrong_rows"]) == (True, 0)
    graphs = [onnx.load_from_string(session._model_bytes).graph for session in calls[0][0]]
    assert [{node.domain for node in graph.node} for graph in graphs] == [{""}, {"ai.ortboost"}]


def test_a_random_model_is_timed_unchecked():
    model = sum_of([20, 3])
    model.graph.node[0].op_type = "RandomNormalLike"
    sweep = Sweep(model, None, threads=1)
    sweep._ours.outputs({"x0": np.zeros((20, 3), np.float32)})
    assert sweep.measure(0).wrong_rows is None


def test_a_model_that_is_not_rewritten_says_so():
    onnx.save(sum_of([2, 3]), "m.onnx")
    assert "replaces no node" in bench("m.onnx").stdout


def test_sizes_that_cannot_run_are_refused(model):
    with pytest.raises(OrtboostError, match="at most 1,000,000,000 values"):
        Sweep(model, None, threads=1).batch_sizes([1, 10**12])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 8
    sweep = Sweep(model, None, threads=1)
    assert sweep.batch_sizes([]) == sweep.batch_sizes([8]) == [8]
    with pytest.raises(OrtboostError, match="takes only batches of 8"):
        sweep.batch_sizes([8, 9])


def test_a_model_that_stock_cannot_run_is_refused(model):
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = TensorProto.DOUBLE
    with pytest.raises(OrtboostError, match=r"nothing to compare with.*float64"):
        Sweep(model, None, threads=1)


@pytest.mark.parametrize("arguments", [["-b", 0], ["--threads", 0], ["--plot", "speed.txt"]])
def test_misuse_exits_with_2(arguments):
    assert bench("m.onnx", *arguments).exit_code == 2


@pytest.mark.usefixtures("model")
def test_a_plot_that_cannot_be_written_is_found_before_the_timing(calls):
    assert "no folder" in str(bench("m.onnx", "--plot", "absent/speed.png").exception)
    assert not calls
