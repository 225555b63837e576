"""Rewrite, verify and measure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from onnx import ModelProto

from ortboost import _passes
from ortboost._errors import OrtboostError
from ortboost._inputs.random_rows import draw_samples
from ortboost._inputs.samples import Samples
from ortboost._inputs.sizes import Sizes
from ortboost._inputs.user_data import UserData, read_samples
from ortboost._onnx.model_files import ModelSource, load_model, stored_size
from ortboost._onnx.providers import provider_of
from ortboost._onnx.runtime import Runner
from ortboost._optimize.report import Check, Measurement, Report, Status
from ortboost._optimize.trials import Verdict, try_families
from ortboost._passes import fusion
from ortboost._passes.decisions import Decision, Outcome, any_change
from ortboost._passes.fusion import randomness
from ortboost._passes.trees.nodes import forests_in
from ortboost._passes.trees.replace import TreeDecision, make_reference
from ortboost._passes.zipmap import drop_zipmaps, zipmap_keys
from ortboost._verify.comparison import Difference, compare
from ortboost._verify.measure import time_runners

_BATCH_ROWS = 10_000


def optimize(
    model: ModelSource,
    inputs: UserData | None = None,
    *,
    corrections: bool = True,
    drop_zipmap: bool = False,
    fuse: bool = True,
    target: str = "cpu",
    shape: Sizes | None = None,
) -> Report:
    """Rewrite a model, check its answers against stock ONNX Runtime, and measure the gain.

    Args:
        model: A path, the bytes of a file, or a `ModelProto`, which is never changed.
        inputs: An array, arrays by input name, or a .npy or .npz file. By default, rows are drawn
            from the model's own thresholds, and a network's inputs at random.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        drop_zipmap: Return probabilities as a matrix, and not as a dictionary per row.
        fuse: Try each family of fusions, and keep those that are faster with the same answers.
        target: "cpu" or "cuda". Only operators with a kernel for it are fused.
        shape: For drawn inputs, the sizes of free dimensions or the shapes of inputs, by name.

    Returns:
        The report, which prints as a table and has `to_json()`. Its `status` is "optimized",
        "nothing to gain" or "answers differ". Its `model` is the original unless it is the first.
    """
    if inputs is not None and shape:
        raise OrtboostError("give either data or shapes: the data has its own")
    provider = provider_of(target)
    options = _passes.Options(corrections, drop_zipmap)
    original = load_model(model)
    # Checks and timings run on `subject`, which is the original with its random numbers fixed.
    seeded = randomness.seed(subject := load_model(original))
    decisions = _passes.apply(rewritten := load_model(subject), options)
    list(forests_in(rewritten.graph))  # Checks the forests of a model that was rewritten before.
    fusions = fusion.fuse(load_model(rewritten), provider) if fuse else []
    given = None if inputs is None else read_samples(original, inputs)
    if shape:
        given = draw_samples(rewritten, _BATCH_ROWS, shape, typical=True)
    if not any_change([*decisions, *fusions]):
        return Report(original, Status.NOTHING_TO_GAIN, [*decisions, *fusions])

    samples = given or draw_samples(rewritten, _BATCH_ROWS, typical=True)
    obstacle = _why_stock_cannot_run(decisions)
    # A process's first session pays for ONNX Runtime's start, which belongs to neither model.
    Runner(rewritten, "the rewritten model" if any_change(decisions) else "the original model")
    stock = None if obstacle else Runner(subject, "the original model")
    check = Check(samples.rows, Difference(), None)
    with _advising(samples, drawn=inputs is None):
        if any_change(decisions):
            ours = Runner(rewritten, "the rewritten model")
            check = _check(subject, options, decisions, stock, ours, samples)
        verdict = Verdict()
        if not check.difference.rows:
            verdict = try_families(rewritten, provider, fusions, samples, _batch_sizes(samples))
    decisions += verdict.decisions
    shapes = {} if samples.rows else {name: array.shape for name, array in samples.arrays.items()}
    difference = check.difference + verdict.difference
    check = replace(
        check, difference=difference, drawn=inputs is None, shapes=shapes, seeded=seeded
    )
    report = Report(original, Status.NOTHING_TO_GAIN, decisions, check, stock_cannot_run=obstacle)
    if check.difference.rows:
        return replace(report, status=Status.ANSWERS_DIFFER)
    if not any_change(decisions):
        return report

    if verdict.families:
        fusion.fuse(rewritten, provider, verdict.families)
        ours = Runner(rewritten, "the rewritten model")
    runs = _time(stock, ours, samples)
    if seeded:
        _passes.apply(rewritten := load_model(original), options)
        fusion.fuse(rewritten, provider, verdict.families)
    costs = [
        Measurement("load", "s", stock.load_seconds if stock else None, ours.load_seconds),
        Measurement("file size", "B", stored_size(original), stored_size(rewritten)),
    ]
    report = replace(report, measurements=[*runs, *costs], has_zipmap=bool(zipmap_keys(rewritten)))
    drops = any(decision.outcome == Outcome.REMOVED for decision in decisions)
    if check.rows_corrected or drops or any(run.gain is None or run.gain > 1 for run in runs):
        return replace(report, model=rewritten, status=Status.OPTIMIZED)
    return report


@contextmanager
def _advising(samples: Samples, drawn: bool) -> Iterator[None]:
    """A network may need particular sizes or values, which only its user knows."""
    try:
        yield
    except OrtboostError as error:
        if samples.rows or not drawn:
            raise
        advice = "The inputs were random: give real ones with --data, or their sizes with --shape"
        raise OrtboostError(f"{str(error).rstrip('.')}. {advice}") from error


def _why_stock_cannot_run(decisions: Sequence[Decision]) -> str:
    blocked = [d for d in decisions if isinstance(d, TreeDecision) and d.stock_cannot_run]
    if left := next((d for d in blocked if d.outcome == Outcome.LEFT), None):
        raise OrtboostError(
            f"{left.op_type} {left.node!r} is left to ONNX Runtime ({left.detail}), "
            f"but {left.stock_cannot_run}"
        )
    return blocked[0].stock_cannot_run if blocked else ""


def _check(
    original: ModelProto,
    options: _passes.Options,
    decisions: Sequence[Decision],
    stock: Runner | None,
    ours: Runner,
    samples: Samples,
) -> Check:
    """The right answers are stock's, except from nodes that it misreads or cannot run."""
    corrects = any(decision.outcome == Outcome.CORRECTED for decision in decisions)
    if options.drop_zipmap:
        drop_zipmaps(original := load_model(original))
        stock = stock and Runner(original, "the original model")
    reference = stock
    if corrects or reference is None:
        make_reference(plain := load_model(original), corrections=options.corrections)
        reference = Runner(plain, "the original model")

    difference = corrected = Difference()
    for rows, feeds in samples.covering(_BATCH_ROWS):
        expected = reference.outputs(feeds)
        difference += compare(expected, ours.outputs(feeds), rows)
        if corrects and stock:
            corrected += compare(expected, stock.outputs(feeds), rows)
    # Few rows take another kernel.
    if samples.rows and not samples.fixed_rows and not difference.rows:
        for first in range(min(samples.rows, 16)):
            feeds = samples.batch(first, 1)
            difference += compare(reference.outputs(feeds), ours.outputs(feeds), 1)
    return Check(samples.rows, difference, corrected.rows if corrects and stock else None)


def _batch_sizes(samples: Samples) -> list[int]:
    if samples.rows and not samples.fixed_rows:
        return sorted({1, min(samples.rows, _BATCH_ROWS)})
    return [samples.fixed_rows or 0]


def _time(stock: Runner | None, ours: Runner, samples: Samples) -> list[Measurement]:
    runs = []
    for rows in _batch_sizes(samples):
        *before, after = time_runners([stock, ours] if stock else [ours], samples, rows)
        name = f"{rows:,} row{'s' * (rows > 1)}" if rows else "one run"
        spread = max(timing.spread for timing in (*before, after))
        seconds = before[0].seconds if before else None
        runs.append(Measurement(name, "s", seconds, after.seconds, spread))
    return runs
