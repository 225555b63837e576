"""Checking that a rewritten model gives the right answers."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto

from ortboost import _passes
from ortboost._inputs.samples import Samples
from ortboost._inputs.user_data import load_arrays
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Runner
from ortboost._optimize.report import Check
from ortboost._passes.decisions import Decision, Outcome, any_change
from ortboost._passes.trees.replace import TreeDecision, make_reference
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._verify.comparison import Difference, as_arrays, compare
from ortboost._verify.coverage import share_of_leaves_reached
from ortboost._verify.expectation import compare_with_user
from ortboost._verify.variety import Variety

BATCH_ROWS = 10_000
# Each of these may run on another kernel, so a gain at one says little about the next.
_TIMED_ROWS = (1, 10, 100, BATCH_ROWS)
SINGLE_ROWS = 16


@dataclass(frozen=True)
class Rewrite:
    """A model before and after the passes. In both, every random node has a fixed seed."""

    before: ModelProto
    after: ModelProto
    options: _passes.Options
    decisions: Sequence[Decision]
    seeded: Sequence[str]
    """The random nodes that had no seed of their own."""


def batch_sizes(samples: Samples) -> list[int]:
    """Return the numbers of rows to time. 0 stands for a network's arrays, which are fed whole."""
    if samples.rows and not samples.fixed_rows:
        return sorted({min(samples.rows, rows) for rows in _TIMED_ROWS})
    return [samples.fixed_rows or 0]


def check_expectation(model: ModelProto, samples: Samples, expected: Any) -> Difference:
    """Compare a model's answers with the user's own: an array, arrays by name, or their file."""
    if isinstance(expected, str | os.PathLike):
        expected = load_arrays(Path(expected))
    runner, parts = Runner(model, "the model"), defaultdict(list)
    for _, feeds in samples.covering(BATCH_ROWS):
        for name, value in runner.outputs(feeds).items():
            arrays = [np.atleast_1d(array) for array in as_arrays(value)]
            parts[name].append(np.hstack([array.reshape(len(array), -1) for array in arrays]))
    # A model with a fixed batch size is fed some rows twice at the end.
    outputs = {name: np.concatenate(each)[: samples.rows or None] for name, each in parts.items()}
    rows = samples.rows or len(next(iter(outputs.values())))
    return compare_with_user(expected, {n: x for n, x in outputs.items() if len(x) == rows}, rows)


def check_answers(rewrite: Rewrite, stock: Runner | None, samples: Samples, drawn: bool) -> Check:
    """Compare the rewritten model's answers with the right ones.

    Args:
        stock: `rewrite.before` in stock ONNX Runtime, or None if that cannot run it.
        drawn: Whether ortboost made the samples up.
    """
    shapes = {} if samples.rows else {name: array.shape for name, array in samples.arrays.items()}
    check = Check(samples.rows, Difference(), None, drawn, shapes, rewrite.seeded)
    if not any_change(rewrite.decisions):
        return check

    ours = Runner(rewrite.after, "the rewritten model")
    stock, reference = _stock_and_reference(rewrite, stock)
    misreader = stock if stock is not reference else None
    difference = corrected = Difference()
    variety = Variety()
    for rows, feeds in samples.covering(BATCH_ROWS):
        expected = reference.outputs(feeds)
        variety.add(expected, rows)
        difference += compare(expected, ours.outputs(feeds), rows)
        if misreader:
            corrected += compare(expected, misreader.outputs(feeds), rows)
    if not difference.rows:
        difference += _compare_single_rows(reference, ours, samples)
    has_trees = any(isinstance(decision, TreeDecision) for decision in rewrite.decisions)
    return replace(
        check,
        difference=difference,
        rows_corrected=corrected.rows if misreader else None,
        doubt=variety.doubt(),
        leaves_reached=share_of_leaves_reached(rewrite.after, samples),
        against=f"ONNX Runtime {onnxruntime.__version__} only" if stock and has_trees else "",
    )


def _stock_and_reference(rewrite: Rewrite, stock: Runner | None) -> tuple[Runner | None, Runner]:
    """Return stock's session and the one with the right answers, both with the new outputs.

    They are the same session, unless stock misreads a node or cannot run it. In the reference,
    such a node runs on our plain walker, which shares no code with the fast kernels.
    """
    model = rewrite.before
    if rewrite.options.drop_zipmap:
        model = load_model(model)
        drop_zipmaps(model)
        stock = stock and Runner(model, "the original model")
    if stock and all(decision.outcome != Outcome.CORRECTED for decision in rewrite.decisions):
        return stock, stock
    model = load_model(model)
    make_reference(model, corrections=rewrite.options.corrections)
    return stock, Runner(model, "the original model")


def _compare_single_rows(reference: Runner, ours: Runner, samples: Samples) -> Difference:
    """Feed the first rows one at a time, because a small batch runs on another kernel."""
    difference = Difference()
    if not samples.fixed_rows:
        for row in range(min(samples.rows, SINGLE_ROWS)):
            feeds = samples.batch(row, 1)
            difference += compare(reference.outputs(feeds), ours.outputs(feeds), 1)
    return difference
