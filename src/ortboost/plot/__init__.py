"""Histograms and drawings of graphs. They need the extra `ortboost[plot]`."""

from ortboost.plot._drawing import draw_model
from ortboost.plot._histograms import hhistograms, plot_histogram

__all__ = ["draw_model", "hhistograms", "plot_histogram"]
