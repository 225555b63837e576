"""The picture that `ortboost profile --plot` writes."""

from collections.abc import Sequence

from ortboost._extras import needs_extra
from ortboost._figures import charts
from ortboost._traces.labels import (
    OPERATOR_WIDTH,
    count,
    format_time,
    short_provider,
    shorten,
    time_unit,
)
from ortboost._traces.report import Report
from ortboost._traces.summary import Cost, Summary

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BARS = 16
_MAX_TIMELINE_LABELS = 30
_INCHES_PER_LINE = 0.22


def make_figure(reports: Sequence[Report]) -> Figure:
    """One row for each report: bars by operator type, all on one scale, and the last run."""
    bars = [_bars(report.summary) for report in reports]
    lines = max(
        max(1.5 * len(its_bars), min(len(report.summary.last_run.nodes), _MAX_TIMELINE_LABELS))
        for report, its_bars in zip(reports, bars, strict=True)
    )
    height = max(1.2 + _INCHES_PER_LINE * lines, 2.6) * len(reports)
    figure = Figure(figsize=(12, height), layout="constrained")
    grid = figure.subplots(len(reports), 2, squeeze=False, width_ratios=(4, 6))
    longest = max(
        report.summary.per_run(cost.microseconds)
        for report, its_bars in zip(reports, bars, strict=True)
        for cost in (*its_bars.values(), Cost())
    )
    for report, its_bars, (left, right) in zip(reports, bars, grid, strict=True):
        summary = report.summary
        total = format_time(summary.per_run(summary.node_microseconds))
        title = f"{shorten(report.source.name, 30)}: {total} in nodes"
        left.set_title(title, loc="left", parse_math=False)
        _draw_bars(left, summary, its_bars, longest)
        right.set_title("The last run", loc="left")
        _draw_last_run(right, summary)
    return figure


def _bars(summary: Summary) -> dict[str, Cost]:
    costs = list(summary.operators.items())
    shown = costs if len(costs) <= _MAX_BARS else costs[: _MAX_BARS - 1]
    bars = {
        f"{shorten(op_type, OPERATOR_WIDTH)} ({short_provider(provider)})": cost
        for (op_type, provider), cost in shown
    }
    if others := costs[len(shown) :]:
        bars[f"{len(others)} others"] = sum((cost for _, cost in others), Cost())
    return bars


def _draw_bars(ax: Axes, summary: Summary, bars: dict[str, Cost], longest: float) -> None:
    if not bars:
        charts.say_empty(ax)
        return
    unit, size = time_unit(longest)
    lengths = [summary.per_run(cost.microseconds) / size for cost in bars.values()]
    drawn = ax.barh(range(len(bars)), lengths, height=0.7)
    shares = [f"{summary.share(cost):.1%}" for cost in bars.values()]
    ax.bar_label(drawn, shares, padding=3, fontsize="small")
    charts.label_bars(ax, list(bars), lengths)
    ax.invert_yaxis()
    ax.set_xlim(0, 1.2 * max(longest, 1) / size)
    ax.set_xlabel(f"time per run ({unit}), mean of {count(summary.runs, 'run')}")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_last_run(ax: Axes, summary: Summary) -> None:
    nodes, starts, durations = summary.last_run
    kernels = [(node.provider, node.op_type, node.name) for node in nodes]
    charts.draw_timeline(ax, starts, durations, kernels, quantile=0.8, fontsize=9)
