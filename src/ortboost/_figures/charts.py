"""The bar chart and the timeline, drawn on Matplotlib axes from plain numbers.

Labels come from users' models, so none is parsed as mathematics. Where they cannot all be read,
those of the longest bars or kernels are kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortboost._extras import needs_extra
from ortboost._traces.labels import (
    OPERATOR_WIDTH,
    format_time,
    short_provider,
    shorten,
    time_unit,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAME_WIDTH = 36

Kernel = tuple[str, str, str]
"""A provider, an operator type and a node's name."""

_MIN_NAME_WIDTH = 12
_LINE_SPACING = 1.3
_CHARACTER_WIDTH = 0.55  # On average, in font sizes.
_BAR_FONT_SIZES = (7, 10)
_SLOW_COLOURS = ("red", "orange")
_FAST_COLOURS = ("blue", "green")
# Across the timeline, in widths of a kernel's box.
_LABELS_START, _LABELS_END = 1.65, 8
# Past this many kernels, their dashed lines merge into a grey block.
_MAX_OUTLINED_KERNELS = 100


def current_axes(lines: int = 0) -> Axes:
    """pyplot's current axes. If they have to be made, they get room for `lines` long labels."""
    with needs_extra("plot"):
        from matplotlib import pyplot

    if not pyplot.get_fignums():
        pyplot.figure(figsize=(9, min(max(lines / 3, 4.8), 12)))
    figure = pyplot.gcf()
    if not figure.axes and figure.get_layout_engine() is None:
        figure.set_layout_engine("tight")
    return figure.gca()


def say_empty(ax: Axes) -> None:
    """Explain axes that have nothing to show."""
    ax.text(0.5, 0.5, "no node events", ha="center", va="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])


def label_bars(ax: Axes, labels: Sequence[str], lengths: ArrayLike) -> None:
    """Label the horizontal bars at y = 0, 1, ..., as many as can be read."""
    smallest, largest = _BAR_FONT_SIZES
    room = _height_in_points(ax) / len(labels) / _LINE_SPACING
    reach = int(np.ceil(smallest / room)) - 1
    free = np.ones(len(labels), bool)
    kept = []
    for position in np.argsort(-np.asarray(lengths), kind="stable"):
        if free[position]:
            kept.append(position)
            free[max(position - reach, 0) : position + reach + 1] = False
    kept.sort()
    size = min(max(room, smallest), largest)
    ax.set_yticks(kept, [labels[position] for position in kept], fontsize=size, parse_math=False)
    ax.set_ylim(-0.6, len(labels) - 0.4)


def draw_timeline(
    ax: Axes,
    starts: NDArray[np.int64],
    durations: NDArray[np.int64],
    kernels: Sequence[Kernel],
    *,
    fences: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None,
    quantile: float = 0.5,
    fontsize: float = 12,
    legend: bool = False,
) -> None:
    """Draw kernels as boxes, with time running downwards.

    Args:
        ax: Where to draw.
        starts: When each kernel started, in microseconds.
        durations: How long each took.
        kernels: What each was.
        fences: The top and the bottom of each box, if not the kernel's start and end.
        quantile: Kernels at or above this quantile of the durations get warm colours.
        fontsize: Of the labels, in points.
        legend: Explain the colours in a legend, and not in the caption.
    """
    from matplotlib.collections import PolyCollection
    from matplotlib.ticker import FuncFormatter

    if not len(starts):
        say_empty(ax)
        return
    ends = starts + durations
    tops, bottoms = fences or (starts, ends)
    slow = durations >= np.quantile(durations, quantile)
    colours = np.where(
        slow,
        np.take(_SLOW_COLOURS, np.cumsum(slow) - 1, mode="wrap"),
        np.take(_FAST_COLOURS, np.cumsum(~slow) - 1, mode="wrap"),
    )
    # A subgraph's kernels are indented, and lie on top of the longer node that ran them.
    depths = np.searchsorted(np.sort(starts), starts) - np.searchsorted(np.sort(ends), starts + 1)
    lefts = 1 - 0.75 ** np.clip(depths, 0, 4)
    longest_first = np.argsort(-durations, kind="stable")
    boxes = [
        [(lefts[i], tops[i]), (1, tops[i]), (1, bottoms[i]), (lefts[i], bottoms[i])]
        for i in longest_first
    ]
    ax.add_collection(PolyCollection(boxes, facecolors=colours[longest_first], linewidths=0))
    outlined = longest_first[:_MAX_OUTLINED_KERNELS]
    edges = np.concatenate([starts[outlined], ends[outlined]])
    ax.hlines(edges, np.tile(lefts[outlined], 2), 1, colors="black", linestyles="dashed", lw=0.4)

    top = int(tops.min())
    span = max(int(bottoms.max()) - top, 1)
    capacity = max(int(_height_in_points(ax) / (fontsize * _LINE_SPACING)), 1)
    room = ax.bbox.width * 72 / ax.figure.dpi * (1 - _LABELS_START / _LABELS_END)
    width = int(room / (fontsize * _CHARACTER_WIDTH))
    middles = (starts + ends) / 2
    labelled = sorted(longest_first[:capacity].tolist(), key=lambda i: middles[i])
    heights = top + _spread(middles[labelled] - top, span / capacity, span)
    for i, height in zip(labelled, heights, strict=True):
        ax.plot([1, 1.1, 1.5, 1.6], [middles[i]] * 2 + [height] * 2, color=colours[i], lw=0.6)
        label = _kernel_label(i, kernels[i], width)
        ax.text(_LABELS_START, height, label, fontsize=fontsize, va="center", parse_math=False)

    unit, size = time_unit(span)
    ax.set(xlim=(0, _LABELS_END), ylim=(top + span, top), xticks=[], ylabel=f"time ({unit})")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time / size:g}"))
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    threshold = format_time(float(durations[slow].min()))
    captions = [] if legend else [f"red and orange: {threshold} or more"]
    if len(labelled) < len(starts):
        captions.append(f"labels: the {len(labelled)} longest of {len(starts):,} kernels")
    ax.set_xlabel("; ".join(captions), loc="left", fontsize="small")
    if legend:
        _add_colour_legend(ax, threshold)


