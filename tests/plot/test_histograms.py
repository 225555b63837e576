import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from ortboost.plot import hhistograms, plot_histogram

pytestmark = pytest.mark.oldest_ort

RESULTS = pd.DataFrame(
    {
        "size": [1, 1, 1, 1, 2, 2, 2],
        "name": ["fast", "fast", "slow", "c++ (base)", "fast", "c++ (base)", "c++ (base) $\\x$"],
        "average": [1.0, 3.0, 6.0, 7.0, 5.0, 9.0, 10.0],
    }
)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def bars_from_the_bottom(ax):
    ax.figure.draw_without_rendering()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return list(zip(labels, [bar.get_width() for bar in ax.patches], strict=True))


def dashed_lines(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == "--"]


def test_means_with_their_ranges_and_the_baseline():
    ax = hhistograms(RESULTS, baseline="c++ (base)")
    assert bars_from_the_bottom(ax) == [
        ("fast", 3),
        ("slow", 6),
        ("c++ (base)", 8),
        ("c++ (base) $\\x$", 10),
    ]
    ranges = [segment[:, 0].tolist() for segment in ax.collections[0].get_segments()]
    assert ranges == [[1, 5], [6, 6], [7, 9], [10, 10]]
    assert dashed_lines(ax) == [8]
    assert (ax.get_xlim(), ax.get_title()) == ((1, 10), "Benchmark")
    assert ax.figure.get_size_inches().tolist() == [10, 2]


@pytest.mark.parametrize("keys", [("size", "name"), ["size", "name"]])
def test_the_limit_spares_groups_that_contain_the_baseline(keys):
    _, given = pyplot.subplots()
    ax = hhistograms(RESULTS, keys, baseline="c++ (", limit=1, ax=given)
    assert ax is given
    assert [label for label, _ in bars_from_the_bottom(ax)] == [
        "(1, fast)",
        "(1, c++ (base))",
        "(2, c++ (base))",
        "(2, c++ (base) $\\x$)",
    ]
    assert dashed_lines(ax) == []


def test_the_range_starts_halfway_to_the_fastest_execution():
    assert hhistograms(RESULTS.assign(min_exec=0.5)).get_xlim() == (0.75, 10)


@pytest.mark.filterwarnings("error")
def test_one_group_of_equal_values_with_a_numeric_key():
    ax = hhistograms(pd.DataFrame({"name": [7] * 3, "average": [0.1] * 3}))
    assert bars_from_the_bottom(ax) == [("7", pytest.approx(0.1))]
    assert ax.figure.get_size_inches().tolist() == [10, 1]


def test_a_histogram_flattens_and_clears_the_current_axes():
    pyplot.plot([1, 2])
    ax = plot_histogram(np.arange(24).reshape(2, 3, 4), bins=4)
    assert ax is pyplot.gca()
    assert not ax.lines
    assert [bar.get_height() for bar in ax.patches] == [6] * 4
    assert ax.get_yscale() == "log"


def test_a_histogram_says_what_it_left_out_and_keeps_given_axes():
    _, ax = pyplot.subplots()
    ax.plot([1, 2])
    plot_histogram(np.array([1, np.nan, -np.inf, 2], np.float16), ax)
    assert ax.lines
    assert sum(bar.get_height() for bar in ax.patches) == 2
    assert ax.get_xlabel() == "value (2 NaN or infinite left out)"
