"""Real Ray, in a network namespace that has only loopback."""

import ipaddress
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import REGRESSOR, assert_scored, numbered_rows, recipe

# Its own process ids too, so that no part of Ray outlives a trial.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


@pytest.fixture
def trial(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this system allows no network namespace, or lacks unshare or ip")
    shutil.copy(REGRESSOR.model, tmp_path / "model.onnx")
    (tmp_path / "rows").mkdir()

    def run(name):
        script = Path(__file__).with_name("ray_trials.py")
        # Ray's sockets need a shorter path than tmp_path.
        with tempfile.TemporaryDirectory() as home:
            subprocess.run(
                [*ISOLATED, sys.executable, script, name],
                cwd=tmp_path,
                env=os.environ | {"HOME": home, "RAY_TMPDIR": home},
                check=True,
                timeout=600,
            )
        return json.loads((tmp_path / "seen.json").read_text())

    return run


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_each_row_comes_out_once_when_one_of_two_workers_is_killed(trial, tmp_path):
    table, answers = numbered_rows(6_000_000)
    pq.write_table(table[:1_000_001], tmp_path / "rows/a.parquet", row_group_size=100_000)
    pq.write_table(table[1_000_001:], tmp_path / "rows/b.parquet", row_group_size=250_000)
    # A restarted worker must find a model of this size in Ray's object store.
    model = onnx.load(REGRESSOR.model)
    model.doc_string = "." * 1_000_000
    onnx.save(model, tmp_path / "model.onnx")
    seen = trial("kill_a_worker")

    assert seen["status"] == 0
    assert "listening" in seen, "two workers were never busy at once, so none was killed"
    assert json.loads(seen["printed"])["rows"] == len(answers)
    assert_scored(tmp_path / "out", answers)
    assert not seen["output_visible"]
    assert not any(tmp_path.glob("**/.ortboost-*"))

    assert seen["listening"]
    assert all(map(is_loopback, seen["listening"]))
    assert any("--node_ip_address=127.0.0.1" in program for program in seen["programs"])
    assert not any("dashboard.py" in program for program in seen["programs"])
    assert seen["environment"]["RAY_USAGE_STATS_ENABLED"] == "0"


def test_a_cluster_reports_a_bad_cell_and_runs_the_manuals_recipe(trial, tmp_path):
    table, answers = numbered_rows(100)
    pq.write_table(table, tmp_path / "rows.parquet")
    text = pa.array(["1"] * 76 + ["oops"] * 24)
    pq.write_table(table.set_column(1, "f0", text), tmp_path / "rows/a", row_group_size=10)
    (tmp_path / "recipe.py").write_text(recipe("Scorer(") + recipe("ray.data"))
    seen = trial("use_a_cluster")

    assert seen["status"] == 1
    assert seen["error"].splitlines()[-1] == (
        f"error: {tmp_path}/rows/a: row 77 of column 'f0' holds 'oops', which is not a number"
    )
    assert not any(tmp_path.glob("**/*refused"))
    pq.write_table(pq.read_table(tmp_path / "scores").sort_by("id"), tmp_path / "sorted.parquet")
    assert_scored(tmp_path / "sorted.parquet", answers)
