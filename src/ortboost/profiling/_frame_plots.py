"""Plots of the tables that `js_profile_to_dataframe` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ortboost._errors import OrtboostError
from ortboost._figures import charts
from ortboost._traces.labels import short_provider, shorten, time_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray
    from pandas import DataFrame

_KEYS = ("args_node_index", "args_op_name", "args_provider", "it==0", "args_input_type_shape")


def plot_ort_profile(
    df: DataFrame, ax0: Axes | None = None, ax1: Axes | None = None, title: str | None = None
) -> Axes:
    """Draw the total time of each operator type as horizontal bars, longest on top.

    A table aggregated by node gives one bar a node instead, in the order of their indices. Bars
    are split by provider, and by `it==0` and input shapes if the table has them.

    Args:
        df: From `js_profile_to_dataframe`.
        ax0: For the times; by default the current axes.
        ax1: For the number of calls, if the table is not aggregated.
        title: Of `ax0`.

    Returns:
        `ax0`.
    """
    aggregated = "event_name" not in df
    by_node = "args_node_index" in df.index.names
    kernels = _kernel_rows(df.reset_index() if aggregated else df)
    if kernels.empty:
        ax0 = _titled(ax0 or charts.current_axes(), title)
        charts.say_empty(ax0)
        return ax0

    keys = [key for key in _KEYS[0 if by_node else 1 :] if key in kernels]
    if by_node:
        kernels = kernels.astype({"args_node_index": int})
    bars = kernels.groupby(keys)["dur"].agg(["sum", "count"])
    bars = bars.iloc[::-1] if by_node else bars.sort_values("sum", kind="stable")
    labels = [
        "(" + ", ".join(_format_key(key, value) for key, value in row.items()) + ")"
        for row in bars.index.to_frame().to_dict("records")
    ]

    ax0 = _titled(ax0 or charts.current_axes(len(bars)), title)
    ax0.barh(range(len(bars)), bars["sum"])
    charts.label_bars(ax0, labels, bars["sum"])
    unit, size = time_unit(bars["sum"].max())
    ax0.xaxis.set_major_formatter(lambda time, _: f"{time / size:g}")
    ax0.set_xlabel(f"total time ({unit})")
    if ax1 is not None and not aggregated:
        ax1.barh(range(len(bars)), bars["count"])
        charts.label_bars(ax1, labels, bars["sum"])
        ax1.locator_params(axis="x", integer=True)
        ax1.set(title="n occurrences", xlabel="calls")
    return ax0


def plot_ort_profile_timeline(
    df: DataFrame,
    ax: Axes | None = None,
    iteration: int = -2,
    title: str | None = None,
    quantile: float = 0.5,
    fontsize: float = 12,
) -> Axes:
    """Draw the kernels of one iteration as boxes, with time running downwards.

    Args:
        df: From `js_profile_to_dataframe`, not aggregated.
        ax: By default the current axes. The taller they are, the more kernels get a label.
        iteration: Negative values count from the end. The last iteration holds no kernels, so
            the default is the last run.
        title: Of the axes.
        quantile: Kernels at or above this quantile of the durations are red or orange, the
            others blue or green.
        fontsize: Of the labels, in points.

    Returns:
        The axes.

    Raises:
        AssertionError: There is no such iteration.
    """
    if "iteration" not in df:
        raise OrtboostError("a timeline needs a table that is not aggregated: use agg=False")
    number = iteration if iteration >= 0 else df["iteration"].max() + 1 + iteration
    rows = df[df["iteration"] == number]
    if rows.empty and not _kernel_rows(df).empty:
        first, last = df["iteration"].min(), df["iteration"].max()
        raise AssertionError(f"there is no iteration {number}, only {first} to {last}")

    kernels = _kernel_rows(rows)
    ax = _titled(ax or charts.current_axes(len(kernels)), title)
    if kernels.empty:
        charts.say_empty(ax)
        return ax

    origin = rows["ts"].min()
    starts = kernels["ts"].to_numpy(np.int64) - origin
    durations = kernels["dur"].to_numpy(np.int64)
    tops, bottoms = _fence_times(rows[rows["cat"] == "Node"])
    names = kernels[["args_provider", "args_op_name", "op_name"]].to_numpy().tolist()
    fences = (tops - origin, bottoms - origin)
    charts.draw_timeline(
        ax, starts, durations, names, fences=fences, quantile=quantile, fontsize=fontsize
    )
    return ax


def _titled(ax: Axes, title: str | None) -> Axes:
    if title:
        ax.set_title(title, parse_math=False)
    return ax


def _kernel_rows(df: DataFrame) -> DataFrame:
    return df[(df["cat"] == "Node") & (df["event_name"] == "kernel_time")]


def _fence_times(node_rows: DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each kernel's start and end, widened to its fences in the traces that have them."""
    tops: list[int] = []
    bottoms: list[int] = []
    opened: dict[str, int] = {}
    latest: dict[str, int] = {}
    columns = node_rows[["event_name", "op_name", "ts", "dur"]]
    for event, name, start, duration in columns.itertuples(index=False):
        if event == "fence_before":
            opened[name] = start
        elif event == "kernel_time":
            latest[name] = len(tops)
            tops.append(opened.pop(name, start))
            bottoms.append(start + duration)
        elif event == "fence_after" and name in latest:
            bottoms[latest.pop(name)] = start + duration
    return np.array(tops, np.int64), np.array(bottoms, np.int64)


def _format_key(key: str, value: Any) -> str:
    if key == "it==0":
        return "t=0" if value else "t>=1"
    text = short_provider(value) if key == "args_provider" else str(value)
    return shorten(text, charts.NAME_WIDTH)
