"""Collecting forests with the features that they read, and building the one folded model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._fold._columns import Coding, ColumnUses, Refusal
from ortboost._fold._curves import Floats, Monotone
from ortboost._fold._features import (
    CategoryFeature,
    Feature,
    Mask,
    NumberFeature,
    TextColumn,
    around,
    cut,
    transform,
)
from ortboost._fold._lines import line_of_feature, lines_of_sums
from ortboost._native import ColumnKind, OnUnknown, Precision

# A split on a table lists a bound for every time or two that the table changes direction. Beyond
# this many, a stage looks the value up once, so that the model's size stays linear.
_MOST_TURNS = 256

_TO_FLOAT32 = Monotone(lambda _, x: x.astype(np.float32))


@dataclass(frozen=True)
class _Trees:
    forest: _native.Forest
    features: Sequence[Feature | TextColumn]
    cuts: Mapping[int, Floats]  # For the features that have splits.
    read: Mapping[int, Feature]  # Those, and the ones that linear leaves read.


@dataclass(frozen=True)
class _Sums:
    features: Sequence[Feature]
    weights: Floats
    constants: Floats


# A forest that can be folded once all uses of its columns are known.
PendingForest = _Trees | _Sums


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
        return _Trees(forest, features, cuts, read)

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
        """Add a linear model: `weights @ features + constants`. No feature may be missing."""
        read = np.flatnonzero(weights.any(axis=0)).tolist()
        return _Sums([self._use(features[i]) for i in read], weights[:, read], constants)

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
        builder = _Builder(codings, len(self.inputs))
        for _, columns in self._counters:
            builder.number(columns)
        for stage in self._stages:
            builder.add_stage([builder.fold(forest) for forest in stage.forests], stage.head)
            builder.number(stage.columns)
        parts = _native.ModelParts()
        parts.forests = [builder.fold(forest) for forest in forests]
        parts.stages = builder.stages
        parts.columns.inputs = [coding.input for coding in codings[: len(self.inputs)]]
        parts.columns.counters = [counter for counter, _ in self._counters]
        return parts


class _Builder:
    """Folds forests in the order in which they run, and numbers the features as it goes."""

    def __init__(self, codings: list[Coding], inputs: int) -> None:
        self._codings = codings
        self._inputs = inputs
        self._feature_of = {column: column for column in range(inputs)}
        self._next_feature = inputs
        self.stages: list[_native.Model] = []

    def number(self, columns: Sequence[int]) -> None:
        self._feature_of |= {column: self._next_feature + i for i, column in enumerate(columns)}
        self._next_feature += len(columns)

    def add_stage(self, forests: list[_native.Forest], head: _native.Head) -> None:
        parts = _native.ModelParts()
        parts.forests, parts.head = forests, head
        self.stages.append(parts.build())

    def fold(self, pending: PendingForest) -> _native.Forest:
        if isinstance(pending, _Trees):
            return self._fold_trees(pending)
        by_column = defaultdict(list)
        for i, feature in enumerate(pending.features):
            by_column[feature.column].append(i)
        features = [self._of_input(feature) for feature in pending.features]
        lines = []
        for column, members in by_column.items():
            weights = pending.weights[:, members]
            lines += lines_of_sums(
                [features[i] for i in members], weights, self._feature_of[column]
            )
        starts = pending.constants.tolist()
        return _native.Forest.sum_of_lines(lines, starts, _precision_for(features))

    def _of_input(self, feature: Feature) -> NumberFeature:
        return self._codings[feature.column].of_input(feature)

    def _fold_trees(self, trees: _Trees) -> _native.Forest:
        features = {i: self._of_input(feature) for i, feature in trees.read.items()}
        sources = [
            _native.Source(
                f.column if f.column < self._inputs else None, self._feature_of[f.column]
            )
            for f in trees.features
        ]
        precision = trees.forest.input_precision
        if all(feature.is_unchanged for feature in features.values()):
            for i, feature in features.items():
                sources[i].term_feature = self._feature_of[feature.column]
            return trees.forest.fold(sources, precision)

        terms = set(trees.forest.term_features())
        computed = {
            i: feature
            for i, feature in features.items()
            if (i in terms and not feature.is_unchanged) or _count_turns(feature) > _MOST_TURNS
        }
        for i, feature in features.items():
            sources[i].term_feature = self._feature_of[feature.column]
        for i, number in zip(computed, self._compute(list(computed.values())), strict=True):
            sources[i].term_feature = number
            if _count_turns(features[i]) > _MOST_TURNS:
                sources[i].split_feature = number
                features[i] = NumberFeature(features[i].column, is_float32=False)

        rounds = precision == Precision.FLOAT32
        # Trees that round their input may go on doing so, unless a step needs it unrounded.
        keeps_rounding = rounds and all(f.is_float32 or f.keeps_numbers for f in features.values())
        if not keeps_rounding:
            precision = Precision.OF_INPUT if computed else _precision_for(list(features.values()))
        split = [features[i] for i in trees.cuts]
        if rounds:
            split = [
                _with_rounded_constants(feature)
                if keeps_rounding and not feature.curve
                else rounded
                for feature, rounded in zip(split, transform(split, _TO_FLOAT32), strict=True)
            ]
        for i, feature in zip(trees.cuts, cut(split, list(trees.cuts.values())), strict=True):
            is_code = sources[i].split_feature < self._inputs
            codes = self._codings[feature.column].codes if is_code else 0
            sources[i].set_function(feature.bounds, feature.values[:-1], feature.values[-1], codes)
        return trees.forest.fold(sources, precision)

    def _compute(self, features: list[NumberFeature]) -> range:
        """Add a stage that computes these features, and return their numbers."""
        if features:
            lines = [
                line_of_feature(feature, self._feature_of[feature.column], output)
                for output, feature in enumerate(features)
            ]
            zeros = [0.0] * len(features)
            forest = _native.Forest.sum_of_lines(lines, zeros, _precision_for(features))
            self.add_stage([forest], _native.Head())
        self._next_feature += len(features)
        return range(self._next_feature - len(features), self._next_feature)


def _precision_for(features: Sequence[NumberFeature]) -> Precision:
    is_narrow = all(feature.is_float32 for feature in features)
    return Precision.FLOAT32 if is_narrow else Precision.OF_INPUT


def _with_rounded_constants(feature: NumberFeature) -> NumberFeature:
    return feature.with_constants(feature.values.astype(np.float32), ~feature.follows_curve)


def _count_turns(feature: NumberFeature) -> int:
    """How often a table changes between rising and falling. Any other function has few turns."""
    if feature.follows_curve.any():
        return 0
    directions = np.sign(np.diff(feature.values[:-1]))
    return int(np.count_nonzero(np.diff(directions[directions != 0])))
