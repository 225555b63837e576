"""One model on stock ONNX Runtime, or in its trainer, and on ortboost, over batch sizes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from onnx import ModelProto

from ortboost import _native, _passes
from ortboost._convert.sources import TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._inputs.random_rows import draw_samples
from ortboost._inputs.samples import Samples
from ortboost._inputs.user_data import UserData, read_samples
from ortboost._onnx.converted import converted_model
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._onnx.runtime import Runner, one_line_errors
from ortboost._optimize.rewriting import restore
from ortboost._optimize.trials import tolerance_of
from ortboost._passes.decisions import Outcome, any_change
from ortboost._passes.trees.nodes import on_plain_walk
from ortboost._passes.trees.replace import TreeDecision, make_reference
from ortboost._verify.comparison import compare
from ortboost._verify.measure import POOL_SPIN_SECONDS, Timing, fresh_batches, time_in_turns
from ortboost._verify.trainers import Trainer, TrainerError, in_form_of

_DEFAULT_SIZES = (1, 10, 100, 1_000, 10_000)
_DEFAULT_VALUES = 40_000_000
_MAX_VALUES = 1_000_000_000


@dataclass(frozen=True)
class Point:
    """One batch size. `rows` is 0 for a model that is fed its arrays whole."""

    rows: int
    stock: Timing
    ortboost: Timing
    wrong_rows: int | None
    """None if the model's own randomness prevents a check."""

    @property
    def label(self) -> str:
        return f"{self.rows:,}" if self.rows else "all"

    @property
    def speedup(self) -> float:
        return self.stock.seconds / self.ortboost.seconds


class Sweep:
    """The sessions and inputs that all batch sizes share.

    Attributes:
        changes: Whether any node runs on ortboost.
        baseline: What ortboost is timed against.
    """

    def __init__(self, model: ModelSource, data: UserData | None, threads: int) -> None:
        rewritten = load_model(source := identify(model))
        given = None if data is None else read_samples(rewritten, data)
        self._pause = POOL_SPIN_SECONDS if threads > 1 else 0.0
        self._tolerance = 0.0
        self._trainer: Trainer | None = None
        self.changes, self.baseline = True, "ONNX Runtime"
        if converted := converted_model(rewritten):
            samples = given or draw_samples(rewritten)
            self._open_for_converted(source, converted, rewritten, samples, threads)
        else:
            self._rewrite_and_open(rewritten, threads)
            samples = given or draw_samples(rewritten, typical=True)
        self._has_trees = samples.rows > 0
        self._samples = samples if self._has_trees else _with_batch_axis(samples)
        self._ours = Runner(rewritten, "the rewritten model", threads)

    def _rewrite_and_open(self, model: ModelProto, threads: int) -> None:
        original = restore(model)
        was_rewritten = original != model
        decisions = _passes.apply(model, _passes.Options())
        self.changes = was_rewritten or any_change(decisions)
        if was_rewritten:  # Learn what it may hold, by rewriting its restored form again.
            everything = _passes.Options(fuse_for="CPUExecutionProvider")
            decisions = _passes.apply(load_model(original), everything)
        self._tolerance = tolerance_of(decisions)
        for decision in decisions:
            if isinstance(decision, TreeDecision) and decision.stock_cannot_run:
                raise OrtboostError(
                    f"nothing to compare with: stock ONNX Runtime cannot run {decision.node!r}, "
                    f"since {decision.stock_cannot_run}"
                )
        self._stock = Runner(original, "the original model", threads)
        # Stock's sums change with its threads, and it may misread a node that we correct.
        is_right = threads == 1 and all(d.outcome != Outcome.CORRECTED for d in decisions)
        self._reference = self._stock if is_right else _reference(original)

    def _open_for_converted(
        self,
        source: ModelSource,
        converted: _native.Model,
        model: ModelProto,
        samples: Samples,
        threads: int,
    ) -> None:
        """The baseline is the trainer, or else standard ONNX, or else the plain walk."""
        self._reference = Runner(on_plain_walk(model), "the plain walk")
        if isinstance(source, TrainedSource):
            with suppress(TrainerError):
                trainer = Trainer(source, converted, threads)
                trainer.outputs(samples.batch(0, samples.rows))
                self._trainer, self.baseline = trainer, trainer.title
                return
        try:
            self._stock = Runner(restore(model), "the model as standard ONNX", threads)
        except OrtboostError:
            self._stock = Runner(on_plain_walk(model), "the plain walk", threads)
            self.baseline = "plain walk"

    def batch_sizes(self, wanted: Sequence[int]) -> list[int]:
        """Check the sizes that were asked for, or choose some if none was."""
        samples = self._samples
        if not samples.rows or samples.fixed_rows:
            only = samples.fixed_rows or 0
            if set(wanted) - {only}:
                rule = f"takes only batches of {only:,}" if only else "has no one batch axis"
                raise OrtboostError(f"the model {rule}: leave out --batch-size")
            return [only]
        width = sum(prod(samples.arrays[i.name].shape[1:]) for i in samples.inputs if i.by_row)
        if not wanted:
            return [size for size in _DEFAULT_SIZES if size == 1 or size * width <= _DEFAULT_VALUES]
        if max(wanted) * max(width, 1) > _MAX_VALUES:
            raise OrtboostError(
                f"a batch may hold at most {_MAX_VALUES:,} values, "
                f"not {max(wanted):,} rows of {width:,}"
            )
        return sorted(set(wanted))

    def measure(self, rows: int) -> Point:
        """Check the answers to one batch, and time both sessions in turns."""
        # Only a tree's time depends on the values, so other models can repeat one batch.
        samples = self._samples
        batches = fresh_batches(samples, rows) if self._has_trees else [samples.batch(0, rows)]
        found = self._ours.outputs(batches[0])
        if self._trainer:
            expected = in_form_of(found, self._trainer.outputs(batches[0]))
            stock, ours = self._trainer.time_beside(self._ours, batches, self._pause)
            return Point(rows, stock, ours, compare(expected, found, rows).rows)
        expected = self._reference.outputs(batches[0])
        wrong_rows = compare(expected, found, rows, self._tolerance).rows
        is_random = wrong_rows and compare(expected, self._reference.outputs(batches[0])).rows
        calls = [partial(runner.session.run, None) for runner in (self._stock, self._ours)]
        with one_line_errors("the model fails on these inputs"):
            stock, ours = time_in_turns(calls, batches, pause=self._pause)
        return Point(rows, stock, ours, None if is_random else wrong_rows)


def _reference(original: ModelProto) -> Runner:
    make_reference(plain := load_model(original), corrections=True)
    return Runner(plain, "the original model")


def _with_batch_axis(samples: Samples) -> Samples:
    """Take the free first axes for the batch, if they all have one name and one length."""
    free = [i for i in samples.inputs if i.shape and isinstance(i.shape[0], str)]
    axes = {(i.shape and i.shape[0], len(samples.arrays[i.name])) for i in free}
    if len(axes) != 1:
        return samples
    return replace(samples, inputs=[replace(i, by_row=i in free) for i in samples.inputs])
