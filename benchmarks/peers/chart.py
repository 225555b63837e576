"""The chart of docs/benchmarks/peers.md."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.peers.report import Results, case_title
from benchmarks.peers.roster import BATCH_SIZES, STOCK, TRAINERS, Engine

_OURS = {"color": "#d7301f", "markersize": 9, "zorder": 3}
_STYLES: dict[str, dict[str, Any]] = {
    "ortboost": {"marker": "o", **_OURS},
    "ortboost_forest": {"marker": "o", "fillstyle": "none", **_OURS},
    "trainer": {"marker": "s", "color": "#555555"},
    "lleaves": {"marker": "^", "color": "#009e73"},
    "tl2cgen": {"marker": "v", "color": "#e69f00"},
    "lignum": {"marker": "D", "color": "#0072b2"},
    "onedal": {"marker": "P", "color": "#56b4e9"},
    "ydf": {"marker": "X", "color": "#cc79a7"},
    "onnx_extended": {"marker": "<", "color": "#aaaaaa"},
}


def draw_chart(results: Results, path: Path) -> None:
    """Draw each engine's speed over stock ONNX Runtime's, with a panel for each case."""
    figure = Figure(figsize=(15, 1.2 + 3.6 * len(results.thread_counts)), layout="constrained")
    panels = figure.subplots(
        len(results.thread_counts), len(BATCH_SIZES), sharex="col", sharey=True, squeeze=False
    )
    for row, threads in zip(panels, results.thread_counts, strict=True):
        for axes, size in zip(row, BATCH_SIZES, strict=True):
            _draw_case(axes, results, size, threads)
    handles, labels = panels[0][0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=9, frameon=False)
    figure.supxlabel("Speed relative to stock ONNX Runtime (further right is faster)", size=11)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ortboost"}):
        figure.savefig(path, metadata={"Date": None})


def _draw_case(axes: Axes, results: Results, size: int, threads: int) -> None:
    columns = [results.medians(workload, threads, size) for workload in results.workloads]
    for engine in results.engines:
        points = [
            (medians[STOCK] / medians[engine], line)
            for line, medians in enumerate(columns)
            if engine in medians and STOCK in medians
        ]
        if points and engine is not STOCK:
            axes.plot(*zip(*points, strict=True), linestyle="none", **_style(engine))
    axes.axvline(1, color="black", linewidth=0.8, zorder=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.tick_params(labelbottom=True, left=False)
    axes.set_yticks(range(len(columns)), results.workloads)
    axes.set_ylim(len(columns) - 0.5, -0.5)
    axes.set_title(case_title(size, threads), size=11)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _style(engine: Engine) -> dict[str, Any]:
    if engine.name in TRAINERS.values():
        return {"label": "The model's trainer", **_STYLES["trainer"]}
    return {"label": engine.title, **_STYLES[engine.name]}
