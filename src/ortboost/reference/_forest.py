"""A tree ensemble in NumPy. It shares no code with the kernels, so each can check the other."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._errors import OrtboostError

Array = NDArray[Any]

# Each has the numbers of docs/reference/forest-format.md.
Mode = IntEnum("Mode", "LEQ LT GTE GT EQ NEQ MEMBER", start=0)
Aggregate = IntEnum("Aggregate", "AVERAGE SUM MIN MAX", start=0)
Transform = IntEnum("Transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT", start=0)
Head = IntEnum("Head", "REGRESSION ARGMAX PROBABILITY MARGIN", start=0)

_TESTS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)


@dataclass(frozen=True)
class Forest:
    """A node is twice the index of a split, or twice that of a leaf plus 1."""

    roots: Array
    features: Array
    modes: Array
    missing_is_true: Array
    thresholds: Array
    if_true: Array
    if_false: Array
    sets: dict[int, Array]
    """The members for each split that tests membership."""
    vote_counts: Array
    """For each leaf, how many of the votes are its own. They are in the order of the leaves."""
    vote_targets: Array
    vote_weights: Array
    targets: int
    base_values: Array
    labels: Array
    aggregate: Aggregate
    transform: Transform
    head: Head

    def predict(self, x: Array, score_type: type[np.floating[Any]]) -> tuple[Array, ...]:
        """Return the labels, if it has any, and the scores. Sums are float64 only if `x` is."""
        if x.ndim != 2 or x.shape[1] <= self.features.max(initial=-1):
            columns = self.features.max(initial=0) + 1
            raise OrtboostError(f"the trees read a matrix of {columns} columns, not {x.shape}")
        values = self._aggregate(x if x.dtype == np.float64 else x.astype(np.float32))
        if self.head in (Head.PROBABILITY, Head.MARGIN):
            both = 1 if self.head == Head.PROBABILITY else 0
            winners = (values[:, 0] > both / 2).astype(np.intp)
            values = np.hstack([both - values, values])
        else:
            winners = values.argmax(axis=1)
        scores = _transform(self.transform, values.astype(score_type))
        return (scores,) if self.head == Head.REGRESSION else (self.labels[winners], scores)

    def _aggregate(self, x: Array) -> Array:
        combine = {Aggregate.MIN: np.fmin, Aggregate.MAX: np.fmax}.get(self.aggregate, np.add)
        totals = np.full((len(x), self.targets), 0 if combine is np.add else np.nan, x.dtype)
        starts = np.cumsum(self.vote_counts) - self.vote_counts
        for root in self.roots:
            leaves = self._walk(root, x)
            counts = self.vote_counts[leaves]
            for nth in range(counts.max(initial=0)):
                rows = np.flatnonzero(counts > nth)
                votes = starts[leaves[rows]] + nth
                cells = rows, self.vote_targets[votes]
                totals[cells] = combine(totals[cells], self.vote_weights[votes].astype(x.dtype))
        if self.aggregate == Aggregate.AVERAGE:
            totals /= len(self.roots)
        elif combine is not np.add:
            totals[np.isnan(totals)] = 0
        return totals + self.base_values.astype(x.dtype) if self.base_values.size else totals

    def _walk(self, root: int, x: Array) -> Array:
        """Return the leaf that each row reaches."""
        nodes = np.full(len(x), root)
        for _ in range(len(self.features) + 1):
            if not (rows := np.flatnonzero(nodes % 2 == 0)).size:
                return np.asarray(nodes // 2)
            splits = nodes[rows] // 2
            holds = self._holds(splits, x[rows, self.features[splits]])
            nodes[rows] = np.where(holds, self.if_true[splits], self.if_false[splits])
        raise OrtboostError("a tree has a cycle")

    def _holds(self, splits: Array, values: Array) -> Array:
        modes = self.modes[splits]
        holds = np.isnan(values) & self.missing_is_true[splits]
        for mode, test in enumerate(_TESTS):
            if (chosen := modes == mode).any():
                holds |= chosen & test(values, self.thresholds[splits])
        for split in np.unique(splits[modes == Mode.MEMBER]):
            holds |= (splits == split) & np.isin(values, self.sets[split])
        return np.asarray(holds)


def _transform(transform: Transform, scores: Array) -> Array:
    wide = scores.astype(np.float64)
    largest = wide.max(axis=1, keepdims=True)
    match transform:
        case Transform.NONE:
            return scores
        case Transform.LOGISTIC:
            wide = 1 / (1 + np.exp(-wide))
        case Transform.SOFTMAX:
            powers = np.exp(wide - largest)
            wide = powers / powers.sum(axis=1, keepdims=True)
        case Transform.SOFTMAX_ZERO:
            is_zero = np.abs(wide) <= np.float32(1e-7)
            powers = np.where(is_zero, wide * np.exp(-largest.clip(0)), np.exp(wide - largest))
            wide = powers / powers.sum(axis=1, keepdims=True, where=~is_zero)
        case Transform.PROBIT:
            wide = _probit(scores.astype(np.float32))
    return wide.astype(scores.dtype)


def _probit(probability: Array) -> Array:
    """Winitzki's approximation in float32, which is what ONNX Runtime means by the name."""
    a, x = np.float32(0.147), probability * 2 - 1
    log = np.log(((1 - x) * (1 + x)).astype(np.float64)).astype(np.float32)
    v = np.float32(2) / (np.float32(np.pi) * a) + log / 2
    root = np.sqrt(np.sqrt(v * v - np.float32(1) / a * log) - v)
    return np.asarray(np.float32(1.41421356) * np.copysign(root, x))
