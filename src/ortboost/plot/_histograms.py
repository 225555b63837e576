"""Bars of benchmark results, and the histogram of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ortboost._extras import needs_extra
from ortboost._figures.charts import NAME_WIDTH, current_axes, label_bars
from ortboost._traces.labels import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


def hhistograms(
    df: DataFrame,
    keys: str | Sequence[str] = "name",
    metric: str = "average",
    baseline: str = "baseline",
    title: str = "Benchmark",
    limit: int = 50,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's mean as a horizontal bar, with error bars to its minimum and maximum.

    Args:
        df: One row for each measurement.
        keys: The column or columns to group by.
        metric: The column to draw. The smallest mean is at the bottom.
        baseline: Groups whose last key contains this text are always shown. A dashed line marks
            the mean of the rows whose last key equals it.
        title: Of the axes.
        limit: How many other groups to show, from the smallest mean.
        ax: By default, those of a new figure.

    Returns:
        The axes.
    """
    keys = [keys] if isinstance(keys, str) else list(keys)
    groups = df.groupby(keys, observed=True)[metric].agg(["mean", "min", "max"])
    groups = groups.dropna().sort_values("mean", kind="stable")
    always = np.array([baseline in str(key) for key in groups.index.get_level_values(-1)], bool)
    groups = groups[always | (np.cumsum(~always) <= limit)]
    if ax is None:
        with needs_extra("plot"):
            from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(10, max(len(groups) / 2, 1)), layout="constrained")
    ax.set_title(title, parse_math=False)
    ax.set_xlabel(metric, parse_math=False)
    if groups.empty:
        return ax

    # The mean of equal values can round to just outside them.
    errors = np.maximum([groups["mean"] - groups["min"], groups["max"] - groups["mean"]], 0)
    ax.barh(range(len(groups)), groups["mean"], height=0.6, xerr=errors.tolist())
    labels = [
        ", ".join(shorten(str(key), NAME_WIDTH) for key in row)
        for row in groups.index.to_frame().itertuples(index=False)
    ]
    labels = labels if len(keys) == 1 else [f"({label})" for label in labels]
    label_bars(ax, labels, -groups["mean"])

    reference = df.loc[df[keys[-1]] == baseline, metric]
    if not reference.empty:
        ax.axvline(reference.mean(), color="red", linestyle="dashed")
    low, high = df[metric].min(), df[metric].max()
    if "min_exec" in df:
        low = (low + df["min_exec"].min()) / 2
    if low < high:
        ax.set_xlim(low, high)
    return ax


def plot_histogram(
    tensor: ArrayLike,
    ax: Axes | None = None,
    bins: int = 30,
    color: str = "orange",
    alpha: float = 0.7,
) -> Axes:
    """Draw the histogram of a tensor's finite values, of any rank, on a logarithmic axis.

    Without `ax`, clears the current axes and uses them. Returns the axes.
    """
    if ax is None:
        ax = current_axes()
        ax.clear()
    values = np.asarray(tensor, np.float64).ravel()
    finite = values[np.isfinite(values)]
    ax.hist(finite, bins=bins, color=color, alpha=alpha, log=len(finite) > 0)
    left_out = len(values) - len(finite)
    ax.set_xlabel(f"value ({left_out:,} NaN or infinite left out)" if left_out else "value")
    ax.set_ylabel("count")
    return ax
