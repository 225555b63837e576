"""What it means to give a trainer's answers."""

import numpy as np
import pandas as pd
from trainers.make_corpus import CATEGORIES


def as_codes(frame):
    """The matrix for a frame. A category that training did not see is NaN."""
    codes = {
        name: pd.Index(CATEGORIES[name]).get_indexer(frame[name])
        for name in frame.columns.intersection(CATEGORIES)
    }
    codes = {name: np.where(column < 0, np.nan, column) for name, column in codes.items()}
    return frame.assign(**codes).to_numpy(np.float64)


def assert_same_margins(forest, x, expected, **options):
    np.testing.assert_array_equal(forest.predict_margin(x, **options), expected, strict=True)


def assert_close(found, expected):
    assert found.shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=2e-7)
    else:
        np.testing.assert_array_equal(found, expected)


def assert_predicts_as(forest, estimator, x):
    assert_close(forest.predict(x), estimator.predict(x))
    if hasattr(estimator, "predict_proba"):
        assert_close(forest.predict_proba(x), estimator.predict_proba(x))
