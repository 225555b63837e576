import itertools
import json

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from traced_models import AWKWARD_NAMES, chain, kernels_by_run, record

from ortboost._traces.labels import printable, shorten
from ortboost.profiling import js_profile_to_dataframe, plot_ort_profile, plot_ort_profile_timeline

pytestmark = pytest.mark.oldest_ort


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return record(chain([f"n{i}" for i in range(11)]), tmp_path_factory.mktemp("trace"), runs=4)


def bars_from_the_top(ax):
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert not ax.yaxis_inverted()
    return list(zip(labels, ax.containers[0].datavalues, strict=True))[::-1]


def total(runs, **args):
    return sum(e["dur"] for run in runs for e in run if args.items() <= e["args"].items())


def boxes_in_time_order(ax):
    """The top, bottom and colour of each kernel."""
    boxes = ax.collections[0]
    extents = [path.get_extents() for path in boxes.get_paths()]
    assert all((box.x0, box.x1) == (0, 1) for box in extents)
    colours = map(to_hex, boxes.get_facecolors())
    return sorted((box.y0, box.y1, colour) for box, colour in zip(extents, colours, strict=True))


def assert_apart(texts):
    texts[0].figure.draw_without_rendering()
    extents = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))


def test_bars_by_operator_with_counts(trace):
    _, (times, counts) = pyplot.subplots(1, 2)
    df = js_profile_to_dataframe(trace, first_it_out=True, with_shape=True)
    assert plot_ort_profile(df, times, counts, "$a$") is times
    runs = kernels_by_run(trace)
    bars = bars_from_the_top(times)
    assert dict(bars) == {
        f"({op}, CPU, {when}, F[256x64])": total(part, op_name=op)
        for op in ("Sin", "Cos")
        for when, part in (("t=0", runs[:2]), ("t>=1", runs[2:]))
    }
    assert bars == sorted(bars, key=lambda bar: -bar[1])
    assert bars_from_the_top(counts) == [(name, 12 if "Sin" in name else 10) for name, _ in bars]
    assert (times.get_title(), counts.get_title()) == ("$a$", "n occurrences")


def test_bars_by_node_are_in_numeric_order(trace):
    ax = plot_ort_profile(js_profile_to_dataframe(trace, agg=True))
    assert ax is pyplot.gca()
    runs = kernels_by_run(trace)
    assert bars_from_the_top(ax) == [
        (f"({i}, {('Sin', 'Cos')[i % 2]}, CPU)", total(runs, node_index=str(i))) for i in range(11)
    ]


def test_bars_of_a_table_aggregated_by_operator(trace):
    ax = plot_ort_profile(js_profile_to_dataframe(trace, agg=True, agg_op_name=True))
    runs = kernels_by_run(trace)
    expected = {f"({op}, CPU)": total(runs, op_name=op) for op in ("Sin", "Cos")}
    assert dict(bars_from_the_top(ax)) == expected


@pytest.mark.parametrize(("iteration", "run"), [(-2, 3), (0, 1), (-5, 0)])
def test_the_timeline_draws_the_chosen_run(trace, iteration, run):
    df = js_profile_to_dataframe(trace)
    ax = plot_ort_profile_timeline(df, iteration=iteration, title="run")
    origin = df.loc[df["iteration"] == run - 1, "ts"].min()
    events = json.loads(trace.read_text())
    expected = []
    for kernel in kernels_by_run(trace)[run]:
        at = events.index(kernel)
        fenced = events[at - 1]["name"].endswith("_fence_before")
        first, last = (events[at - 1], events[at + 1]) if fenced else (kernel, kernel)
        expected.append((first["ts"] - origin, last["ts"] + last["dur"] - origin))
    assert [box[:2] for box in boxes_in_time_order(ax)] == expected
    assert [text.get_text() for text in ax.texts[:2]] == ["0:CPU:Sin-n0", "1:CPU:Cos-n1"]
    assert ax.yaxis_inverted()
    assert ax.get_title() == "run"


