"""Trying each family of fusions, to keep those that give the same answers sooner."""

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from onnx import ModelProto, TensorProto

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Samples
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Runner
from ortboost._passes.decisions import Decision, FusionDecision, Outcome
from ortboost._passes.fusion import fuse
from ortboost._verify.comparison import Difference, compare
from ortboost._verify.measure import time_runners

# Later layers spread a rounding error over a whole output, so these are shares of its peak.
_TOLERANCES: dict[int, float] = {
    TensorProto.FLOAT: 1e-4,
    TensorProto.FLOAT16: 1e-2,
    TensorProto.BFLOAT16: 5e-2,
}
_LEAST_GAIN = 1.01
_ROUNDS = 3


@dataclass(frozen=True)
class Verdict:
    """The model with the families that passed their trial, and what became of every node."""

    model: ModelProto
    decisions: Sequence[Decision] = ()
    difference: Difference = field(default_factory=Difference)


def find_fusions(model: ModelProto, provider: str) -> list[Decision]:
    """Return what all the families together would do to a model, which is not changed."""
    return _with_families(model, provider, None)[1]


def try_families(
    model: ModelProto,
    provider: str,
    found: Sequence[Decision],
    samples: Samples,
    batch_sizes: Sequence[int],
) -> Verdict:
    """Try each family that `find_fusions` found, on top of those that have passed so far."""
    candidates = dict.fromkeys(decision.family for decision in _fused(found))
    if not candidates:
        return Verdict(model, found)
    judge = _Judge(model, samples, batch_sizes)
    best = model
    passed: list[str] = []
    kept: list[FusionDecision] = []
    left = [decision for decision in found if decision.outcome == Outcome.LEFT]
    for family in candidates:
        candidate, decisions = _with_families(model, provider, [*passed, family])
        fusions = _fused(decisions)
        if reason := judge.objection(candidate, tolerance_of(fusions)):
            refused = (decision for decision in fusions if decision.family == family)
            left += [replace(d, outcome=Outcome.LEFT, detail=reason) for d in refused]
        else:
            passed.append(family)
            best, kept = candidate, fusions
    return Verdict(best, [*kept, *left], judge.difference)


def _with_families(
    model: ModelProto, provider: str, families: Collection[str] | None
) -> tuple[ModelProto, list[Decision]]:
    fused = load_model(model)
    return fused, fuse(fused, provider, families)


def tolerance_of(decisions: Iterable[Decision]) -> float:
    """Return the share of an output's peak by which these fusions may change it."""
    return max((_TOLERANCES[t] for d in _fused(decisions) for t in d.computes_in), default=0)


class _Judge:
    """Holds the unfused model's answers, and the fastest model so far that gives them."""

    def __init__(self, model: ModelProto, samples: Samples, batch_sizes: Sequence[int]) -> None:
        self.difference = Difference()
        self._samples, self._batch_sizes = samples, batch_sizes
        self._plain = self._best = Runner(model, "the original model")
        batches = samples.covering(max(*batch_sizes, 1))
        self._answers = [(rows, feeds, self._plain.outputs(feeds)) for rows, feeds in batches]

    def objection(self, model: ModelProto, tolerance: float) -> str:
        """Say why a model is not the new best, or else remember it."""
        if all(_is_all_nan(value) for *_, outputs in self._answers for value in outputs.values()):
            return "these inputs give only NaN, which checks nothing: give real ones with --data"
        try:
            candidate = Runner(model, "the fused model")
            difference = self._compare(candidate, tolerance)
        except OrtboostError as error:
            return str(error)
        if difference.rows and self._compare(self._plain, 0).rows:
            return "the model's own randomness prevents a check"
        if difference.rows:
            return f"the answers would differ by {difference.largest:.2g}"
        gains = [_gain(self._best, candidate, self._samples, rows) for rows in self._batch_sizes]
        if min(gains) < 1 or max(gains) < _LEAST_GAIN:
            return f"measured no faster ({min(gains):.2f}x)"
        self._best, self.difference = candidate, difference
        return ""

    def _compare(self, runner: Runner, tolerance: float) -> Difference:
        difference = Difference()
        for rows, feeds, expected in self._answers:
            difference += compare(expected, runner.outputs(feeds), rows, tolerance)
        return difference


def _is_all_nan(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value).all())


def _fused(decisions: Iterable[Decision]) -> list[FusionDecision]:
    return [d for d in decisions if isinstance(d, FusionDecision) and d.outcome == Outcome.FUSED]


def _gain(before: Runner, after: Runner, samples: Samples, rows: int) -> float:
    """Return the median speed-up over pairs of turns.

    Timing goes on for another round while some pairs show a gain and others a loss.
    """
    ratios: list[float] = []
    for _ in range(_ROUNDS):
        old, new = time_runners([before, after], samples, rows, seconds=0.25)
        ratios += [a / b for a, b in zip(old.turns, new.turns, strict=True)]
        if min(ratios) > 1 or max(ratios) < 1:
            break
    return statistics.median(ratios)
