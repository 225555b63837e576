import json
import os
import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from traced_models import AWKWARD_NAMES, chain, control_flow, forest, kernels_by_run, record

from ortboost._figures.profile import make_figure
from ortboost._traces.labels import format_time, printable
from ortboost._traces.profile import Profile
from ortboost._traces.summary import summarize


def times(trace, op_type):
    runs = kernels_by_run(trace)[1:]
    return [sum(e["dur"] for e in run if e["args"]["op_name"] == op_type) for run in runs]


def mean_time(trace, op_type):
    return sum(times(trace, op_type)) / len(times(trace, op_type))


def row(output, start):
    return " ".join(next(line for line in output.splitlines() if line.startswith(start)).split())


@pytest.mark.oldest_ort
def test_the_numbers_of_a_trace(quick_cli, tmp_path):
    trace = record(forest(), tmp_path)
    trees, sine = mean_time(trace, "TreeEnsembleRegressor"), mean_time(trace, "Sin")
    report = json.loads(quick_cli("profile", trace, "--json").stdout)
    assert (report["kind"], report["runs"], report["warmup_runs"]) == ("trace", 3, 1)
    assert report["node_time_us"] == pytest.approx(trees + sine)
    numbers = {"time_us": trees, "share": pytest.approx(trees / (trees + sine)), "calls": 1}
    assert report["replaceable"] == numbers
    operator = {"op_type": "TreeEnsembleRegressor", "provider": "CPUExecutionProvider"}
    low, median, high = np.percentile(times(trace, "TreeEnsembleRegressor"), [25, 50, 75])
    typical = {"median_us": median, "spread": (high - low) / median}
    assert operator | numbers | typical in report["operators"]
    node = {"name": "TreeEnsembleRegressor_0", "inside": [], "replaceable": True}
    assert node | operator | numbers in report["nodes"]

    text = quick_cli("profile", trace).stdout
    assert row(text, "Sin_1") == f"Sin_1 Sin CPU {format_time(sine)} {sine / (trees + sine):.1%} 1"
    assert f"{trees / (trees + sine):.1%} of the time is in tree ensembles" in text


def test_two_traces_side_by_side(quick_cli, tmp_path):
    first, second = record(chain(["a", "b"]), tmp_path), record(chain(["a"]), tmp_path)
    text = quick_cli("profile", first.name, "--compare", second.name).stdout
    before, after = np.median(times(first, "Sin")), np.median(times(second, "Sin"))
    cells = rf"{format_time(before)} \d+% {format_time(after)} \d+% ~?{before / after:.2f}x"
    assert re.fullmatch(f"Sin CPU {cells}", row(text, "Sin"))
    assert row(text, "Cos").endswith("% - - -")
    reports = json.loads(
        quick_cli("profile", "--compare", first.name, second.name, "--json").stdout
    )
    assert [report["source"] for report in reports] == [first.name, second.name]


def test_names_stay_text_in_the_terminal_and_the_picture(quick_cli, tmp_path):
    trace = record(chain(AWKWARD_NAMES), tmp_path)
    result = quick_cli("profile", trace, "--top", 20, "--plot", "p.svg")
    assert result.stderr == ""
    picture = "\n".join(ET.parse(tmp_path / "p.svg").getroot().itertext())
    for name in AWKWARD_NAMES:
        assert printable(name) in result.stdout
        assert printable(name) in picture


def write_trace(path, durations):
    """One node, which takes these microseconds in its runs."""
    events = []
    for number, duration in enumerate(durations):
        event = {"ts": number * 10**6, "dur": duration, "tid": 1}
        node = {"op_name": "Sin", "provider": "CPUExecutionProvider"}
        events.append(event | {"cat": "Node", "name": "a_kernel_time", "args": node})
        events.append(event | {"cat": "Session", "name": "model_run"})
    path.write_text(json.dumps(events))
    return path


@pytest.mark.parametrize(
    ("other", "cells"),
    [([90, 96, 104, 110, 50_000], "104 µs 13% ~0.96x"), ([50] * 5, "50.0 µs 0% 2.00x")],
)
def test_an_interrupted_run_does_not_move_a_comparison(quick_cli, tmp_path, other, cells):
    write_trace(tmp_path / "a", [90, 95, 100, 105, 110])
    write_trace(tmp_path / "b", other)
    text = quick_cli("profile", "a", "--compare", "b", "--warmup=0").stdout
    assert row(text, "Sin") == f"Sin CPU 100 µs 10% {cells}"


def test_the_picture_has_totals_on_one_scale_and_readable_bars_for_each_side(tmp_path):
    traces = [record(control_flow(), tmp_path), write_trace(tmp_path / "quick", [0, 2, 2])]
    figure = make_figure([Profile.of_trace(trace, summarize(trace)) for trace in traces])
    totals, _, first_timeline, second_bars, _ = figure.axes
    assert [label.get_text() for label in totals.get_yticklabels()][1] == "quick"
    assert totals.patches[1].get_width() == (0.002 if "(ms)" in totals.get_xlabel() else 2)
    assert second_bars.patches[0].get_width() == 2 > second_bars.get_xlim()[1] / 2
    assert len(first_timeline.collections[0].get_paths()) == len(kernels_by_run(traces[0])[-1])
    assert "or more" in first_timeline.get_legend().get_texts()[0].get_text()


def test_a_trace_without_node_events(quick_cli, tmp_path):
    trace = record(chain(["a"]), tmp_path, runs=0)
    result = quick_cli("profile", trace.name, "--plot", "p.png")
    assert (result.exit_code, result.stdout) == (0, f"{trace.name}: no node events\n")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_cut_trace_gives_one_line_of_warning(cli, tmp_path):
    (tmp_path / "cut.json").write_text(record(chain(["a"]), tmp_path).read_text()[:-30])
    result = cli("profile", "cut.json", "--json")
    assert result.stderr == "warning: cut.json is cut off: reading only its complete events\n"
    assert json.loads(result.stdout)["runs"] == 2


def test_a_terminal_gets_a_progress_bar(cli, tmp_path):
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    result = cli("profile", record(chain(["a"]), tmp_path), "--json", env=terminal)
    assert "100%" in result.stderr
    assert json.loads(result.stdout)["runs"] == 3


@pytest.mark.parametrize(
    "arguments", ["t t", "t --compare", "t --plot p.gif", "t --data x.npy", "t --save-trace u.json"]
)
def test_misuse(quick_cli, tmp_path, arguments):
    (tmp_path / "t").write_text("[]")
    assert quick_cli("profile", *arguments.split()).exit_code == 2


def test_a_trace_from_a_pipe(cli, tmp_path):
    trace = record(chain(["a"]), tmp_path).read_text()
    assert json.loads(cli("profile", "/dev/stdin", "--json", input=trace).stdout)["runs"] == 3


def test_only_pictures_need_the_extra(cli, tmp_path):
    trace = record(chain(["a"]), tmp_path)
    # The command runs in `tmp_path`, whose modules come before the installed ones.
    for package in ("pandas", "matplotlib", "graphviz"):
        (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError(name='{package}')")
    assert cli("profile", trace).returncode == 0
    message = "error: this needs {}, which is not installed: pip install 'ortboost[plot]'\n"
    assert cli("profile", trace, "--plot", "p.png").stderr == message.format("matplotlib")
    (tmp_path / "m.onnx").write_bytes(chain(["a"]).SerializeToString())
    assert cli("draw", "m.onnx").stderr == message.format("graphviz")
