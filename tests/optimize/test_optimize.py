import json
import os
import signal
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from tree_corpus import Case, cases, ours, stock
from tree_models import classifier_node, dictionary_model, model_of, regressor_node

import ortboost
from ortboost import _cli as command_line
from ortboost._inputs.random_rows import draw_samples
from ortboost._optimize import optimizing
from ortboost._passes.trees import replace as trees
from ortboost._verify.measure import Timing

XGB = Case("xgboost_regressor_missing")


@pytest.fixture
def timings(monkeypatch):
    """Replace the clock: the original takes timings[0] seconds, and the rewritten timings[1]."""
    seconds = [2.0, 1.0]

    def time_runners(runners, *_, **__):
        return [Timing(seconds[i > 0 or len(runners) == 1], 0) for i in range(len(runners))]

    monkeypatch.setattr(optimizing, "time_runners", time_runners)
    return seconds


@pytest.fixture
def run_main(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        monkeypatch.setattr(sys, "argv", ["ortboost", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            command_line.main()
        return stop.value.code, capsys.readouterr().out

    return run


@pytest.mark.oldest_ort
def test_the_command_writes_a_model_that_restore_turns_back(cli, tmp_path):
    result = cli("optimize", XGB.model, "-o", "fast.onnx")
    assert result.returncode == 0, result.stderr
    batches = ("1 row", "10 rows", "100 rows", "10,000 rows")
    for words in ("replaced", "largest difference 0", *batches, "load", "file size"):
        assert words in result.stdout
    assert 'ortboost.InferenceSession("fast.onnx")' in result.stdout
    XGB.check(ortboost.InferenceSession(tmp_path / "fast.onnx"))
    assert cli("restore", "fast.onnx", "-o", "back.onnx").returncode == 0
    XGB.check(stock(tmp_path / "back.onnx"))


@pytest.mark.parametrize("case", cases("export", "corrected"), ids=lambda case: case.name)
def test_every_real_export_passes_the_check_on_drawn_rows_and_on_data(case, timings):
    for data in (None, case.data):
        report = ortboost.optimize(case.model, data)
        assert report.status == "optimized", report
    case.check(ours(report.model))


def test_the_report_names_a_middle_size_that_became_slower(monkeypatch):
    def time_runners(runners, samples, rows, **_):
        return [Timing(1.0, 0), Timing(2.0 if rows == 10 else 0.5, 0)]

    monkeypatch.setattr(optimizing, "time_runners", time_runners)
    assert "The new model is slower for 10 rows." in str(ortboost.optimize(XGB.model))


def shift_a_threshold(node):
    (values,) = (a.floats for a in node.attribute if a.name == "nodes_values")
    values[0] = np.nextafter(np.float32(values[0]), np.float32(np.inf))


def forget_missing_values(node):
    node.attribute.remove(next(a for a in node.attribute if "missing" in a.name))


@pytest.mark.parametrize("case", [XGB, Case("lightgbm_regressor_missing")], ids=["LT", "LEQ"])
@pytest.mark.parametrize("fault", [shift_a_threshold, forget_missing_values])
def test_a_wrong_rewrite_is_caught_and_nothing_is_written(
    case, fault, monkeypatch, run_main, tmp_path
):
    def read_wrongly(node, read=trees.read_tree_node, **setting):
        fault(node)
        return read(node, **setting)

    monkeypatch.setattr(trees, "read_tree_node", read_wrongly)
    (output := tmp_path / "fast.onnx").write_text("precious")
    code, text = run_main("optimize", case.model, "-o", output)
    assert (code, output.read_text()) == (1, "precious")
    assert "The answers differ" in text
    assert ortboost.optimize(case.model).model == onnx.load(case.model)


def test_corrected_rows_are_counted(timings):
    case = Case("catboost_binary_with_bias")
    wrong = stock(case.model).run(None, case.feeds)[0] != case.expected["label"]
    report = json.loads(ortboost.optimize(case.model, case.feeds).to_json())
    assert report["nodes"][0]["outcome"] == "corrected"
    assert wrong.sum() <= report["check"]["rows_corrected"] <= len(wrong)
    assert wrong.any()


def test_no_gain_keeps_the_original_and_says_so(timings, run_main, tmp_path):
    timings[1] = 3.0
    code, text = run_main("optimize", XGB.model, "-o", "same.onnx")
    assert (code, onnx.load(tmp_path / "same.onnx")) == (0, onnx.load(XGB.model))
    assert "Nothing to gain" in text
    assert "Nothing to gain" in str(ortboost.optimize(ortboost.rewrite(XGB.model)))


@pytest.mark.parametrize(
    ("node", "data", "doubt"),
    [
        (regressor_node([(0, "LEQ", 0, np.nan, np.nan)]), None, "every value of 'y' is NaN"),
        (regressor_node([(0, "LEQ", 0, np.inf, np.nan)]), None, "'y' is NaN or infinite"),
        (regressor_node([(0, "LEQ", 0, 1.0, 1.0)]), None, "'y' is the same in all 10,000 rows"),
        (regressor_node(), np.float32([[7], [8]]), "'y' is the same in all 2 rows"),
        (regressor_node(), np.float32([[7]]), None),
        (regressor_node([(0, "LEQ", 0, 1.0, np.nan)]), None, None),
        (classifier_node([(0, "LEQ", 0, 1.0, 2.0)], [0, 1, 2]), None, None),
    ],
    ids=["NaN", "infinite", "equal", "equal data", "one row", "some NaN", "equal labels"],
)
def test_answers_that_could_show_no_fault_are_the_reports_first_line(node, data, doubt, timings):
    report = ortboost.optimize(model_of(node), data)
    first_line, warning = (
        str(report).splitlines()[0],
        json.loads(report.to_json())["check"]["warning"],
    )
    if doubt:
        assert doubt in warning
        assert first_line == f"WARNING: {warning}"
    else:
        assert warning is None
        assert "WARNING" not in str(report)


@pytest.mark.parametrize("keys", [("age", "city=Oslo", "income"), tuple(range(10, 3000))])
def test_a_dict_vectorizer_is_checked_on_drawn_dictionaries_or_on_the_users(keys, timings):
    model, rows = dictionary_model(keys), [{keys[-1]: 2000.0}, {keys[0]: 1.0}, {}]
    samples = draw_samples(model, rows=500)
    drawn = [samples.batch(row, 1)["x"] for row in range(500)]
    assert max(map(len, drawn)) < 100
    assert {1000, 0} <= {row.get(keys[-1], 0) for row in drawn}
    report = ortboost.optimize(model, rows)
    assert (report.status, report.check.rows, report.check.doubt) == ("optimized", 3, "")
    assert ours(report.model).run(None, {"x": rows[0]})[0].tolist() == [[2]]


def test_drop_zipmap_is_suggested_and_gives_a_matrix(timings):
    case = Case("lightgbm_binary")
    assert "--drop-zipmap" in str(ortboost.optimize(case.model))
    report = ortboost.optimize(case.model, drop_zipmap=True)
    assert "--drop-zipmap" not in str(report)
    matrix = ours(report.model).run(None, case.feeds)[1]
    np.testing.assert_allclose(matrix, case.expected["probabilities"], atol=1e-6)


def test_a_fixed_batch_size_is_fed_in_batches(timings):
    report = ortboost.optimize(model_of(regressor_node(), shape=[4, 1]), np.arange(10.0))
    assert json.loads(report.to_json())["measurements"][0]["name"] == "4 rows"
    assert report.check.rows == 10


def test_drawn_rows_reach_thresholds_behind_preprocessing():
    other = helper.make_tensor_value_info("other", TensorProto.FLOAT, [None, 1])
    nodes = [
        helper.make_node("Scaler", ["x"], ["s"], domain="ai.onnx.ml", offset=[1000.0], scale=[0.5]),
        helper.make_node("Concat", ["other", "s"], ["both"], axis=1),
        regressor_node([(1, "LEQ", 8, 1.0, 2.0)], source="both"),
    ]
    x = draw_samples(model_of(*nodes, shape=[None, 1], inputs=[other])).arrays["x"]
    assert np.isnan(x).any()
    assert set(np.sign(x[~np.isnan(x)] - 1016)) == {-1, 0, 1}
    assert np.nanmax(np.abs(x - 1016)) < 1e-3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"a,b\n1,2\n", "is not an ONNX model"),
        (XGB.model.read_bytes()[:999], "is cut short"),
        (
            model_of(regressor_node()).SerializeToString().replace(b"\5trees", b"\5tr\xe9es"),
            "UTF-8",
        ),
        (
            model_of(regressor_node()).SerializeToString().replace(b"\x12\1y", b"\x12\1z"),
            "no node makes its output 'y'",
        ),
    ],
    ids=["missing", "empty", "text", "cut", "name", "output"],
)
def test_a_bad_model_file_is_one_line_and_the_output_stays(content, message, run_main, tmp_path):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    (output := tmp_path / "out.onnx").write_text("precious")
    for command in ("optimize", "restore"):
        error, _ = run_main(command, "m.onnx", "-o", output)
        assert error.startswith("error: m.onnx")
        assert message in error
        assert "\n" not in error
    assert output.read_text() == "precious"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((5, 2)), r"has the shape \[\?, 3\], but the data has \[5, 2\]"),
        (np.zeros((0, 3)), "no rows"),
        (np.full((5, 3), "a"), "takes float32, but the data is <U1"),
        (np.full((5, 3), None), "holds pickled objects"),
    ],
    ids=["columns", "rows", "text", "objects"],
)
def test_bad_data_names_the_cause(data, message, tmp_path):
    np.save(tmp_path / "x.npy", data)
    with pytest.raises(ValueError, match=message):
        ortboost.optimize(model_of(regressor_node(), shape=[None, 3]), tmp_path / "x.npy")


