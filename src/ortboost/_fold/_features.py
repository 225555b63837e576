"""Features as functions of one input column, and what steps of preprocessing do to them.

A feature divides its column's values into cells, and has an entry of `values` for each. The last
cell always holds the missing value.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ortboost._fold._curves import (
    Curve,
    Floats,
    Integers,
    Monotone,
    evaluate,
    find_crossings,
    line_of,
)

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class NumberFeature:
    """A function of a column of numbers. As it starts, it is the column itself.

    Cell i holds `bounds[i - 1] < x <= bounds[i]`. There the feature is `values[i]`, unless the cell
    follows the curve. In that case `values[i]` is a sample of the curve.
    """

    column: int
    is_float32: bool  # Whether the column holds only float32 numbers.
    bounds: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.array([0, np.nan]))
    follows_curve: Mask = field(default_factory=lambda: np.array([True, False]))
    curve: Curve = ()

    @property
    def keeps_numbers(self) -> bool:
        """Whether every number stays as it is, whatever becomes of a missing value."""
        return not self.curve and bool(self.follows_curve[:-1].all())

    @property
    def is_unchanged(self) -> bool:
        return self.keeps_numbers and bool(np.isnan(self.values[-1]))

    @property
    def has_lines(self) -> bool:
        """Whether it is a straight line in each cell, as a linear model needs it."""
        return line_of(self.curve) is not None

    def is_point(self) -> Mask:
        """For each cell but the missing value's, whether it holds just one number: its bound."""
        is_point = np.zeros(len(self.bounds) + 1, bool)
        is_point[1:-1] = self.bounds[:-1] == just_below(self.bounds[1:])
        return is_point

    def cells_along(self, bounds: Floats) -> Integers:
        """The cell of this feature in which each cell of finer bounds lies."""
        return np.append(np.searchsorted(self.bounds, bounds), len(self.bounds) + np.arange(2))

    def split_at(self, bounds: Floats) -> Self:
        """The same function with more cells."""
        bounds = np.union1d(self.bounds, bounds)
        cells = self.cells_along(bounds)
        return replace(
            self, bounds=bounds, values=self.values[cells], follows_curve=self.follows_curve[cells]
        )

    def with_constants(self, values: Floats, where: Mask | bool = True) -> Self:
        """The feature that has these values in the cells chosen, and stays the same elsewhere."""
        follows_curve = self.follows_curve & np.logical_not(where)
        return replace(
            self,
            values=np.where(where, values, self.values),
            follows_curve=follows_curve,
            curve=self.curve if follows_curve.any() else (),
        )

    def indicator(self, cells: Integers) -> "NumberFeature":
        """The feature that is 1 in these cells and 0 elsewhere, with as few cells as it needs."""
        edges = np.union1d(cells - 1, cells)
        bounds = self.bounds[edges[(edges >= 0) & (edges < len(self.bounds))]]
        values = np.isin(self.cells_along(bounds), cells).astype(np.float64)
        return NumberFeature(
            self.column, self.is_float32, bounds, values, np.zeros_like(values, bool)
        )


