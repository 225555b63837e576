"""Deciding how the folded model reads each input column: as numbers, or as codes of categories."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ortboost._errors import OrtboostError
from ortboost._fold._curves import Floats, evaluate
from ortboost._fold._features import CategoryFeature, Feature, Mask, NumberFeature
from ortboost._native import ColumnKind, InputColumn, OnUnknown


@dataclass(frozen=True)
class Refusal:
    """The cells of a feature for which a step raises an error."""

    feature: Feature
    cells: Mask
    step: str


@dataclass
class ColumnUses:
    """All that the pipeline does with one column."""

    name: str
    description: str  # What errors call it.
    is_float32: bool
    # What encoders have looked up in it. The categories are a dictionary to keep their order.
    kind: ColumnKind = ColumnKind.NUMBER
    categories: dict[Any, None] = field(default_factory=dict)
    features: list[Feature] = field(default_factory=list)  # Those that some model reads.
    refusals: list[Refusal] = field(default_factory=list)
    refuses_missing: bool = False

    def add_categories(self, kind: ColumnKind, categories: Iterable[Any]) -> None:
        if self.kind not in (kind, ColumnKind.NUMBER):
            raise OrtboostError(
                f"{self.description} holds categories of different kinds for different steps"
            )
        self.kind = kind
        self.categories.update(dict.fromkeys(categories))


class Coding:
    """The final form of a column. If it holds categories, the trees read their codes."""

    def __init__(self, uses: ColumnUses) -> None:
        self.input = InputColumn()
        self.input.name = uses.name
        self.input.refuses_missing = uses.refuses_missing
        # The number of values that its code can take, or 0 for a column of numbers.
        self.codes = 0
        self._code_of: dict[Any, int] = {}
        if uses.kind in (ColumnKind.TEXT_CATEGORY, ColumnKind.HASHED_CATEGORY):
            self._list(uses, *_accepted_texts(uses))
        elif uses.refusals:
            self._list(uses, _accepted_numbers(uses), refuses_others=True)
        elif uses.categories and all(_as_short_table(feature) for feature in uses.features):
            tables = [self._as_table(feature) for feature in uses.features]
            known = np.concatenate([list(uses.categories), *(t.categories for t in tables)])
            self._list(uses, np.unique(known).tolist(), refuses_others=False)

    def _list(self, uses: ColumnUses, categories: list[Any], refuses_others: bool) -> None:
        self._code_of = dict.fromkeys(categories, 0)
        tables = [self._as_table(feature) for feature in uses.features]
        categories = _in_order_of_richest(categories, tables)
        self._code_of = {category: code for code, category in enumerate(categories)}
        if uses.kind == ColumnKind.TEXT_CATEGORY:
            self.input.kind, self.input.texts = uses.kind, categories
        elif uses.kind == ColumnKind.HASHED_CATEGORY:
            self.input.kind, self.input.hashes = uses.kind, categories
        else:
            self.input.kind, self.input.numbers = ColumnKind.NUMBER_CATEGORY, categories

        others, missing = np.array([table.values[-2:] for table in tables]).reshape(-1, 2).T
        if refuses_others:
            self.input.on_unknown = OnUnknown.FAIL
        elif uses.refuses_missing or not np.array_equal(others, missing, equal_nan=True):
            self.input.on_unknown = OnUnknown.NEXT_CODE
        else:  # The kernels send NaN either way for nothing, where a code would cost a cut.
            self.input.on_unknown = OnUnknown.MISSING
        self.codes = max(1, len(categories) + (self.input.on_unknown == OnUnknown.NEXT_CODE))

    def _as_table(self, feature: Feature) -> CategoryFeature:
        if table := _as_short_table(feature):
            return table
        # Only the listed numbers can occur, so a function of numbers is a table over those.
        assert isinstance(feature, NumberFeature)
        numbers = np.array(list(self._code_of), np.float64)
        cells = np.searchsorted(feature.bounds, numbers)
        [on_curve] = evaluate([feature.curve], [numbers])
        values = np.where(feature.follows_curve[cells], on_curve, feature.values[cells])
        return CategoryFeature(feature.column, numbers, np.append(values, [0, feature.values[-1]]))

    def of_input(self, feature: Feature) -> NumberFeature:
        """The feature as a function of what the trees read: the column's number, or its code."""
        if not self.codes:
            assert isinstance(feature, NumberFeature)
            return feature
        table = self._as_table(feature)
        codes = np.array([self._code_of.get(c, -1) for c in table.categories.tolist()], np.float64)
        bounds = np.union1d(codes - 1, codes)
        bounds = bounds[(bounds >= 0) & (bounds < self.codes - 1)]
        values = np.append(np.full(len(bounds) + 1, table.values[-2]), table.values[-1])
        values[np.searchsorted(bounds, codes[codes >= 0])] = table.values[:-2][codes >= 0]
        return NumberFeature(feature.column, True, bounds, values, np.zeros_like(values, bool))


