"""Scoring an ONNX model: its trees on Arrow's columns, and the other nodes on ONNX Runtime."""

import uuid
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from onnx import ModelProto

from ortboost import _passes
from ortboost._errors import OrtboostError
from ortboost._inputs.optional_inputs import optional_inputs
from ortboost._inputs.random_rows import stand_in_row
from ortboost._inputs.samples import Input
from ortboost._onnx import graphs
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import one_line_errors, session_options
from ortboost._optimize.free_batch import inputs_of_one_row, with_free_batch
from ortboost._passes.trees.nodes import is_forest_node, is_tree_node
from ortboost._session.misreading import misread_warning
from ortboost._session.session import InferenceSession
from ortboost._tables import casting, results
from ortboost._tables.feeding import Feeder, Match
from ortboost.batch._column_trees import ColumnTrees, take_out_trees
from ortboost.batch._latest import latest_or_new

# Columns become rows in pieces that stay in the L2 cache, which is 3 times as fast as all at once.
_CELLS_PER_RUN = 200_000
_LEAST_ROWS_PER_RUN = 512

_Arrays = dict[str, NDArray[Any]]


class ExportedPredictor:
    """Gives a graph's outputs by row. Each process opens the model on first use."""

    def __init__(self, model: ModelProto, feeder: Feeder, threads: int, corrections: bool) -> None:
        self._model, self._feeder = model, feeder
        self._threads, self._corrections = threads, corrections
        self._identity = uuid.uuid4()
        self._opened: _OpenModel | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}

    def predict(self, match: Match, batch: pa.RecordBatch) -> _Arrays:
        """Return each output by row, except the copies of optional inputs that are absent."""
        columns = self._feeder.convert(match, batch)
        if self._opened is None:
            with one_line_errors("cannot open the model"):
                self._opened = latest_or_new(self._identity, self._open)
        return self._opened.predict(columns, len(batch))

    def _open(self) -> "_OpenModel":
        model, inputs = load_model(self._model), self._feeder.inputs
        open_model = partial(_OpenModel, self._model, inputs, self._threads, self._corrections)
        try:
            decisions = _passes.apply(model, _passes.Options(self._corrections))
            fixed_rows = inputs[0].fixed_rows
            if inputs_of_one_row(inputs):
                with suppress(OrtboostError):  # Then each row is a run of its own.
                    model, fixed_rows = with_free_batch(model), None
            opened = open_model(model, take_out_trees(model, inputs, self._threads), fixed_rows)
        except Exception:
            # The session meets the same obstacle, and warns of it or refuses the model.
            return open_model(self._model, [], inputs[0].fixed_rows)
        if warning := misread_warning(decisions):
            warnings.warn(warning, stacklevel=2)
        return opened


class _OpenModel:
    """The trees that were taken out of a model, and a session for the `model` that is left."""

    def __init__(
        self,
        original: ModelProto,
        inputs: list[Input],
        threads: int,
        corrections: bool,
        model: ModelProto,
        trees: list[ColumnTrees],
        fixed_rows: int | None,
    ) -> None:
        self._original, self._trees, self._fixed_rows = original, trees, fixed_rows
        self._copies = optional_inputs(original.graph)
        left = {value.name for value in model.graph.input}
        self._inputs = [i for i in inputs if i.name in left]
        cells = sum(i.width or 1 for i in self._inputs) + sum(t.cells_per_row for t in self._trees)
        self._rows_per_run = self._fixed_rows or max(_CELLS_PER_RUN // cells, _LEAST_ROWS_PER_RUN)
        # Arithmetic on a few scores gains nothing from threads, which would spin beside ours.
        has_trees = any(is_forest_node(n) or is_tree_node(n) for n in graphs.all_nodes(model))
        options = session_options(1 if self._trees and not has_trees else threads)
        self._session = InferenceSession(
            model, options, ["CPUExecutionProvider"], corrections=corrections
        )

    def predict(self, columns: Mapping[Input, pa.RecordBatch], rows: int) -> _Arrays:
        computed: _Arrays = {}
        for trees in self._trees:
            computed |= trees.run(columns)

        def feeds(first: int, count: int) -> _Arrays:
            return {name: values[first : first + count] for name, values in computed.items()} | {
                i.name: casting.to_array(i, columns[i].slice(first, count))
                for i in self._inputs
                if i in columns
            }

        if not rows:
            # Some operators refuse no rows, and a network may refuse a made-up one.
            with suppress(OrtboostError):
                row = stand_in_row(self._original, feeds(0, 0))
                return self._run(row, 0, self._fixed_rows or 1)
            return self._run(feeds(0, 0), 0, self._fixed_rows or 0)
        runs = []
        for first in range(0, rows, self._rows_per_run):
            count = min(self._rows_per_run, rows - first)
            runs.append(self._run(feeds(first, count), count, self._fixed_rows or count))
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    def _run(self, feeds: _Arrays, rows: int, size: int) -> _Arrays:
        """Run the session on `size` rows: the `rows` that are given, repeated as needed."""
        if rows < size:
            feeds = {name: np.resize(x, (size, *x.shape[1:])) for name, x in feeds.items()}
        absent = [i for i in self._inputs if i.name not in feeds]
        feeds |= {i.name: i.placeholder(size) for i in absent}
        left_out = {output for i in absent for output in self._copies[i.name]}
        outputs = [output for output in self._session.get_outputs() if output.name not in left_out]
        with one_line_errors("the model fails on these rows"):
            values = self._session.run([output.name for output in outputs], feeds)
        by_output = {}
        for output, value in zip(outputs, values, strict=True):
            targets_first = results.has_targets_first(output.shape, self._fixed_rows)
            by_output[output.name] = results.by_row(output.name, value, size, targets_first)[:rows]
        return by_output
