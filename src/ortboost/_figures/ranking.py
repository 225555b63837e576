"""The picture that `ortboost explain --plot` writes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ortboost._extras import needs_extra
from ortboost._figures.charts import NAME_WIDTH, label_bars
from ortboost._traces.labels import shorten

with needs_extra("plot"):
    from matplotlib.figure import Figure


def make_figure(
    features: Sequence[str], strengths: NDArray[np.float64], outputs: Sequence[str], title: str
) -> Figure:
    """A bar for each row of `strengths`, from the top. With `outputs`, each is a part of it."""
    figure = Figure(figsize=(8, min(1.5 + 0.28 * len(features), 30)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes = figure.subplots()
    parts = (strengths if outputs else strengths.sum(axis=1, keepdims=True))[::-1]
    starts = parts.cumsum(axis=1) - parts
    bars = [
        axes.barh(range(len(features)), lengths, left=left)
        for lengths, left in zip(parts.T, starts.T, strict=True)
    ]
    label_bars(axes, [shorten(name, NAME_WIDTH) for name in features[::-1]], parts.sum(axis=1))
    if outputs:
        labels = [shorten(name, NAME_WIDTH) for name in outputs]
        for text in axes.legend(bars, labels, frameon=False, loc="lower right").get_texts():
            text.set_parse_math(False)
    axes.set_xlabel("mean absolute SHAP value")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