def _as_short_table(feature: Feature) -> CategoryFeature | None:
    """The feature as a table, if it is the same for all but some listed values."""
    if isinstance(feature, CategoryFeature):
        return feature
    is_point = feature.is_point()
    values, missing = feature.values[:-1], feature.values[-1]
    others = np.unique(values[~is_point])
    if feature.follows_curve.any() or len(others) > 1:
        return None
    points = feature.bounds[is_point[:-1]]
    return CategoryFeature(feature.column, points, np.append(values[is_point], [*others, missing]))


def _accepted_texts(uses: ColumnUses) -> tuple[list[Any], bool]:
    """The categories that every step accepts, and whether any other is an error."""
    if any(isinstance(feature, NumberFeature) for feature in uses.features):
        raise OrtboostError(f"{uses.description} is text for one step, and a number for another")
    accepted = list(uses.categories)
    refuses_others = any(refusal.cells[-2] for refusal in uses.refusals)
    for refusal in uses.refusals:
        if isinstance(refusal.feature, NumberFeature) or not refuses_others:
            raise _cannot_raise(uses, refusal)
        refuses = dict(zip(refusal.feature.categories, refusal.cells, strict=False))
        accepted = [
            category for category in accepted if not refuses.get(category, refusal.cells[-2])
        ]
    return accepted, refuses_others


def _accepted_numbers(uses: ColumnUses) -> list[float]:
    """The numbers that every step accepts. They must be few enough to list."""
    features = [r.feature for r in uses.refusals if isinstance(r.feature, NumberFeature)]
    bounds: Floats = np.concatenate([feature.bounds for feature in features])
    finest = features[0].split_at(bounds)
    refused = [
        refusal.cells[feature.cells_along(finest.bounds)]
        for refusal, feature in zip(uses.refusals, features, strict=True)
    ]
    is_accepted = ~np.any(refused, axis=0)[:-1]
    if (is_accepted & ~finest.is_point()).any():
        raise _cannot_raise(uses, uses.refusals[0])
    return list(finest.bounds[is_accepted[:-1]].tolist())


def _cannot_raise(uses: ColumnUses, refusal: Refusal) -> OrtboostError:
    return OrtboostError(
        f"{refusal.step} raises an error for some values of {uses.description}, which ortboost can "
        "do only if the values that it accepts are a list of categories"
    )


def _in_order_of_richest(categories: list[Any], tables: list[CategoryFeature]) -> list[Any]:
    """Sort the categories by the table with the most values, whose splits then become thresholds.

    A target encoding of 10,000 categories would otherwise list thousands of them in each split.
    """
    richest = max(tables, key=lambda table: len(np.unique(table.values[:-2])), default=None)
    if richest is None or len(np.unique(richest.values[:-2])) < 3:
        return categories
    value_of = dict(zip(richest.categories.tolist(), richest.values, strict=False))
    values = [value_of.get(category, richest.values[-2]) for category in categories]
    return [categories[i] for i in np.argsort(values, kind="stable")]
