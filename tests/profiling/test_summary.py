import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import pytest
from traced_models import (
    LOOP_PASSES,
    chain,
    control_flow,
    feeds_for,
    kernels_by_run,
    profiling_session,
    record,
)

from ortboost._traces.summary import Cost, summarize

pytestmark = pytest.mark.oldest_ort


def by_path(summary):
    return {node.path: cost for node, cost in summary.nodes.items()}


@pytest.mark.parametrize(("warmup", "left_out"), [(0, 0), (1, 1), (3, 3), (9, 3)])
def test_totals_leave_out_the_warm_up_but_never_the_last_run(tmp_path, warmup, left_out):
    trace = record(chain(["first", "", "last"]), tmp_path, runs=4)
    expected = Counter()
    for run in kernels_by_run(trace)[left_out:]:
        expected.update({(e["name"].removesuffix("_kernel_time"),): e["dur"] for e in run})
    run_times = [e["dur"] for e in json.loads(trace.read_text()) if e["name"] == "model_run"]

    summary = summarize(trace, warmup)
    runs = 4 - left_out
    assert (summary.runs, summary.warmup_runs) == (runs, left_out)
    assert by_path(summary) == {path: Cost(time, runs) for path, time in expected.items()}
    assert [c.microseconds for c in summary.nodes.values()] == sorted(expected.values())[::-1]
    assert summary.run_microseconds == sum(run_times[left_out:])
    assert summary.operators["Sin", "CPUExecutionProvider"] == Cost(
        expected["first",] + expected["last",], 2 * runs
    )
    last = kernels_by_run(trace)[-1]
    assert [node.name for node in summary.last_run.nodes] == ["first", "Cos_1", "last"]
    assert summary.last_run.starts.tolist() == [e["ts"] - last[0]["ts"] for e in last]
    assert summary.last_run.durations.tolist() == [e["dur"] for e in last]


def test_time_in_subgraphs_is_counted_once(tmp_path):
    trace = record(control_flow(), tmp_path, runs=4)
    kernels = [event for run in kernels_by_run(trace)[1:] for event in run]
    inclusive = Counter()
    for event in kernels:
        inclusive[event["args"]["op_name"]] += event["dur"]
    outer_sin = sum(run[0]["dur"] for run in kernels_by_run(trace)[1:])

    summary = summarize(trace)
    costs = by_path(summary)
    assert {path: cost.calls / summary.runs for path, cost in costs.items()} == {
        ("Sin_0",): 1,
        ("ReduceMin_1",): 1,
        ("Greater_2",): 1,
        ("Loop_3",): 1,
        ("Loop_3", "Sin_0"): LOOP_PASSES,
        ("Loop_3", "Identity_1"): LOOP_PASSES,
        ("Loop_3", "If_2"): LOOP_PASSES,
        ("Loop_3", "If_2", "Sin_0"): LOOP_PASSES,
    }
    in_branch = costs["Loop_3", "If_2", "Sin_0"].microseconds
    assert costs["Loop_3", "If_2"].microseconds + in_branch == inclusive["If"]
    top_level = outer_sin + inclusive["ReduceMin"] + inclusive["Greater"] + inclusive["Loop"]
    assert summary.node_microseconds == top_level <= summary.run_microseconds


def test_the_order_of_events_in_the_file_does_not_matter(tmp_path):
    trace = record(control_flow(), tmp_path)
    by_start = tmp_path / "sorted.json"
    by_start.write_text(json.dumps(sorted(json.loads(trace.read_text()), key=lambda e: e["ts"])))
    assert summarize(by_start).nodes == summarize(trace).nodes


def test_overlapping_runs_are_not_taken_for_subgraphs(tmp_path):
    session = profiling_session(chain(["a", "b"]), tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(None, feeds_for(session)), range(200)))
    summary = summarize(Path(session.end_profiling()), warmup=10)
    assert {path: cost.calls for path, cost in by_path(summary).items()} == {
        ("a",): 190,
        ("b",): 190,
    }


def test_the_parallel_executor(tmp_path):
    parallel = onnxruntime.ExecutionMode.ORT_PARALLEL
    trace = record(chain(["a", "b"]), tmp_path, execution_mode=parallel, inter_op_num_threads=2)
    expected = sum(event["dur"] for run in kernels_by_run(trace)[1:] for event in run)
    assert summarize(trace).node_microseconds == expected


@pytest.mark.parametrize("finished_runs", [0, 3])
def test_an_unfinished_run_counts_only_if_it_is_the_only_one(tmp_path, finished_runs):
    trace = record(chain(["a", "b"]), tmp_path, runs=finished_runs + 1)
    text = trace.read_text()
    trace.write_text(text[: text.rindex("b_kernel_time")])
    with pytest.warns(UserWarning, match="cut off"):
        summary = summarize(trace)
    calls = {path: cost.calls for path, cost in by_path(summary).items()}
    assert calls == ({("a",): 2, ("b",): 2} if finished_runs else {("a",): 1})


def test_a_session_that_never_ran(tmp_path):
    summary = summarize(record(chain(["a"]), tmp_path, runs=0))
    assert (summary.runs, summary.nodes, summary.last_run.nodes) == (0, {}, [])


def test_an_impossible_time_is_refused(tmp_path):
    event = {"cat": "Session", "name": "model_run", "ts": 2**70, "dur": 1}
    (tmp_path / "t.json").write_text(json.dumps([event]))
    with pytest.raises(ValueError, match="does not fit"):
        summarize(tmp_path / "t.json")