@pytest.mark.parametrize("quantile", [0, 0.5, 1])
def test_slow_kernels_alternate_warm_colours_and_the_others_cold(trace, quantile):
    ax = plot_ort_profile_timeline(js_profile_to_dataframe(trace), quantile=quantile)
    durations = [event["dur"] for event in kernels_by_run(trace)[-1]]
    warm, cold = itertools.cycle(["red", "orange"]), itertools.cycle(["blue", "green"])
    expected = [next(warm if d >= np.quantile(durations, quantile) else cold) for d in durations]
    assert [box[2] for box in boxes_in_time_order(ax)] == list(map(to_hex, expected))


@pytest.mark.parametrize("iteration", [4, -6])
def test_an_iteration_that_does_not_exist(trace, iteration):
    with pytest.raises(AssertionError, match="only -1 to 3"):
        plot_ort_profile_timeline(js_profile_to_dataframe(trace), iteration=iteration)


def test_a_timeline_refuses_an_aggregated_table(trace):
    with pytest.raises(ValueError, match="agg=False"):
        plot_ort_profile_timeline(js_profile_to_dataframe(trace, agg=True))


def test_nothing_to_draw(trace, tmp_path):
    _, axes = pyplot.subplots(4)
    never_ran = record(chain(["a"]), tmp_path, runs=0)
    plot_ort_profile_timeline(js_profile_to_dataframe(trace), axes[0], iteration=-1)
    plot_ort_profile_timeline(js_profile_to_dataframe(never_ran), axes[1])
    plot_ort_profile(js_profile_to_dataframe(never_ran), axes[2])
    plot_ort_profile(js_profile_to_dataframe(never_ran, agg=True), axes[3])
    assert [ax.texts[0].get_text() for ax in axes] == ["no node events"] * 4


def test_hundreds_of_nodes_keep_their_labels_apart_and_the_slowest_labelled(tmp_path):
    trace = record(chain([f"/encoder/layer.{i}/attention/self/Sin" for i in range(300)]), tmp_path)
    _, (bars, timeline) = pyplot.subplots(1, 2, figsize=(14, 6))
    plot_ort_profile(js_profile_to_dataframe(trace, agg=True), bars)
    plot_ort_profile_timeline(js_profile_to_dataframe(trace), timeline)
    assert len(timeline.texts) > 15
    assert len(bars.get_yticklabels()) > 15
    assert_apart(timeline.texts)
    assert_apart(bars.get_yticklabels())
    slowest = np.argmax([event["dur"] for event in kernels_by_run(trace)[-1]])
    assert any(text.get_text().startswith(f"{slowest}:") for text in timeline.texts)


@pytest.mark.parametrize("plot", [plot_ort_profile, plot_ort_profile_timeline])
def test_long_labels_fit_in_the_default_figure(tmp_path, plot):
    df = js_profile_to_dataframe(record(chain(["/encoder/layer" * 20]), tmp_path), with_shape=True)
    ax = plot(df.assign(args_op_name="TreeEnsembleClassifier"))
    ax.figure.draw_without_rendering()
    [label] = ax.texts or ax.get_yticklabels()
    assert 0 <= label.get_window_extent().x0 < label.get_window_extent().x1 <= ax.figure.bbox.x1


def test_names_are_not_parsed_as_mathematics(tmp_path):
    df = js_profile_to_dataframe(record(chain(AWKWARD_NAMES), tmp_path))
    df["args_op_name"] = df["op_name"]
    figure, (bars, timeline) = pyplot.subplots(1, 2)
    plot_ort_profile(df, bars, title="$\\nope$")
    plot_ort_profile_timeline(df, timeline, title="$\\nope$")
    figure.draw_without_rendering()
    assert set(dict(bars_from_the_top(bars))) == {f"({printable(n)}, CPU)" for n in AWKWARD_NAMES}


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("ten_letters", "ten_letters"),
        ("a_name_that_goes_on_and_on_and_on_7", "a_name_tha...n_and_on_and_on_7"),
        ("/encoder/layer.3/intermediate/Mul", "...er/layer.3/intermediate/Mul"),
        ("/encoder/layer.3/attention/output/dense/MatMul", "...layer.3...tput/dense/MatMul"),
    ],
)
def test_long_names_keep_their_layer_and_their_end(name, short):
    assert shorten(name, 30) == short