def _add_colour_legend(ax: Axes, threshold: str) -> None:
    """Each entry shows two colours, which neighbouring kernels take in turns."""
    from matplotlib.legend_handler import HandlerTuple
    from matplotlib.patches import Patch

    ax.legend(
        [tuple(Patch(color=colour) for colour in pair) for pair in (_SLOW_COLOURS, _FAST_COLOURS)],
        [f"a node of {threshold} or more", "a quicker one"],
        handler_map={tuple: HandlerTuple(ndivide=None, pad=0)},
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        ncols=2,
        frameon=False,
        fontsize="small",
    )


def _kernel_label(position: int, kernel: Kernel, width: int) -> str:
    """Where a label is wider than `width` characters, the node's name gives way."""
    provider, op_type, name = kernel
    prefix = f"{position}:{short_provider(provider)}:{shorten(op_type, OPERATOR_WIDTH)}-"
    return prefix + shorten(name, max(width - len(prefix), _MIN_NAME_WIDTH))


def _height_in_points(ax: Axes) -> float:
    return float(ax.bbox.height * 72 / ax.figure.dpi)


def _spread(wanted: NDArray[np.float64], gap: float, span: float) -> NDArray[np.float64]:
    """Move sorted heights apart until they are `gap` from each other, inside 0 to `span`."""
    steps = gap * np.arange(len(wanted))
    # Without the steps, heights only have to be in order: average pushing down and pushing up.
    packed = wanted - steps
    packed = (np.maximum.accumulate(packed) + np.minimum.accumulate(packed[::-1])[::-1]) / 2
    spread: NDArray[np.float64] = np.clip(packed, gap / 2, span - gap / 2 - steps[-1]) + steps
    return spread