@dataclass(frozen=True, eq=False)
class CategoryFeature:
    """A table over a column's categories. Its cells are those listed, then all others."""

    column: int
    categories: NDArray[Any]
    values: Floats
    has_lines = True

    def with_constants(self, values: Floats, where: Mask | bool = True) -> Self:
        """The feature that has these values in the cells chosen, and stays the same elsewhere."""
        return replace(self, values=np.where(where, values, self.values))

    def indicator(self, cells: Integers) -> Self:
        """The feature that is 1 in these cells and 0 elsewhere, with as few cells as it needs."""
        others = len(self.categories)
        listed = np.arange(others) if others in cells else cells[cells < others]
        values = np.isin(np.append(listed, [others, others + 1]), cells).astype(np.float64)
        return replace(self, categories=self.categories[listed], values=values)


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column that is still text, in which some texts are replaced. None is the missing value."""

    column: int
    replacements: Mapping[str | None, str]


Feature = NumberFeature | CategoryFeature
_F = TypeVar("_F", bound=Feature)


def just_below(numbers: Floats) -> Floats:
    return np.nextafter(numbers, -np.inf)


def around(numbers: Floats) -> Floats:
    """The cuts that give each of these numbers a cell of its own."""
    return np.union1d(just_below(numbers), numbers)


def transform(features: Sequence[_F], step: Monotone) -> list[_F]:
    """Take feature i through lane i of the step. What is missing stays missing."""
    if not features:
        return []
    lanes = [((step, lane),) for lane in range(len(features))]
    present = [np.where(np.isnan(feature.values), 0, feature.values) for feature in features]
    results: list[Any] = []
    for feature, lane, values in zip(features, lanes, evaluate(lanes, present), strict=True):
        result: Feature = replace(
            feature, values=np.where(np.isnan(feature.values), np.nan, values)
        )
        if isinstance(result, NumberFeature) and result.follows_curve.any():
            result = replace(result, curve=result.curve + lane)
        results.append(result)
    return results


def cut(features: Sequence[_F], cuts: Sequence[Floats]) -> list[_F]:
    """Split each feature's cells, so that within a cell it passes none of its cuts.

    Each sample of a curve is then on the same side of every cut as the rest of its cell.
    """
    results: list[Any] = list(features)
    batches: dict[Hashable, list[int]] = defaultdict(list)
    for i, feature in enumerate(features):
        if isinstance(feature, NumberFeature) and feature.follows_curve.any():
            batches[feature.is_float32, *(step for step, _ in feature.curve)].append(i)
    for batch in batches.values():
        curves = [results[i].curve for i in batch]
        bounds = [cuts[i] for i in batch]
        if curves[0]:
            bounds = find_crossings(curves, bounds, results[batch[0]].is_float32)
        finer = [results[i].split_at(found) for i, found in zip(batch, bounds, strict=True)]
        # The missing value's cell never follows the curve, so its sample is a placeholder.
        samples = evaluate(curves, [np.append(feature.bounds, [np.inf, 0]) for feature in finer])
        for i, feature, sample in zip(batch, finer, samples, strict=True):
            values = np.where(feature.follows_curve, sample, feature.values)
            results[i] = replace(feature, values=values)
    return results


def freeze(
    features: Sequence[Feature], cuts: Sequence[Floats], only_beyond: bool = False
) -> list[Feature]:
    """Record that each feature is constant between its cuts, as bins are.

    With `only_beyond`, it is constant only up to its first cut and above its last, as if clipped.
    """
    frozen = []
    for feature, own_cuts in zip(cut(features, cuts), cuts, strict=True):
        values = feature.values
        where = (values <= own_cuts[0]) | (values > own_cuts[-1]) if only_beyond else True
        frozen.append(feature.with_constants(values, where))
    return frozen


def split_at_value(features: Sequence[Feature], value: float) -> list[tuple[Feature, Mask]]:
    """Each feature with cells of their own where it has this value, which may be NaN, and those."""
    if np.isnan(value):
        return [(feature, np.isnan(feature.values)) for feature in features]
    finer = cut(features, [around(np.array([value]))] * len(features))
    return [(feature, feature.values == value) for feature in finer]


def replace_value(features: Sequence[Feature], old: float, new: Floats) -> list[Feature]:
    """Make feature i give `new[i]` wherever it gave `old`, which may be NaN."""
    found = split_at_value(features, old)
    return [f.with_constants(value, where) for (f, where), value in zip(found, new, strict=True)]


def blank_zeros(features: Sequence[Feature], earlier: Sequence[Feature]) -> list[Feature]:
    """Make each feature missing wherever the one that it was derived from was zero."""
    results = []
    for feature, (source, is_zero) in zip(features, split_at_value(earlier, 0), strict=True):
        if isinstance(feature, NumberFeature) and isinstance(source, NumberFeature):
            feature = feature.split_at(source.bounds)
            is_zero = is_zero[source.cells_along(feature.bounds)]
        results.append(feature.with_constants(np.array(np.nan), is_zero))
    return results


def in_common_cells(features: Sequence[Any]) -> list[Any]:
    """The same functions of one column, all with the same cells."""
    if isinstance(features[0], NumberFeature):
        bounds = np.unique(np.concatenate([feature.bounds for feature in features]))
        return [feature.split_at(bounds) for feature in features]
    listed = dict.fromkeys(category for feature in features for category in feature.categories)
    place_of = {category: place for place, category in enumerate(listed)}
    categories, results = np.array(list(listed), object), []
    for feature in features:
        values = np.append(np.full(len(listed) + 1, feature.values[-2]), feature.values[-1])
        values[[place_of[category] for category in feature.categories]] = feature.values[:-2]
        results.append(CategoryFeature(feature.column, categories, values))
    return results


def one_hot(feature: Feature, count: int) -> list[Feature]:
    """Features of which number i is 1 where this one is i, and otherwise 0.

    The feature must be constant in each cell. The time taken is linear in `count`.
    """
    order = np.argsort(feature.values, kind="stable")
    starts = np.searchsorted(feature.values[order], np.arange(count + 1))
    return [feature.indicator(order[starts[i] : starts[i + 1]]) for i in range(count)]