def test_data_is_taken_however_numpy_saved_it(timings, tmp_path):
    (x,) = XGB.feeds.values()
    np.save(tmp_path / "double.npy", np.asfortranarray(x, ">f8"))
    np.savez_compressed(tmp_path / "unnamed.npz", x)
    for name in ("double.npy", "unnamed.npz"):
        assert ortboost.optimize(XGB.model, tmp_path / name).check.rows == len(x)


def test_too_few_columns_are_named_without_onnxruntimes_source_code():
    model = model_of(regressor_node([(3, "LEQ", 0, 1.0, 2.0)]))
    with pytest.raises(ValueError, match=r"fails on these inputs: [^/]*\b3\b") as error:
        ortboost.optimize(model, np.zeros((5, 2)))
    assert "::" not in str(error.value)


def test_a_model_that_stock_cannot_open_is_not_blamed_on_the_rewrite():
    unknown = helper.make_node("NoSuchOperator", ["x"], ["z"])
    with pytest.raises(ValueError, match="cannot open the original model"):
        ortboost.optimize(model_of(unknown, regressor_node(source="z")))


def test_a_damaged_array_header_names_the_file(tmp_path):
    np.save(path := tmp_path / "x.npy", np.zeros((5, 3)))
    path.write_bytes(path.read_bytes().replace(b"}", b" "))
    with pytest.raises(ValueError, match=r"x\.npy is not a \.npy or \.npz file"):
        ortboost.optimize(XGB.model, path)


def test_a_vector_is_one_row_of_an_input_with_no_declared_shape(timings):
    model = model_of(regressor_node([(2, "LEQ", 0, 1.0, 2.0)]), shape=None)
    assert ortboost.optimize(model, np.ones(3)).check.rows == 1


def test_an_output_that_is_a_pipe_or_a_folder_is_refused_and_stays(run_main, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "device or pipe" in run_main("restore", XGB.model, "-o", pipe)[0]
    assert pipe.is_fifo()
    assert run_main("optimize", XGB.model, "-o", tmp_path)[0] == 2
