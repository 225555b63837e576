"""Rewriting forests to read the input's columns, once it is known how those are coded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ortboost import _native
from ortboost._fold._columns import Coding
from ortboost._fold._curves import Floats, Monotone
from ortboost._fold._features import Feature, NumberFeature, cut, transform
from ortboost._fold._lines import line_of_feature, lines_of_sums
from ortboost._native import Precision

# A split on a table may list a bound for each time that the table changes direction. Beyond this
# many, a stage looks the value up once for all splits, so that the model's size stays linear.
_MOST_TURNS = 256

_TO_FLOAT32 = Monotone(lambda _, x: x.astype(np.float32))


@dataclass(frozen=True)
class Trees:
    forest: _native.Forest
    columns: Sequence[int]  # The column of each of its features.
    cuts: Mapping[int, Floats]  # For the features that have splits.
    read: Mapping[int, Feature]  # Those, and the ones that linear leaves read.


@dataclass(frozen=True)
class Sums:
    features: Sequence[Feature]
    weights: Floats
    constants: Floats


# A forest that can be folded once all uses of its columns are known.
PendingForest = Trees | Sums


class Rewriter:
    """Folds forests in the order in which they run, and numbers the model's features as it goes."""

    def __init__(self, codings: list[Coding], inputs: int) -> None:
        self._codings = codings
        self._inputs = inputs
        self._number_of = {column: column for column in range(inputs)}
        self._next_number = inputs
        self.stages: list[_native.Model] = []

    def number(self, columns: Sequence[int]) -> None:
        """Make these computed columns the model's next features."""
        self._number_of |= {column: self._next_number + i for i, column in enumerate(columns)}
        self._next_number += len(columns)

    def add_stage(self, forests: list[_native.Forest], head: _native.Head) -> None:
        parts = _native.ModelParts()
        parts.forests, parts.head = forests, head
        self.stages.append(parts.build())

    def fold(self, pending: PendingForest) -> _native.Forest:
        return self._fold_trees(pending) if isinstance(pending, Trees) else self._fold_sums(pending)

    def _of_input(self, feature: Feature) -> NumberFeature:
        return self._codings[feature.column].of_input(feature)

    def _fold_sums(self, sums: Sums) -> _native.Forest:
        features = [self._of_input(feature) for feature in sums.features]
        by_column = defaultdict(list)
        for i, feature in enumerate(features):
            by_column[feature.column].append(i)
        lines = []
        for column, members in by_column.items():
            own = [features[i] for i in members]
            lines += lines_of_sums(own, sums.weights[:, members], self._number_of[column])
        return _native.Forest.sum_of_lines(lines, sums.constants.tolist(), _precision_for(features))

    def _fold_trees(self, trees: Trees) -> _native.Forest:
        sources = [
            _native.Source(column if column < self._inputs else None, self._number_of[column])
            for column in trees.columns
        ]
        features = {i: self._of_input(feature) for i, feature in trees.read.items()}
        changed = {i: feature for i, feature in features.items() if not feature.is_unchanged}
        if not changed:
            return trees.forest.fold(sources, trees.forest.input_precision)

        # A stage computes what linear leaves read, and the tables that no split should list.
        terms = set(trees.forest.term_features())
        jagged = {i for i, feature in changed.items() if _count_turns(feature) > _MOST_TURNS}
        computed = {i: feature for i, feature in changed.items() if i in terms or i in jagged}
        for i, number in zip(computed, self._compute(list(computed.values())), strict=True):
            sources[i].term_feature = number
            if i in jagged:
                sources[i].split_feature = number
                features[i] = NumberFeature(features[i].column, is_float32=False)

        split = [features[i] for i in trees.cuts]
        if trees.forest.input_precision == Precision.FLOAT32:
            split, precision = _fold_rounding(split)
        else:
            precision = Precision.OF_INPUT if computed else _precision_for(list(features.values()))
        for i, feature in zip(trees.cuts, cut(split, list(trees.cuts.values())), strict=True):
            codes = 0 if i in jagged else self._codings[feature.column].codes
            sources[i].set_function(feature.bounds, feature.values[:-1], feature.values[-1], codes)
        return trees.forest.fold(sources, precision)

    def _compute(self, features: list[NumberFeature]) -> range:
        """Add a stage that computes these features, and return their numbers."""
        if features:
            lines = [
                line_of_feature(feature, self._number_of[feature.column], output)
                for output, feature in enumerate(features)
            ]
            zeros = [0.0] * len(features)
            forest = _native.Forest.sum_of_lines(lines, zeros, _precision_for(features))
            self.add_stage([forest], _native.Head())
        self._next_number += len(features)
        return range(self._next_number - len(features), self._next_number)


def _precision_for(features: Sequence[NumberFeature]) -> Precision:
    is_narrow = all(feature.is_float32 for feature in features)
    return Precision.FLOAT32 if is_narrow else Precision.OF_INPUT


def _fold_rounding(features: list[NumberFeature]) -> tuple[list[NumberFeature], Precision]:
    """For trees that round their features to float32: what they compare, and their new precision.

    The folded trees go on rounding their input, which is faster, unless a step needs it unrounded.
    """
    rounded = transform(features, _TO_FLOAT32)
    if not all(feature.is_float32 or feature.keeps_numbers for feature in features):
        return rounded, Precision.OF_INPUT
    # The rounding of the input does for the numbers that no step changes.
    pairs = zip(features, rounded, strict=True)
    return [new if old.curve else replace(new, curve=()) for old, new in pairs], Precision.FLOAT32


def _count_turns(feature: NumberFeature) -> int:
    """How often a table changes between rising and falling. Any other function has few turns."""
    if feature.follows_curve.any():
        return 0
    directions = np.sign(np.diff(feature.values[:-1]))
    return int(np.count_nonzero(np.diff(directions[directions != 0])))
