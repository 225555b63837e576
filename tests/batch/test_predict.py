import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables import REGRESSOR, assert_scored, echo, numbered_rows, parse, write

from ortboost._cli.shared import read_data
from ortboost._inputs.table_options import TableOptions

MODEL = REGRESSOR.model


@pytest.mark.parametrize("threads", [1, 3])
def test_parquet_rows_keep_their_order_and_the_sessions_bits(command, threads):
    table, answers = numbered_rows(200_001)
    write("rows.parquet", table)
    options = ["-o", "out.parquet", "--keep", "id", "--threads", threads]
    printed = command("predict", MODEL, "rows.parquet", *options)
    assert re.fullmatch(
        r"Fed 5 columns by position: 'f0', 'f1', 'f2', 'f3', 'f4'.\n"
        r"Wrote 200,001 rows to out.parquet.\n"
        r"Starting and checking took .*s, and scoring .*s: [\d,]+ rows per second.\n",
        printed,
    )
    assert_scored("out.parquet", answers)


def test_csv_in_and_out_loses_no_bit(command):
    table, answers = numbered_rows(5_000)
    pyarrow.csv.write_csv(table, "rows.csv")
    report = json.loads(command("predict", MODEL, "rows.csv", "-o", "o.csv", "--keep=id", "--json"))
    assert (report["rows"], report["columns"]) == (5_000, ["id", "variable"])
    assert report["rows_per_second"] == 5_000 / report["scoring_seconds"]
    assert 0 < report["startup_seconds"] == report["seconds"] - report["scoring_seconds"]
    np.testing.assert_array_equal(
        np.loadtxt("o.csv", "f", delimiter=",", skiprows=1, usecols=1), answers
    )


def test_a_folders_files_are_matched_to_the_first_by_name(command):
    onnx.save(echo("float[N, 2]"), "model.onnx")
    write("rows/day=01/a.parquet", {"id": [1], "a": [1.0], "b": [2.0], "__index_level_0__": [9]})
    write("rows/day=01/b.parquet", pa.table({"id": [0], "a": [0], "b": [0]})[:0])
    write("rows/day=02/000_0", {"B": [4], "more": [0], "a": [3], "id": pa.array([2], "int8")})
    Path("rows/_SUCCESS").touch()
    command("predict", "model.onnx", "rows", "-o", "out.parquet", "--keep", "id,day")
    expected = {"id": [1, 2], "day": ["01", "02"], "y_0": [1, 3], "y_1": [2, 4]}
    assert pq.read_table("out.parquet").to_pydict() == expected


