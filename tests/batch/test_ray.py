"""Real Ray, in a network namespace that has only loopback. ray_trials.py does the work."""

import ipaddress
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import REGRESSOR, assert_scored, numbered_rows, recipe
from trainer_corpus import Case

from ortboost.batch import Scorer

EXPLAINED = Case("xgboost_binary")

# Its own process ids too, so that no part of Ray outlives the trials.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]

# Every Python process of the trials notes the host of each web request, and does not make it.
NO_REQUESTS = """
import os, sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" and arguments[1] in (80, 443):
        with open(os.environ["REQUEST_LOG"], "a") as log:
            print(arguments[0], file=log)
        raise ConnectionRefusedError

sys.addaudithook(refuse)
"""


def run_trials(folder):
    (folder / "hook").mkdir()
    (folder / "hook/sitecustomize.py").write_text(NO_REQUESTS)
    (folder / "requests").touch()
    (folder / "recipe.py").write_text(recipe("Scorer(") + recipe("ray.data"))
    hook = {"PYTHONPATH": str(folder / "hook"), "REQUEST_LOG": str(folder / "requests")}
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory() as home:
        subprocess.run(
            [*ISOLATED, sys.executable, Path(__file__).with_name("ray_trials.py")],
            cwd=folder,
            env=os.environ | hook | {"HOME": home, "RAY_TMPDIR": home},
            check=True,
            timeout=600,
        )
    return json.loads((folder / "seen.json").read_text())


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_jobs_on_one_ray(tmp_path):
    """This is one test so that one worker of pytest runs it, and Ray starts once."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this system allows no network namespace, or lacks unshare or ip")
    table, answers = numbered_rows(900)
    shutil.copy(REGRESSOR.model, tmp_path / "model.onnx")
    with_bad_cell = table[600:].set_column(1, "f0", pa.array(["1"] * 76 + ["oops"] * 224))
    files = {"rows/a": table, "rows.parquet": table, "good.parquet": table[600:]}
    for name, rows in (files | {"bad/1": table[:600], "bad/2": with_bad_cell}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(rows, tmp_path / name, row_group_size=300)
    shutil.copy(EXPLAINED.files[0], tmp_path / "explained.json")
    EXPLAINED.rows.to_parquet(tmp_path / "explained.parquet", row_group_size=100)
    seen = run_trials(tmp_path)

    assert seen["explained"] == 0
    expected = Scorer(EXPLAINED.files[0], explain=2)(EXPLAINED.rows)
    assert pq.read_table(tmp_path / "reasons").equals(expected)
    check_deaths(seen, tmp_path)
    check_a_mended_file(seen, tmp_path)
    check_isolation(seen, tmp_path)
    assert seen["joined"]["rows"] == 900
    pq.write_table(pq.read_table(tmp_path / "scores").sort_by("id"), tmp_path / "by_the_recipe")
    for output in ("once", "always", "mended", "joined", "by_the_recipe"):
        assert_scored(tmp_path / output, answers)
    parts = [f"part-00000{number}.parquet" for number in range(3)]
    assert sorted(path.name for path in (tmp_path / "always").iterdir()) == parts
    assert not any(tmp_path.glob("**/.*ortboost*"))


def check_deaths(seen, folder):
    assert seen["killed once"]["attempts"] == [0, 300, 300, 600]
    always, resumed = seen["killed always"], seen["resumed"]
    assert always["attempts"] == [0, 300, 600, 600, 600]
    assert always["error"].startswith(f"3 workers died on rows 601 to 900 of {folder}/rows/a")
    assert "2 finished parts are in" in always["error"]
    assert "always" not in always["folder"]
    assert (resumed["attempts"], resumed["report"]["resumed_rows"]) == ([600], 600)


def check_a_mended_file(seen, folder):
    assert seen["bad cell"]["error"].startswith(
        f"{folder}/bad/2: row 77 of column 'f0' holds 'oops'"
    )
    assert seen["mended"]["report"]["resumed_rows"] == 600


def check_isolation(seen, folder):
    assert seen["listening"]
    assert all(map(is_loopback, seen["listening"]))
    assert any("--node_ip_address=127.0.0.1" in program for program in seen["programs"])
    assert (folder / "requests").read_text() == ""
