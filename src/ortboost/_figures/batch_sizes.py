"""The picture that `ortboost bench --plot` writes."""

from collections.abc import Sequence

from ortboost._extras import needs_extra
from ortboost._optimize.batch_sizes import Point
from ortboost._units import format_quantity

with needs_extra("plot"):
    from matplotlib.figure import Figure

_STOCK, _OURS = "#555555", "#d7301f"


def make_figure(points: Sequence[Point], title: str, baseline: str = "ONNX Runtime") -> Figure:
    """The time of a call on the left, and the speed-up on the right, for each batch size."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    times, gains = figure.subplots(1, 2)
    places = range(len(points))

    for label, color, seconds in (
        (baseline, _STOCK, [point.stock.seconds for point in points]),
        ("ortboost", _OURS, [point.ortboost.seconds for point in points]),
    ):
        times.plot(places, seconds, "o-", color=color, label=label)
    times.set_yscale("log")
    low, high = times.get_ylim()
    times.set_ylim(low / 3.2, high * 3.2)  # At least a decade, so that it has a labelled tick.
    times.yaxis.set_major_formatter(lambda value, _: format_quantity(value, "s"))
    times.tick_params(which="minor", labelleft=False)
    times.set_ylabel("time per call")
    times.legend(frameon=False)

    bars = gains.bar(places, [point.speedup for point in points], width=0.6, color=_OURS)
    gains.bar_label(bars, fmt="{:.1f}x", padding=2)
    gains.margins(y=0.1)
    gains.axhline(1, color=_STOCK, linewidth=0.8)
    gains.set_ylabel(f"speed relative to {baseline}")

    for axes in (times, gains):
        axes.set_xticks(places, [point.label for point in points])
        axes.set_xlim(-0.6, len(points) - 0.4)
        axes.set_xlabel("rows per call")
        axes.spines[["top", "right"]].set_visible(False)
    return figure