def test_a_named_pandas_index_is_not_a_feature(command):
    onnx.save(echo("float[N, M]"), "model.onnx")
    pd.DataFrame({"id": [7, 3, 9], "a": [1, 2, 4]}).set_index("id").to_parquet("rows.parquet")
    command("predict", "model.onnx", "rows.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"y": [1, 2, 4]}
    command("predict", "model.onnx", "rows.parquet", "-o", "out.parquet", "--keep", "id")
    assert pq.read_table("out.parquet").to_pydict() == {"id": [7, 3, 9], "y": [1, 2, 4]}


def test_a_fixed_batch_is_not_taken_for_targets(command):
    # The result's second axis has no known size, and is as long as the batch.
    text = """g (float[2, 2] x) => (float[2, S, 1] y) <bool[2] both = {1, 1}, int64[1] last = {2}>
        { m = ReduceMax<keepdims = 0>(x)  p = Cast<to = 9>(m)  k = Or(both, p)
          c = Compress<axis = 1>(x, k)  y = Unsqueeze(c, last) }"""
    onnx.save(parse(text), "model.onnx")
    write("rows.parquet", {"a": [1, 3], "b": [2, 4]})
    command("predict", "model.onnx", "rows.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"y_0_0": [1, 3], "y_1_0": [2, 4]}


@pytest.mark.parametrize("key", [pa.array([b"\xff"]), pa.array([bytes(16)], pa.uuid()), [[1]]])
def test_a_kept_column_that_csv_cannot_hold_is_named(command, key):
    onnx.save(echo("float[N, 1]"), "model.onnx")
    write("rows.parquet", {"key": key, "a": [1]})
    with pytest.raises(ValueError, match=r"^CSV cannot hold column 'key'"):
        command("predict", "model.onnx", "rows.parquet", "-o", "out.csv", "--keep", "key")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": [1], "b": [1]}, "there is no column 'a'"),
        ({"id": [[7]], "a": [1]}, "column 'id' is list.*, but int64 in rows/1.parquet"),
        ({"id": [1] * 70_000, "a": ["1"] * 69_999 + ["x"]}, "row 70,000 of column 'a' holds 'x'"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
    ],
)
def test_a_failed_job_names_the_file_and_leaves_the_old_output(command, second, message):
    onnx.save(echo("float[N, 1]"), "model.onnx")
    write("rows/1.parquet", {"id": [1], "a": [1]})
    path = Path("rows/2.parquet")
    path.write_bytes(second) if isinstance(second, bytes) else write(path, second)
    Path("out.csv").write_text("old")
    with pytest.raises(ValueError, match=f"^rows/2.parquet: {message}"):
        command("predict", "model.onnx", "rows", "-o", "out.csv", "--keep", "id")
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "out.csv", "rows"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rows/1.parquet -o rows/../rows/1.parquet", "would overwrite the input"),
        ("link.parquet -o rows/1.parquet", "would overwrite the input"),
        ("rows -o rows/out.parquet", "is inside the input"),
        ("links -o rows/1.parquet", "would overwrite the input links/1"),
        ("rows -o out.xlsx", "must be a file named .parquet or .csv"),
        ("rows -o missing/out.csv", "there is no folder missing"),
        ("rows.csv -o out --engine ray", "Ray reads Parquet"),
        ("rows/1.parquet -o rows --engine ray", "exists: name a new folder"),
    ],
)
def test_outputs_that_are_refused(command, arguments, message):
    write("rows/1.parquet", numbered_rows(1)[0])
    Path("link.parquet").symlink_to("rows/1.parquet")
    Path("links").mkdir()
    Path("links/1").symlink_to("../rows/1.parquet")
    Path("rows.csv").touch()
    with pytest.raises(ValueError, match=message):
        command("predict", MODEL, *arguments.split(), "--keep=id")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_job_leaves_nothing(tmp_path, number):
    write(tmp_path / "rows/0", numbered_rows(200_000)[0])
    for copy in range(1, 300):
        (tmp_path / f"rows/{copy}").symlink_to("0")
    with subprocess.Popen(
        [sys.executable, "-m", "ortboost", "predict", MODEL, "rows", "-oout.csv", "--keep=id"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        while job.poll() is None and not any(tmp_path.glob(".*/out.csv")):
            time.sleep(0.01)
        job.send_signal(number)
        assert (job.stderr.read(), job.wait()) == (b"", 128 + number)
    assert [path.name for path in tmp_path.iterdir()] == ["rows"]


def test_data_for_the_other_commands_is_a_tables_first_rows(tmp_path):
    table, _ = numbered_rows(100_050)
    write(tmp_path / "rows.parquet", table)
    (x,) = read_data(MODEL, tmp_path / "rows.parquet", TableOptions(keep=["id"])).values()
    np.testing.assert_array_equal(x.T, [column[:100_000] for column in table.columns[1:]])


@pytest.mark.parametrize("arguments", ["optimize -o fast.onnx", "bench -b 10", "profile"])
def test_the_other_commands_read_tables(command, arguments):
    name, *options = arguments.split()
    table, _ = numbered_rows(20)
    pyarrow.csv.write_csv(table, "rows.csv")
    assert json.loads(command(name, MODEL, *options, "--data=rows.csv", "--keep=id", "--json"))
    with pytest.raises(ValueError, match=r"rows\.csv: the model takes \d+ columns"):
        command(name, MODEL, *options, "--data=rows.csv")
