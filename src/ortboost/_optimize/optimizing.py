"""`optimize`, in five steps: rewrite, choose the inputs, check, try the fusions, and measure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from numpy.typing import DTypeLike
from onnx import ModelProto

from ortboost import _passes
from ortboost._convert.explanations import parse_outputs
from ortboost._convert.sources import ConvertOptions, TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._inputs.random_rows import draw_samples
from ortboost._inputs.samples import Samples
from ortboost._inputs.sizes import Sizes
from ortboost._inputs.user_data import UserData, read_samples
from ortboost._onnx.converted import add_outputs
from ortboost._onnx.model_files import ModelSource, load_model, stored_size
from ortboost._onnx.providers import provider_of
from ortboost._onnx.runtime import Runner, warm_up
from ortboost._optimize.checking import (
    BATCH_ROWS,
    Rewrite,
    batch_sizes,
    check_answers,
    check_expectation,
)
from ortboost._optimize.converting import check_and_time, describe_added_cost
from ortboost._optimize.free_batch import inputs_of_one_row, inputs_to_free, with_free_batch
from ortboost._optimize.report import Check, Measurement, Report, Status, name_of_batch
from ortboost._optimize.trials import Verdict, find_fusions, try_families
from ortboost._passes import randomness
from ortboost._passes.decisions import Decision, Outcome, any_change
from ortboost._passes.trees.nodes import forests_in
from ortboost._passes.trees.replace import TreeDecision
from ortboost._passes.zipmap import zipmap_keys
from ortboost._verify.measure import time_runners


def optimize(
    model: ModelSource,
    inputs: UserData | None = None,
    *,
    corrections: bool = True,
    drop_zipmap: bool = False,
    free_batch: bool = False,
    fuse: bool = True,
    target: str = "cpu",
    shape: Sizes | None = None,
    expect: UserData | None = None,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    categories: Sequence[str] | None = None,
    outputs: Sequence[str] = (),
) -> Report:
    """Rewrite or convert a model, check its answers, and measure the gain.

    An ONNX model is compared with stock ONNX Runtime. A trainer's own model is compared with that
    trainer where it is installed, and otherwise with a plain walk of its trees.

    Args:
        model: Whatever `convert` takes, or an ONNX model as a path, bytes or a `ModelProto`. It is
            never changed.
        inputs: An array, arrays by input name, a .npy or .npz file, or a table with the model's
            column names. By default, rows are drawn from the model's own thresholds, and a
            network's inputs at random.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        drop_zipmap: Return probabilities as a matrix, and not as a dictionary per row.
        free_batch: Let a model whose batch size is fixed at 1 take any number of rows. It is an
            error if a check finds that its rows are not independent.
        fuse: Try each family of fusions, and keep those that are faster with the same answers.
        target: "cpu" or "cuda". Only operators with a kernel for it are fused.
        shape: For drawn inputs, the sizes of free dimensions or the shapes of inputs, by name.
        expect: Your own predictions for `inputs`, as an array or a .npy or .npz file: labels,
            values, probabilities, or the probability of the second of two classes.
        dtype: As for `convert`.
        missing: As for `convert`.
        categories: As for `convert`.
        outputs: As for `convert`. A model that `convert` wrote can get them too. The check and the
            table are of the predictions alone, and a note gives the time with these outputs.

    Returns:
        The report, which prints as a table and has `to_json()`. Its `status` is "optimized",
        "nothing to gain" or "answers differ". Unless it is the first, its `model` is the original,
        or for a trainer's model the converted one.
    """
    if inputs is not None and shape:
        raise OrtboostError("give either data or shapes: the data has its own")
    if inputs is None and expect is not None:
        raise OrtboostError("expected predictions need the data that they are for")
    provider = provider_of(target)
    source = identify(model, ConvertOptions(None, dtype, missing, categories))
    original = load_model(source)
    # This comes first, so that a model without such outputs is refused before any long work.
    explaining = _with_outputs(original, parse_outputs(outputs))

    if isinstance(source, TrainedSource):
        given = None if inputs is None else read_samples(original, inputs)
        samples = given or draw_samples(original, BATCH_ROWS, shape)
        report = check_and_time(source, original, samples, drawn=given is None)
    else:
        options = _passes.Options(corrections, drop_zipmap)
        report = _optimize_onnx(original, inputs, options, provider, fuse, free_batch, shape)
    if inputs is not None and expect is not None and report.status != Status.ANSWERS_DIFFER:
        difference = check_expectation(report.model, read_samples(original, inputs), expect)
        report = replace(report, against_expected=difference)
        if difference.rows:
            return replace(report, model=original, status=Status.ANSWERS_DIFFER, measurements=[])
    if explaining is None or report.status == Status.ANSWERS_DIFFER:
        return report
    samples = (
        draw_samples(original, BATCH_ROWS) if inputs is None else read_samples(original, inputs)
    )
    note = describe_added_cost(explaining, samples)
    return replace(report, model=explaining, advice=[*report.advice, note])


def _with_outputs(original: ModelProto, outputs: Sequence[str]) -> ModelProto | None:
    if not outputs:
        return None
    copy = load_model(original)
    add_outputs(copy, outputs)
    return copy


def _optimize_onnx(
    original: ModelProto,
    inputs: UserData | None,
    options: _passes.Options,
    provider: str,
    fuse: bool,
    free_batch: bool,
    shape: Sizes | None,
) -> Report:
    rewrite = _rewrite(original, options)
    fusions = find_fusions(rewrite.after, provider) if fuse else []
    # Bad data or shapes are refused even where there is nothing to try them on.
    samples = _given_samples(original, rewrite, inputs, shape)
    freed = _to_be_freed(original) if free_batch else []
    if not any_change([*rewrite.decisions, *fusions, *freed]):
        return Report(original, Status.NOTHING_TO_GAIN, [*rewrite.decisions, *fusions])
    samples = samples or draw_samples(rewrite.after, BATCH_ROWS, typical=True)

    stock = _open_stock(rewrite)
    with _advising_on_inputs(samples, drawn=inputs is None):
        check = check_answers(rewrite, stock.runner, samples, drawn=inputs is None)
        verdict = Verdict(rewrite.after)
        if not check.difference.rows:
            verdict = try_families(rewrite.after, provider, fusions, samples, batch_sizes(samples))

    report = Report(
        original,
        Status.NOTHING_TO_GAIN,
        [*rewrite.decisions, *verdict.decisions],
        replace(check, difference=check.difference + verdict.difference),
        stock_cannot_run=stock.obstacle,
    )
    if check.difference.rows:
        return replace(report, status=Status.ANSWERS_DIFFER)
    if freed:
        report = replace(report, decisions=[*report.decisions, *freed])
        free_model = with_free_batch(verdict.model, samples)
        return _measure_and_choose(report, free_model, stock.runner, samples)
    if not any_change(report.decisions):
        return report
    has_fixed_batch = samples.fixed_rows == 1 and bool(inputs_of_one_row(samples.inputs))
    report = replace(report, has_fixed_batch=has_fixed_batch)
    return _measure_and_choose(report, verdict.model, stock.runner, samples)


def _to_be_freed(model: ModelProto) -> list[Decision]:
    detail = "takes any number of rows, which were checked to be independent"
    return [Decision(Outcome.FREED, "input", name, detail) for name in inputs_to_free(model)]


def _rewrite(original: ModelProto, options: _passes.Options) -> Rewrite:
    """Apply every pass but fusion, which has to earn its place in a trial."""
    before = load_model(original)
    seeded = randomness.add_seeds(before)
    after = load_model(before)
    decisions = _passes.apply(after, options)
    list(forests_in(after.graph))  # Checks the forests of a model that was rewritten before.
    return Rewrite(before, after, options, decisions, seeded)


def _given_samples(
    original: ModelProto, rewrite: Rewrite, inputs: UserData | None, shape: Sizes | None
) -> Samples | None:
    """Return the user's data, or inputs drawn in the user's shapes, or None if there is neither."""
    if inputs is not None:
        return read_samples(original, inputs)
    return draw_samples(rewrite.after, BATCH_ROWS, shape, typical=True) if shape else None


@dataclass(frozen=True)
class _Stock:
    """The original model in stock ONNX Runtime: its session, or else why there can be none."""

    runner: Runner | None
    obstacle: str = ""


def _open_stock(rewrite: Rewrite) -> _Stock:
    warm_up()
    blocked = [d for d in rewrite.decisions if isinstance(d, TreeDecision) and d.stock_cannot_run]
    if left := next((d for d in blocked if d.outcome == Outcome.LEFT), None):
        raise OrtboostError(
            f"{left.op_type} {left.node!r} is left to ONNX Runtime ({left.detail}), "
            f"but {left.stock_cannot_run}"
        )
    if blocked:
        return _Stock(None, blocked[0].stock_cannot_run)
    return _Stock(Runner(rewrite.before, "the original model"))


@contextmanager
def _advising_on_inputs(samples: Samples, drawn: bool) -> Iterator[None]:
    """Add advice to an error: a network may need sizes or values that only its user knows."""
    try:
        yield
    except OrtboostError as error:
        if samples.rows or not drawn:
            raise
        advice = "The inputs were random: give real ones with --data, or their sizes with --shape"
        raise OrtboostError(f"{str(error).rstrip('.')}. {advice}") from error


def _measure_and_choose(
    report: Report, rewritten: ModelProto, stock: Runner | None, samples: Samples
) -> Report:
    """Add the measurements to a report, and give it the rewritten model if that is worth having."""
    ours = Runner(rewritten, "the rewritten model")
    runs = [_time_batch(stock, ours, samples, rows) for rows in batch_sizes(samples)]
    if samples.rows > 1 and any(d.outcome == Outcome.FREED for d in report.decisions):
        # The original cannot take such a batch.
        runs.append(_time_batch(None, ours, samples, min(samples.rows, BATCH_ROWS)))
    randomness.remove_seeds(rewritten)
    costs = [
        Measurement("load", "s", stock.load_seconds if stock else None, ours.load_seconds),
        Measurement("file size", "B", stored_size(report.model), stored_size(rewritten)),
    ]
    report = replace(report, measurements=[*runs, *costs], has_zipmap=bool(zipmap_keys(rewritten)))
    if _is_worth_having(report.decisions, report.check, runs):
        return replace(report, model=rewritten, status=Status.OPTIMIZED)
    return report


def _is_worth_having(
    decisions: Sequence[Decision], check: Check | None, runs: Sequence[Measurement]
) -> bool:
    """A model that is no faster is still kept if it corrects answers, or changes as asked."""
    corrects_answers = bool(check and check.rows_corrected)
    was_asked = any(d.outcome in (Outcome.REMOVED, Outcome.FREED) for d in decisions)
    # There is no gain to state where stock cannot run the original at all.
    is_faster = any(run.gain is None or run.gain > 1 for run in runs)
    return corrects_answers or was_asked or is_faster


def _time_batch(stock: Runner | None, ours: Runner, samples: Samples, rows: int) -> Measurement:
    timings = time_runners([stock, ours] if stock else [ours], samples, rows, seconds=0.25)
    before = timings[0].seconds if stock else None
    spread = max(timing.spread for timing in timings)
    return Measurement(name_of_batch(rows), "s", before, timings[-1].seconds, spread)
