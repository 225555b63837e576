"""The input values at which a model's answers change: thresholds, categories and words."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto

from ortboost import _native
from ortboost._inputs.words import vocabulary
from ortboost._native import ColumnKind, OnUnknown
from ortboost._onnx import graphs
from ortboost._passes.tracing import Tracer, counts_words, find_encoders
from ortboost._passes.trees.nodes import forests_in, is_forest_node, is_table_node

_LARGEST_FOR_TRAINERS = 1e30


@dataclass
class Boundaries:
    """The thresholds and categories that the values of one input are compared with."""

    columns: list[NDArray[np.int64]] = field(default_factory=list)
    thresholds: list[NDArray[np.float64]] = field(default_factory=list)
    """Each threshold applies to the column at the same place in `columns`."""
    categories: dict[int, list[Any]] = field(default_factory=dict)
    """The categories that an encoder knows, for each column that has one."""
    words: dict[int, list[str]] = field(default_factory=dict)
    """For each column of free text, the words that trees ask about, once for each split."""
    without_nan: list[int] = field(default_factory=list)
    """The columns in which the model refuses a missing value."""


def find_boundaries(model: ModelProto) -> dict[str, Boundaries]:
    """Trace what trees and encoders compare with back to the inputs, as far as that is simple."""
    found: dict[str, Boundaries] = defaultdict(Boundaries)
    tracer = Tracer(model)
    for node, forest in forests_in(model.graph):
        rules = _native.ModelParts(forest).columns.inputs if is_forest_node(node) else []
        features, thresholds = forest.thresholds()
        if rules:  # Trainers refuse infinities, and the features after the columns are computed.
            is_usable = (np.abs(thresholds) < _LARGEST_FOR_TRAINERS) & (features < len(rules))
            features, thresholds = features[is_usable], thresholds[is_usable]
        for name, columns, values in tracer.trace_inputs(node, features, thresholds):
            found[name].columns.append(columns)
            found[name].thresholds.append(values)
        is_bare = not is_table_node(node) or graphs.attribute(node, "bare_matrix") == 1
        for position, rule in enumerate(rules):
            is_looked_up = rule.kind != ColumnKind.NUMBER and not (
                is_bare and rule.matrix_holds_codes
            )
            if not (is_looked_up or rule.refuses_missing):
                continue
            for name, (column,), _ in tracer.trace_inputs(node, np.array([position]), np.zeros(1)):
                if is_looked_up:
                    found[name].categories[column] = _accepted_values(rule, is_bare)
                else:
                    found[name].without_nan.append(column)
    for name, column, _, categories in find_encoders(model):
        found[name].categories[column] = categories
    for node in filter(counts_words, graphs.nodes_in(model.graph.node)):
        words = _tested_words(node, found.pop(node.output[0], Boundaries()))
        for name, (column,), _ in tracer.trace(node.input[0], np.zeros(1, np.int64), np.zeros(1)):
            found[name].words.setdefault(column, []).extend(words)
    return found


def _tested_words(vectorizer: NodeProto, of_counts: Boundaries) -> list[str]:
    """Return the whole vocabulary if no split could be traced back to the counts."""
    known = vocabulary(vectorizer)
    tested = [column for columns in of_counts.columns for column in columns.tolist()]
    return [known[column] for column in tested if column in known] or list(known.values())


def _accepted_values(rule: _native.InputColumn, is_in_matrix: bool) -> list[Any]:
    """Return a column's categories, with an unknown one and a missing one if it takes those."""
    if rule.kind == ColumnKind.HASHED_CATEGORY:
        # Only hashes are stored, but small integers are often among the categories.
        return [number if is_in_matrix else str(number) for number in range(100)]
    is_text = rule.kind == ColumnKind.TEXT_CATEGORY
    values: list[Any] = [*rule.texts, *rule.numbers]
    if rule.on_unknown != OnUnknown.FAIL or not values:
        values.append("an unknown category" if is_text else max(values, default=0) + 1)
    if not rule.refuses_missing:
        values.append("" if is_text else np.nan)
    return values
