"""The peer benchmark in benchmarks/: its checks, not its figures."""

import pickle
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from benchmarks import workloads
from benchmarks.peers import explaining, process, report
from benchmarks.peers.adapters import Variant
from benchmarks.peers.chart import draw_chart
from benchmarks.peers.contest import Contest, Outcome, run_contest
from benchmarks.peers.prepare import NOT_BUILT, build_records, prepare
from benchmarks.peers.roster import BATCH_SIZES, STOCK, TRAINERS, Engine, WorkFolder
from benchmarks.peers.worker import count_wrong_rows, fresh_batches


def test_every_workload_takes_part():
    assert list(TRAINERS) == list(workloads.WORKLOADS)


@pytest.mark.parametrize(
    ("scores", "expected", "wrong"),
    [
        ([[1.0], [2.05]], [1, 2], 0),
        ([1, 2.2], [1, 2], 1),
        ([np.nan, 2], [1, 2], 1),
        ([0.8, 0.3], [[0.2, 0.8], [0.7, 0.3]], 0),
        ([[-0.8, 0.8], [0.7, 0.3]], [[0.2, 0.8], [0.7, 0.3]], 1),
        ([1, 1], [[1, 1, 1], [1, 1, 1]], 2),
    ],
)
def test_wrong_rows_are_counted(scores, expected, wrong):
    assert count_wrong_rows(np.array(scores), np.array(expected), tolerance=0.1) == wrong


def test_batches_are_fresh_and_in_the_layout_of_the_variant():
    rows = np.arange(40, dtype=np.float32).reshape(20, 2)
    variant = Variant("any", np.sum, dtype=np.float64, order="F")
    small = list(islice(fresh_batches(rows, 5, variant), 4))
    np.testing.assert_array_equal(np.concatenate(small), rows)
    assert all(batch.flags.f_contiguous and batch.dtype == np.float64 for batch in small)
    assert len({batch.tobytes() for batch in islice(fresh_batches(rows, 20, variant), 3)}) == 3


@pytest.fixture
def work(tmp_path):
    work = WorkFolder(tmp_path)
    work.models.mkdir()
    x = np.random.default_rng(0).standard_normal((10_000, 3), np.float32)
    estimator = RandomForestRegressor(2, max_depth=3, random_state=0).fit(x[:99], x[:99, 0])
    np.save(work.models / "rf.npy", x)
    (work.models / "rf.pkl").write_bytes(pickle.dumps(estimator))
    workloads.export(estimator, x, work.models / "rf.onnx")
    prepare(work, ["rf"], [STOCK], build_limit=60)
    return work


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_shap_values_are_timed_only_if_they_are_right(work):
    path = explaining.expected_values(work, "rf")
    (outcome,) = explaining.run_contest(work, "rf", [explaining.OURS], rounds=1)
    assert list(outcome.seconds) == [1000, 1]
    assert "| `rf` | ortboost, AVX2 | 1,000 |" in explaining.markdown([[outcome]])
    np.save(path, np.load(path) + 1e-4)
    (outcome,) = explaining.run_contest(work, "rf", [explaining.OURS], rounds=1)
    assert (outcome.seconds, outcome.failure[:21]) == ({}, "its values are off by")


def test_an_engine_is_timed_only_if_every_answer_is_right(work):
    outcome = run_contest(work, "rf", 1, [STOCK], rounds=2).outcomes[STOCK.name]
    assert [len(outcome.seconds[str(size)]) for size in BATCH_SIZES] == [2, 2, 2, 2]

    path = work.model(STOCK, "rf").expected
    np.save(path, np.load(path) + 0.01 * (np.arange(10_000) == 9_999))
    outcome = run_contest(work, "rf", 1, [STOCK], rounds=2).outcomes[STOCK.name]
    assert (outcome.failure, outcome.seconds) == ("1 of 10,000 rows wrong", {})


def test_a_build_is_kept_and_one_that_ran_out_of_time_gets_a_higher_limit(work, monkeypatch):
    limits = []

    def build(self, method, engine, model, product):
        limits.append(self._cpu_limit)
        if self._cpu_limit < 10:
            raise process.OutOfTimeError("too slow")
        product.write_text("built")

    monkeypatch.setattr(process.EngineProcess, "call", build)
    engine = Engine("compiler", "A compiler", "none", products=("a.so", "b.so"))

    def failure():
        return run_contest(work, "rf", 1, [engine], rounds=2).outcomes["compiler"].failure

    assert failure() == NOT_BUILT
    for limit in (5, 5):
        prepare(work, ["rf"], [engine], limit)
    assert failure() == "too slow"
    for limit in (10, 20):
        prepare(work, ["rf"], [engine], limit)
    assert limits == [5, 10, 10]
    assert [list(record) for record in build_records(work, engine, "rf").values()] == [
        ["seconds"]
    ] * 2


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("bytearray(9 << 30)", "MemoryError"),
        ("import os; os.write(2, b'last words'); os._exit(3)", "status 3: last words"),
        ("while True: pass", "processor time"),
    ],
)
def test_an_engine_that_misbehaves_gets_a_reason(code, reason, monkeypatch, tmp_path):
    (tmp_path / "misbehaving.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    limit = 0 if "True" in code else 60
    with (
        process.EngineProcess(Path(sys.executable), threads=1, cpu_limit=limit) as engine,
        pytest.raises(process.EngineError, match=reason),
    ):
        engine.call("build", SimpleNamespace(adapter="misbehaving"), None, None)


def test_the_report_shows_losses_and_failures_and_keeps_the_prose(tmp_path):
    def timed(batch, row):
        return Outcome(seconds={"10000": batch, "100": batch, "10": batch, "1": row})

    outcomes = {
        "ortboost": timed([0.009, 0.010, 0.013], [2e-5] * 3),
        "onnxruntime": timed([0.2] * 3, [6e-5] * 3),
        "lignum": timed([0.05] * 3, [1e-5] * 3),
        "onedal": Outcome(failure="out of | memory"),
    }
    Contest("lgb", 1, "a machine", outcomes).save(tmp_path / "saved.json")
    results = report.Results([Contest.load(tmp_path / "saved.json")])
    assert not results.is_complete

    page = tmp_path / "page.md"
    page.write_bytes((Path(__file__).parents[2] / "docs/benchmarks/peers.md").read_bytes())
    for text in ("stale", report.markdown(results)):
        report.replace_results(page, text)
    lines = page.read_text(encoding="utf-8").splitlines()
    assert "stale" not in lines
    assert {
        "| ortboost | **10** ±10% |",
        "| *ortboost over ONNX Runtime* | 20.0x |",
        "| *over the fastest peer* | 5.0x |",
        "| 1 row, 1 thread | `lgb` | lignum | 0.50x |",
        r"| oneDAL | `lgb` | out of \| memory |",
        "## Method",
    } <= set(lines)

    draw_chart(results, tmp_path / "chart.svg")
    assert "lignum" in (tmp_path / "chart.svg").read_text(encoding="utf-8")
