"""Weighted sums of features, as the lines in pieces from which a forest is built."""

from collections.abc import Sequence

import numpy as np

from ortboost._errors import OrtboostError
from ortboost._fold._curves import Floats, line_of
from ortboost._fold._features import NumberFeature
from ortboost._native import PiecewiseLine


def _constants_and_slopes(feature: NumberFeature) -> tuple[Floats, Floats]:
    line = line_of(feature.curve)
    if line is None:
        raise OrtboostError(
            "it needs the value of a feature that is no straight line of its column"
        )
    slope, intercept = line
    follows = feature.follows_curve
    return np.where(follows, intercept, feature.values), np.where(follows, slope, 0.0)


def line_of_feature(feature: NumberFeature, reads: int, output: int) -> PiecewiseLine:
    constants, slopes = _constants_and_slopes(feature)
    return PiecewiseLine(reads, output, feature.bounds, constants[:-1], slopes[:-1], constants[-1])


def lines_of_sums(
    features: Sequence[NumberFeature], weights: Floats, reads: int
) -> list[PiecewiseLine]:
    """A line for each row of weights: the weighted sum of these features of one column."""
    bounds = np.unique(np.concatenate([feature.bounds for feature in features]))
    # A one-hot feature changes at two bounds of thousands, so the changes are what is summed.
    changes = np.zeros((len(weights), len(bounds) + 1))
    slopes = np.zeros_like(changes)
    if_missing = np.zeros(len(weights))
    for feature, weight in zip(features, weights.T, strict=True):
        own_constants, own_slopes = _constants_and_slopes(feature)
        if_missing += weight * own_constants[-1]
        own_constants = np.nan_to_num(own_constants)  # A row with an unknown category is refused.
        firsts = np.append(0, np.searchsorted(bounds, feature.bounds) + 1)
        changes[:, firsts] += np.outer(weight, np.diff(own_constants[:-1], prepend=0))
        if own_slopes.any():
            slopes += np.outer(weight, own_slopes[feature.cells_along(bounds)[:-1]])
    constants = np.cumsum(changes, axis=1)
    return [
        PiecewiseLine(reads, output, bounds, constants[output], slopes[output], if_missing[output])
        for output in np.flatnonzero(weights.any(axis=1)).tolist()
    ]
