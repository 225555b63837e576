import json
import os
import xml.etree.ElementTree as ET

import pytest
from traced_models import AWKWARD_NAMES, chain, control_flow, forest, kernels_by_run, record

from ortboost._figures.profile import make_figure
from ortboost._traces.labels import format_time, printable
from ortboost._traces.report import Report
from ortboost._traces.summary import summarize


def mean_time(trace, op_type):
    runs = kernels_by_run(trace)[1:]
    return sum(e["dur"] for run in runs for e in run if e["args"]["op_name"] == op_type) / len(runs)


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
    assert operator | numbers in report["operators"]
    node = {"name": "TreeEnsembleRegressor_0", "inside": [], "replaceable": True}
    assert node | operator | numbers in report["nodes"]

    text = quick_cli("profile", trace).stdout
    assert row(text, "Sin_1") == f"Sin_1 Sin CPU {format_time(sine)} {sine / (trees + sine):.1%} 1"
    assert f"{trees / (trees + sine):.1%} of the time is in tree ensembles" in text


def test_two_traces_side_by_side(quick_cli, tmp_path):
    first, second = record(chain(["a", "b"]), tmp_path), record(chain(["a"]), tmp_path)
    text = quick_cli("profile", first.name, "--compare", second.name).stdout
    before, after = mean_time(first, "Sin"), mean_time(second, "Sin")
    assert row(text, "Sin").endswith(f"{format_time(after)} 100.0% {before / after:.2f}x")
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


def test_the_picture_compares_on_one_scale(tmp_path):
    traces = [record(model, tmp_path) for model in (control_flow(), chain(["a"]))]
    figure = make_figure([Report.of_trace(trace, summarize(trace)) for trace in traces])
    first_bars, first_timeline, second_bars, _ = figure.axes
    assert first_bars.get_xlim() == second_bars.get_xlim()
    scale = 1000 if "(ms)" in second_bars.get_xlabel() else 1
    assert second_bars.patches[0].get_width() * scale == pytest.approx(mean_time(traces[1], "Sin"))
    assert len(first_timeline.collections[0].get_paths()) == len(kernels_by_run(traces[0])[-1])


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
    assert cli("draw", "m.onnx").stderr == message.format("graphviz")
