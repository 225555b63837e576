"""`optimize` for a trainer's own model: convert it, check it against the trainer, and time both."""

from dataclasses import dataclass, replace

from onnx import ModelProto

from ortboost import _native
from ortboost._convert.conventions import Conventions
from ortboost._convert.sources import TrainedSource
from ortboost._inputs.samples import Samples
from ortboost._onnx.converted import converted_model, explaining_outputs
from ortboost._onnx.model_files import stored_size
from ortboost._onnx.runtime import Feeds, Runner, warm_up
from ortboost._optimize.checking import BATCH_ROWS, SINGLE_ROWS, batch_sizes
from ortboost._optimize.report import Check, Measurement, Report, Status, name_of_batch
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees.nodes import describe_size, on_plain_walk
from ortboost._units import format_quantity
from ortboost._verify.comparison import Difference, compare
from ortboost._verify.coverage import share_of_leaves_reached
from ortboost._verify.measure import fresh_batches, time_runners
from ortboost._verify.trainers import TITLES, Trainer, TrainerError, in_form_of
from ortboost._verify.variety import Variety

_PLAIN_WALK = "a plain walk of the trees, as ortboost read them"


@dataclass(frozen=True)
class _Reference:
    """What has the right answers: the trainer, or else the plain walk."""

    runner: Trainer | Runner
    title: str

    def outputs(self, feeds: Feeds, ours: Feeds) -> Feeds:
        return in_form_of(ours, self.runner.outputs(feeds))


def check_and_time(
    source: TrainedSource, converted: ModelProto, samples: Samples, drawn: bool
) -> Report:
    model = converted_model(converted)
    assert model
    warm_up()
    ours = Runner(converted, "the converted model")
    trainer, notes = None, []
    try:
        trainer = Trainer(source, model)
        check = _check(_Reference(trainer, trainer.title), ours, samples, drawn)
    except TrainerError as obstacle:
        trainer = None
        walk = Runner(on_plain_walk(converted), "the plain walk")
        check = _check(_Reference(walk, _PLAIN_WALK), ours, samples, drawn)
        notes.append(
            f"The check did not use the trainer, because {obstacle}. To compare with predictions "
            "of your own, give --data and --expect."
        )
    if drawn and "hashed" in model.category_kinds.values():
        notes.append(
            "CatBoost's files do not list their categories, so the drawn rows hold made-up ones. "
            "Give real rows with --data to check those that it knows."
        )

    check = replace(check, leaves_reached=share_of_leaves_reached(converted, samples))
    report = Report(converted, Status.OPTIMIZED, [_decision(source, model)], check, advice=notes)
    if check.difference.rows:
        return replace(report, status=Status.ANSWERS_DIFFER)
    runs = [_time(trainer, ours, samples, rows) for rows in batch_sizes(samples)]
    file_size = len(source.saved.content) if source.saved and source.fitted is None else None
    costs = [
        Measurement("load", "s", trainer.load_seconds if trainer else None, ours.load_seconds),
        Measurement("file size", "B", file_size, stored_size(converted)),
    ]
    return replace(report, measurements=[*runs, *costs])


def describe_added_cost(explaining: ModelProto, samples: Samples) -> str:
    """Tell what a converted model's explaining outputs cost, and how to avoid that."""
    names = " and ".join(map(repr, explaining_outputs(explaining)))
    (timing,) = time_runners([Runner(explaining, "the converted model")], samples, 1, seconds=0.1)
    return (
        f"The model also gives {names}, with which 1 row takes "
        f"{format_quantity(timing.seconds, 's')}. ONNX Runtime runs every node, whichever outputs "
        "a run asks for. So for plain predictions, write a second file without --outputs."
    )


def _decision(source: TrainedSource, model: _native.Model) -> Decision:
    library = TITLES[Conventions.of(model).trainer]
    name = source.name if source.fitted is None else type(source.fitted).__name__
    return Decision(Outcome.CONVERTED, library, name, describe_size(model))


def _check(reference: _Reference, ours: Runner, samples: Samples, drawn: bool) -> Check:
    difference, variety, first_expected = Difference(), Variety(), None
    for rows, feeds in samples.covering(BATCH_ROWS):
        found = ours.outputs(feeds)
        expected = reference.outputs(feeds, found)
        first_expected = first_expected or expected
        variety.add(expected, rows)
        difference += compare(expected, found, rows)
    # A small batch runs on another kernel.
    if first_expected and not difference.rows:
        for row in range(min(samples.rows, SINGLE_ROWS)):
            expected = {name: values[row : row + 1] for name, values in first_expected.items()}
            difference += compare(expected, ours.outputs(samples.batch(row, 1)), 1)
    return Check(
        samples.rows, difference, None, drawn, doubt=variety.doubt(), against=reference.title
    )


def _time(trainer: Trainer | None, ours: Runner, samples: Samples, rows: int) -> Measurement:
    if trainer:
        before, after = trainer.time_beside(ours, fresh_batches(samples, rows))
        spread = max(before.spread, after.spread)
        return Measurement(name_of_batch(rows), "s", before.seconds, after.seconds, spread)
    (after,) = time_runners([ours], samples, rows)
    return Measurement(name_of_batch(rows), "s", None, after.seconds, after.spread)
