import json
import sys
from collections import Counter

import pandas as pd
import pytest
from traced_models import LOOP_PASSES, chain, control_flow, kernels_by_run, record

from ortboost.profiling import js_profile_to_dataframe, post_process_df_profile

pytestmark = pytest.mark.oldest_ort


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return record(chain(["first", "", "last"]), tmp_path_factory.mktemp("trace"), runs=4)


def test_rows_are_the_events_flattened(trace):
    events = json.loads(trace.read_text())
    rows = js_profile_to_dataframe(str(trace), as_df=False, agg=True)
    assert [row["name"] for row in rows] == [event["name"] for event in events]
    assert rows[0] == {key: value for key, value in events[0].items() if key != "args"}
    kernel = next(row for row in rows if row["name"] == "Cos_1_kernel_time")
    assert (kernel["op_name"], kernel["args_op_name"]) == ("Cos_1", "Cos")
    assert kernel["args_input_type_shape"] == [{"float": [256, 64]}]
    assert (kernel["args_node_index"], kernel["args_output_size"]) == ("1", "65536")


def test_columns_and_their_types(trace):
    df = js_profile_to_dataframe(trace, first_it_out=True)
    columns = list(df.columns)
    assert columns[:7] == ["cat", "pid", "tid", "dur", "ts", "ph", "name"]
    assert columns[-3:] == ["event_name", "iteration", "it==0"]
    assert [name for name in columns[7:-3] if not name.startswith("args_")] == ["op_name"]
    assert not [name for name in columns if "shape" in name]
    assert (df[["dur", "ts", "iteration", "it==0"]].dtypes == "int64").all()
    assert df.index.equals(pd.RangeIndex(len(json.loads(trace.read_text()))))
    assert df["event_name"].iloc[-1] == "model_run"
    assert "it==0" not in js_profile_to_dataframe(trace)


def test_the_first_runs_nodes_are_in_iteration_minus_one(trace):
    df = js_profile_to_dataframe(trace, first_it_out=True)
    first = df[df["name"] == "first_kernel_time"]
    assert first["iteration"].tolist() == [-1, 0, 1, 2]
    assert first["it==0"].tolist() == [1, 1, 0, 0]
    assert df["iteration"].max() == 3


def test_each_pass_through_a_subgraph_counts_as_an_iteration(tmp_path):
    df = js_profile_to_dataframe(record(control_flow(), tmp_path, runs=2))
    assert df["iteration"].max() + 1 == 2 * (1 + 2 * LOOP_PASSES)


@pytest.mark.parametrize("with_shape", [False, True])
@pytest.mark.parametrize("agg_op_name", [False, True])
@pytest.mark.parametrize("first_it_out", [False, True])
def test_aggregation(trace, first_it_out, agg_op_name, with_shape):
    df = js_profile_to_dataframe(trace, True, first_it_out, True, agg_op_name, with_shape)
    assert df.index.names == [
        *["it==0"] * first_it_out,
        "cat",
        *["args_node_index"] * (not agg_op_name),
        "args_op_name",
        "args_provider",
        "event_name",
        *["args_input_type_shape"] * with_shape,
    ]
    assert df.index.is_monotonic_increasing
    assert list(df.columns) == ["dur"]
    assert df["dur"].sum() == sum(event["dur"] for event in json.loads(trace.read_text()))

    expected = Counter()
    for number, run in enumerate(kernels_by_run(trace)):
        for event in run:
            key = (
                *[int(number < 2)] * first_it_out,
                "Node",
                *[event["args"]["node_index"]] * (not agg_op_name),
                event["args"]["op_name"],
                "CPUExecutionProvider",
                "kernel_time",
                *["F[256x64]"] * with_shape,
            )
            expected[key] += event["dur"]
    assert {key: dur for key, dur in df["dur"].items() if "kernel_time" in key} == expected


def test_post_processing_copies_and_groups_by_operator_by_default(trace):
    rows = pd.DataFrame(js_profile_to_dataframe(trace, as_df=False))
    before = rows.copy()
    assert "args_node_index" not in post_process_df_profile(rows, agg=True).index.names
    assert "args_node_index" in js_profile_to_dataframe(trace, agg=True).index.names
    pd.testing.assert_frame_equal(rows, before)


def shape_text(shapes):
    rows = pd.DataFrame([{"name": "a", "args_input_type_shape": shapes}])
    return post_process_df_profile(rows, with_shape=True)["args_input_type_shape"][0]


@pytest.mark.parametrize(
    ("shapes", "text"),
    [
        ([{"float": [3, 10]}, {"int64": []}], "F[3x10]+I64"),
        ([{"double": [0]}, {"float16": [1]}, {"uint8": [2]}], "D[0]+H[1]+U8[2]"),
        ([{"bfloat16": [2]}, {"bool": []}], "bfloat16[2]+bool"),
        ([], ""),
        (float("nan"), ""),
    ],
)
def test_shapes_as_text(shapes, text):
    assert shape_text(shapes) == text


@pytest.mark.parametrize("entry", [{}, {"float": [1], "int64": [1]}])
def test_a_shape_needs_exactly_one_type(entry):
    with pytest.raises(ValueError, match="exactly one"):
        shape_text([entry])


@pytest.mark.parametrize("agg", [False, True])
def test_traces_without_node_events(tmp_path, agg):
    options = {"first_it_out": True, "agg": agg, "with_shape": True}
    df = js_profile_to_dataframe(record(chain(["a"]), tmp_path, runs=0), **options)
    assert df.reset_index()["cat"].tolist() == ["Session", "Session"]
    (tmp_path / "none.json").write_text("[\n]\n")
    assert js_profile_to_dataframe(tmp_path / "none.json", **options).empty


def test_only_tables_need_pandas(trace, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert js_profile_to_dataframe(trace, as_df=False)
    with pytest.raises(ImportError, match=r"pandas.*pip install 'ortboost\[plot\]'"):
        js_profile_to_dataframe(trace)
