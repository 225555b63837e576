"""No command loses a file of the user's. Every output of every command goes through each test."""

import errno
import os
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path
from typing import get_type_hints

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from onnx import helper, numpy_helper
from traced_models import record
from tree_models import model_of, regressor_node
from typer.testing import CliRunner

from ortboost._cli import app
from ortboost._figures import saving
from ortboost._onnx import model_files
from ortboost._traces import models
from ortboost._verify import measure

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these are POSIX's links and modes")

# Each command line, which ends with its output, and the files that it reads besides m.onnx's.
COMMANDS = {
    "optimize m.onnx --no-fuse --data x.csv --output out.onnx": ["x.csv"],
    "restore m.onnx --output out.onnx": [],
    "predict m.onnx rows --output out.csv": ["rows/1.parquet"],
    "predict m.onnx x.csv --output out.parquet": ["x.csv"],
    "bench m.onnx --data rows -b 1 --plot out.svg": ["rows/1.parquet"],
    "profile m.onnx --compare trace.json --save-trace out.json": ["trace.json"],
    "profile m.onnx --data x.npy --plot out.svg": ["x.npy"],
    "explain m.txt five.parquet --plot out.svg": ["m.txt", "five.parquet"],
    "restore m.txt --output out.onnx": ["m.txt"],
    "draw m.onnx --profile trace.json --output out.dot": ["trace.json"],
}
every_command = pytest.mark.parametrize("line", COMMANDS)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = numpy_helper.from_array(np.eye(2, dtype=np.float32), "w")
    product = helper.make_node("MatMul", ["x", "w"], ["h"])
    model = model_of(product, regressor_node(source="h"), shape=[None, 2], initializer=[weights])
    record(model, tmp_path).rename("trace.json")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    Path("x.csv").write_text("a,b\n0,2\n3,4\n")
    np.save("x.npy", np.eye(2))
    trained = Path(__file__).parent / "trainers/corpus/lightgbm_sqrt"
    shutil.copy(trained / "model.txt", "m.txt")
    shutil.copy(trained / "rows.parquet", "five.parquet")
    Path("rows").mkdir()
    pq.write_table(pa.table({"a": [0, 3], "b": [2, 4]}), "rows/1.parquet")
    # Neither the times nor the pictures matter here.
    monkeypatch.setattr(models, "_MAX_TURNS", 1)
    monkeypatch.setattr(measure, "perf_counter", iter(range(10**6)).__next__)
    monkeypatch.setattr(saving.Figure, "savefig", lambda _, path: path.write_text("a picture"))


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def output_of(line):
    return Path(line.split()[-1])


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_every_option_that_names_an_output_is_listed():
    """An option that takes a path is an output, unless it is known to be an input."""
    paths = {
        (command.callback.__name__, name)
        for command in app.registered_commands
        for name, kind in get_type_hints(command.callback).items()
        if kind in (Path, Path | None) and name not in ("model", "data", "expect", "profile")
    }
    outputs = {(command, f"--{name.replace('_', '-')}") for command, name in paths}
    assert outputs == {(line.split()[0], line.split()[-2]) for line in COMMANDS}


@every_command
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_replaced_under_any_name(line, link):
    may_replace_the_model = output_of(line).suffix == ".onnx"
    of_model = ["w.bin"] if may_replace_the_model else ["w.bin", "m.onnx"]
    for name in COMMANDS[line] + (of_model if "m.onnx" in line else []):
        link(name, output_of(line))
        before = contents()
        with pytest.raises(
            ValueError, match=f"would overwrite the input {name}$|is inside the input"
        ):
            run(line)
        assert contents() == before
        output_of(line).unlink()


@every_command
def test_a_link_stays_and_its_target_keeps_its_mode(line):
    Path("elsewhere").mkdir()
    (target := Path("elsewhere/private")).write_text("old")
    target.chmod(0o600)
    output_of(line).symlink_to(target)
    before = contents()
    run(line)
    assert output_of(line).readlink() == target
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    after = contents()
    assert {path for path in after if after[path] != before.get(path)} == {target, output_of(line)}


@contextmanager
def full_disk():
    """No file can grow past a few bytes. Python ignores the signal, so the write fails."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@every_command
def test_a_full_disk_is_an_error_and_the_old_file_stays(line):
    output_of(line).write_text("old")
    before = contents()
    with pytest.raises((OSError, ValueError)) as caught, full_disk():
        run(line)
    if line.startswith("profile"):
        assert "could not write the whole trace" in str(caught.value)
    else:
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(output_of(line)))
    assert contents() == before


def test_the_data_is_not_replaced_but_the_model_may_be():
    with pytest.raises(ValueError, match=r"the output x\.csv would overwrite the input x\.csv"):
        run("optimize m.onnx --data x.csv -o x.csv")
    before = Path("m.onnx").read_bytes()
    run("restore m.onnx -o m.onnx")
    assert before != Path("m.onnx").read_bytes()


def test_the_data_file_of_a_huge_output_does_not_replace_that_of_a_renamed_input(monkeypatch):
    weights = numpy_helper.from_array(np.eye(32, dtype=np.float32), "w")
    model = model_of(helper.make_node("MatMul", ["x", "w"], ["y"]), initializer=[weights])
    onnx.save(model, "renamed.onnx", save_as_external_data=True, location="big.onnx.data")
    monkeypatch.setattr(model_files, "_PROTOBUF_LIMIT", 0)
    before = contents()
    with pytest.raises(ValueError, match=r"would overwrite the input big\.onnx\.data"):
        run("restore renamed.onnx -o big.onnx")
    assert contents() == before
    for _ in range(2):
        run("restore renamed.onnx -o new.onnx")
    assert Path("new.onnx.data").read_bytes() == weights.raw_data


def test_a_name_that_the_console_cannot_show_does_not_fail_the_command(cli):
    result = cli(
        "restore", "m.onnx", "-o", "模型.onnx", env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (result.returncode, result.stdout) == (0, "Wrote \\u6a21\\u578b.onnx.\n")
