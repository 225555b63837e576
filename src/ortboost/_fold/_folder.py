"""Collecting forests with the features that they read, and building the one folded model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._fold._columns import Coding, ColumnUses, Refusal
from ortboost._fold._curves import Floats
from ortboost._fold._features import (
    CategoryFeature,
    Feature,
    Mask,
    NumberFeature,
    TextColumn,
    around,
    cut,
)
from ortboost._fold._rewriter import PendingForest, Rewriter, Sums, Trees
from ortboost._native import ColumnKind, OnUnknown


@dataclass(frozen=True)
class _Stage:
    forests: Sequence[PendingForest]
    head: _native.Head
    columns: list[int]


class Folder:
    """Builds one model from forests and linear models that read preprocessed columns.

    Besides its input columns, it numbers those that the model computes: counters and stages.
    """

    def __init__(self, names: Sequence[str], are_float32: Sequence[bool]) -> None:
        """Each column has a name, which may be empty, and holds either float32 or any numbers."""
        self._columns = [
            ColumnUses(name, f"column {name!r}" if name else f"column {i}", is_float32)
            for i, (name, is_float32) in enumerate(zip(names, are_float32, strict=True))
        ]
        self.inputs = [NumberFeature(i, is_float32) for i, is_float32 in enumerate(are_float32)]
        self._counters: list[tuple[_native.Counter, list[int]]] = []
        self._stages: list[_Stage] = []

    def describe(self, feature: Feature | TextColumn) -> str:
        return self._columns[feature.column].description

    def text_columns(self) -> list[int]:
        """The columns in which text has been looked up so far."""
        return [i for i, uses in enumerate(self._columns) if uses.kind == ColumnKind.TEXT_CATEGORY]

    def refuse(self, feature: Feature, cells: Mask, step: str) -> None:
        """Make the model raise an error for these cells of a feature, as the named step does."""
        uses = self._columns[feature.column]
        uses.refuses_missing |= bool(cells[-1])
        if cells[:-1].any():
            uses.refusals.append(Refusal(feature, cells, step))

    def look_up(
        self, feature: Feature | TextColumn, kind: ColumnKind, categories: Sequence[Any]
    ) -> Feature:
        """The position of a feature's value among the categories.

        For any other value it is the number of categories, and for a missing one it is one more.
        """
        if kind == ColumnKind.NUMBER_CATEGORY:
            return self._look_up_number(feature, np.array(categories, np.float64))
        replacements = feature.replacements if isinstance(feature, TextColumn) else None
        is_raw = isinstance(feature, NumberFeature) and feature.is_unchanged
        if not is_raw and (replacements is None or kind == ColumnKind.HASHED_CATEGORY):
            raise OrtboostError(f"{self.describe(feature)} must reach it unchanged")
        replacements = replacements or {}
        position_of: dict[Any, int] = {category: i for i, category in enumerate(categories)}
        others = len(categories)
        position_of |= {old: position_of.get(new, others) for old, new in replacements.items()}
        if_missing = position_of.pop(None, others + 1)
        self._columns[feature.column].add_categories(kind, position_of)
        positions = np.array([*position_of.values(), others, if_missing], np.float64)
        return CategoryFeature(feature.column, np.array(list(position_of), object), positions)

    def _look_up_number(self, feature: Feature | TextColumn, categories: Floats) -> Feature:
        others = len(categories)
        if_missing = others + 1
        if isinstance(
            feature, TextColumn
        ):  # It holds numbers after all, and a text is no category.
            if_missing = others if None in feature.replacements else if_missing
            feature = self.inputs[feature.column]
        [feature] = cut([feature], [around(categories)])
        if isinstance(feature, NumberFeature) and feature.follows_curve.any() and not feature.curve:
            self._columns[feature.column].add_categories(
                ColumnKind.NUMBER_CATEGORY, categories.tolist()
            )
        position_of = {category: i for i, category in enumerate(categories.tolist())}
        positions = [position_of.get(value, others) for value in feature.values.tolist()]
        return feature.with_constants(np.where(np.isnan(feature.values), if_missing, positions))

    def add_forest(
        self, forest: _native.Forest, features: Sequence[Feature | TextColumn]
    ) -> PendingForest:
        """Add trees that read these features."""
        cuts = forest.cuts()
        read = {i: self._use(features[i]) for i in [*cuts, *forest.term_features()]}
        return Trees(forest, [feature.column for feature in features], cuts, read)

    def add_model(
        self, parts: _native.ModelParts, features: Sequence[Feature | TextColumn], name: str
    ) -> list[PendingForest]:
        """Add the forests of a model that has no stages, and whose columns get these features."""
        columns = parts.columns.inputs
        if columns and len(columns) != len(features):
            raise OrtboostError(f"it takes {len(columns)} features, but gets {len(features)}")
        coded = list(features)
        for i, column in enumerate(columns):
            coded[i] = self._code(features[i], column, name)
        for counter in parts.columns.counters:
            for i in counter.tested_numbers():
                feature = self._use(features[i])
                if not (isinstance(feature, NumberFeature) and feature.is_unchanged):
                    raise OrtboostError(
                        f"{self.describe(feature)} must reach its counters unchanged"
                    )
            computed = self._add_columns(counter.features, is_float32=True)
            moved = counter.moved([feature.column for feature in features])
            self._counters.append((moved, [feature.column for feature in computed]))
            coded += computed
        return [self.add_forest(forest, coded) for forest in parts.forests]

    def _code(
        self, feature: Feature | TextColumn, column: _native.InputColumn, name: str
    ) -> Feature | TextColumn:
        """What a model's own column makes of a feature."""
        if column.kind != ColumnKind.NUMBER:
            categories = [*column.texts, *column.numbers, *column.hashes]
            feature = self.look_up(feature, column.kind, categories)
            is_unknown = feature.values == len(categories)
            is_missing = feature.values > len(categories)
            if column.on_unknown == OnUnknown.FAIL:
                self.refuse(feature, is_unknown, name)
            elif column.on_unknown == OnUnknown.MISSING:
                is_missing |= is_unknown
            feature = feature.with_constants(np.array(np.nan), is_missing)
        if column.refuses_missing and not isinstance(feature, TextColumn):
            self.refuse(feature, np.isnan(feature.values), name)
        return feature

    def add_sums(
        self, features: Sequence[Feature | TextColumn], weights: Floats, constants: Floats
    ) -> PendingForest:
        """Add a linear model: `weights @ features + constants`. A missing feature makes it NaN."""
        read = np.flatnonzero(weights.any(axis=0)).tolist()
        return Sums([self._use(features[i]) for i in read], weights[:, read], constants)

    def add_stage(
        self, forests: Sequence[PendingForest], head: _native.Head, width: int
    ) -> list[NumberFeature]:
        """The `width` scores that a head makes of these forests' totals, as further features."""
        features = self._add_columns(width, is_float32=False)
        self._stages.append(_Stage(forests, head, [feature.column for feature in features]))
        return features

    def _add_columns(self, count: int, is_float32: bool) -> list[NumberFeature]:
        first = len(self._columns)
        self._columns += [ColumnUses("", "a member's score", is_float32) for _ in range(count)]
        return [NumberFeature(first + i, is_float32) for i in range(count)]

    def _use(self, feature: Feature | TextColumn) -> Feature:
        if isinstance(feature, TextColumn):
            raise OrtboostError(f"it takes numbers, but {self.describe(feature)} is still text")
        self._columns[feature.column].features.append(feature)
        return feature

    def build(self, forests: Sequence[PendingForest]) -> _native.ModelParts:
        """The columns, the stages and the forests of the folded model. The head is the caller's."""
        codings = [Coding(uses) for uses in self._columns]
        if any(coding.codes for coding in codings[len(self.inputs) :]):
            raise OrtboostError("the scores of an ensemble's members cannot be categories")
        rewriter = Rewriter(codings, len(self.inputs))
        for _, columns in self._counters:
            rewriter.number(columns)
        for stage in self._stages:
            rewriter.add_stage([rewriter.fold(forest) for forest in stage.forests], stage.head)
            rewriter.number(stage.columns)
        parts = _native.ModelParts()
        parts.forests = [rewriter.fold(forest) for forest in forests]
        parts.stages = rewriter.stages
        parts.columns.inputs = [coding.input for coding in codings[: len(self.inputs)]]
        parts.columns.counters = [counter for counter, _ in self._counters]
        return parts
