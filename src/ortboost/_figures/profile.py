"""The picture that `ortboost profile --plot` writes."""

from collections.abc import Sequence
from typing import NamedTuple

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
from ortboost._traces.profile import Profile
from ortboost._traces.summary import Operator, Typical

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BARS = 16
_MAX_TIMELINE_LABELS = 30
_INCHES_PER_LINE = 0.22
_INCHES_FOR_TOTALS = 1.3
_NODE_COLOUR, _OUTSIDE_COLOUR = "#4878a8", "#999999"


class _Bar(NamedTuple):
    label: str
    microseconds: float
    colour: str = _NODE_COLOUR


def make_figure(profiles: Sequence[Profile]) -> Figure:
    """Give each profile a row, with bars by operator type and the last run.

    Each row has its own scale, so that a model ten times as fast is as easy to read. Two profiles
    are compared in a chart of their totals above the rows.
    """
    bars = [_bars(profile) for profile in profiles]
    kernels = max(len(profile.summary.last_run.nodes) for profile in profiles)
    lines = max(1.5 * max(map(len, bars)), min(kernels, _MAX_TIMELINE_LABELS))
    is_comparison = len(profiles) > 1
    heights = [_INCHES_FOR_TOTALS] if is_comparison else []
    heights += [max(1.2 + _INCHES_PER_LINE * lines, 2.6)] * len(profiles)
    figure = Figure(figsize=(12, sum(heights) + 0.5), layout="constrained")
    grid = figure.add_gridspec(len(heights), 2, width_ratios=(4, 6), height_ratios=heights)
    if is_comparison:
        _draw_totals(figure.add_subplot(grid[0, :]), profiles)
    for row, (profile, its_bars) in enumerate(zip(profiles, bars, strict=True), is_comparison):
        left, right = figure.add_subplot(grid[row, 0]), figure.add_subplot(grid[row, 1])
        left.set_title(_name(profile), loc="left", parse_math=False)
        _draw_bars(left, profile, its_bars)
        right.set_title("The last run", loc="left")
        _draw_last_run(right, profile)
    return figure


def _name(profile: Profile) -> str:
    return shorten(profile.source.name, 30)


def _draw_totals(ax: Axes, profiles: Sequence[Profile]) -> None:
    totals = [profile.calls.plain for profile in profiles if profile.calls]
    title = "A run without the profiler"
    if len(totals) < len(profiles):
        title = "All nodes of a run"
        totals = [p.summary.typical(p.summary.operators) or Typical(0, 0, 0) for p in profiles]
    unit, size = time_unit(max(total.high for total in totals))
    lengths = [total.microseconds / size for total in totals]
    whiskers = [
        [(total.microseconds - total.low) / size for total in totals],
        [(total.high - total.microseconds) / size for total in totals],
    ]
    drawn = ax.barh(range(len(totals)), lengths, 0.7, xerr=whiskers, capsize=3, color=_NODE_COLOUR)
    ax.bar_label(drawn, [format_time(total.microseconds) for total in totals], padding=3)
    ax.set_title(title, loc="left")
    _finish_bars(ax, [_name(profile) for profile in profiles], lengths)
    ax.set_xlim(0, 1.1 * max(1, *(total.high for total in totals)) / size)
    ax.set_xlabel(f"median time ({unit}); the whiskers hold half of the runs")


def _bars(profile: Profile) -> list[_Bar]:
    summary = profile.summary
    bars = [
        _Bar(_label(operator), summary.per_run(cost.microseconds))
        for operator, cost in summary.operators.items()
    ]
    if len(bars) > _MAX_BARS:
        others = bars[_MAX_BARS - 1 :]
        total = sum(bar.microseconds for bar in others)
        bars[_MAX_BARS - 1 :] = [_Bar(f"{len(others)} others", total)]
    if profile.calls:
        bars.append(_Bar("Outside the nodes", profile.outside_microseconds, _OUTSIDE_COLOUR))
    return bars


def _label(operator: Operator) -> str:
    op_type, provider = operator
    return f"{shorten(op_type, OPERATOR_WIDTH)} ({short_provider(provider)})"


def _draw_bars(ax: Axes, profile: Profile, bars: Sequence[_Bar]) -> None:
    if not bars:
        charts.say_empty(ax)
        return
    labels, times, colours = zip(*bars, strict=True)
    unit, size = time_unit(max(times))
    lengths = [time / size for time in times]
    drawn = ax.barh(range(len(bars)), lengths, height=0.7, color=colours)
    values = [f"{format_time(time)}, {profile.share(time):.0%}" for time in times]
    ax.bar_label(drawn, values, padding=3, fontsize="small")
    _finish_bars(ax, labels, lengths)
    ax.set_xlim(0, 1.4 * max(1, *times) / size)
    ax.set_xlabel(f"time per run ({unit}), mean of {count(profile.summary.runs, 'run')}")


def _finish_bars(ax: Axes, labels: Sequence[str], lengths: Sequence[float]) -> None:
    charts.label_bars(ax, labels, lengths)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)


def _draw_last_run(ax: Axes, profile: Profile) -> None:
    nodes, starts, durations = profile.summary.last_run
    kernels = [(node.provider, node.op_type, node.name) for node in nodes]
    charts.draw_timeline(ax, starts, durations, kernels, quantile=0.8, fontsize=9, legend=True)
