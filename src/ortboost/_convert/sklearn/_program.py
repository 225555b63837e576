"""What an estimator computes: some forests, and the steps of a head that work on their totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortboost._errors import OrtboostError
from ortboost._fold import PendingForest
from ortboost._native import Head, LabelType, Operation, Precision, Step

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_LABEL_OPERATIONS = (Operation.LABEL_LARGEST, Operation.LABEL_ABOVE)


@dataclass(frozen=True)
class Program:
    """Each method gives a program that goes further. The row of values ends as the scores.

    The steps' labels are positions among the classes. So a member of an ensemble needs no others.
    """

    totals: int
    forests: tuple[PendingForest, ...] = ()
    steps: tuple[Step, ...] = ()
    margin_steps: int = 0
    explained_steps: int | None = None  # None if the margins are no sum over the trees.
    classes: tuple[NDArray[Any], ...] = ()  # For each column of labels.
    gives_probabilities: bool = False
    is_vector: bool = False  # Whether the one score of each row comes as [rows].
    dtype: np.dtype[Any] = FLOAT64  # Of the estimator's own scores.
    offsets_replace_start_values: bool = False
    flags: tuple[str, ...] = ()  # Further notes, whose value is 1.

    @property
    def width(self) -> int:
        return _width_after(self.steps, self.totals)

    def then(
        self,
        operation: Operation,
        numbers: ArrayLike = (),
        *,
        at: range | None = None,
        dtype: np.dtype[Any] = FLOAT64,
    ) -> Self:
        """Apply an operation to the values `at` some positions, or else to all."""
        at = range(self.width) if at is None else at
        integers = range(len(at)) if operation == Operation.LABEL_LARGEST else ()
        integers = range(2) if operation == Operation.LABEL_ABOVE else integers
        listed = np.ravel(numbers).astype(np.float64).tolist()
        step = Step(operation, _precision(dtype), at.start, len(at), listed, list(integers))
        return replace(self, steps=(*self.steps, step))

    def combine(
        self, weights: ArrayLike, constants: ArrayLike = 0, *, dtype: np.dtype[Any] = FLOAT64
    ) -> Self:
        """Replace the row by `weights @ row + constants`, whose terms are added in order."""
        matrix = np.atleast_2d(weights)
        pairs = np.argwhere(matrix)
        starts = np.broadcast_to(constants, len(matrix))
        step = _combine(starts, pairs, matrix[matrix != 0], dtype)
        return replace(self, steps=(*self.steps, step))

    def take(self, positions: Sequence[int]) -> Self:
        pairs = np.column_stack([range(len(positions)), positions])
        step = _combine(np.zeros(len(pairs)), pairs, np.ones(len(pairs)))
        return replace(self, steps=(*self.steps, step))

    def two_classes(self) -> Self:
        """Replace a row of one value v by [1 - v, v]."""
        return self.combine([[-1], [1]], [1, 0])

    def as_margins(self, *, explained: bool = False) -> Self:
        """The row as it stands is the margins, and perhaps what SHAP values explain."""
        count = len(self.steps)
        return replace(self, margin_steps=count, explained_steps=count if explained else None)

    def label_largest(self, classes: ArrayLike, at: range | None = None) -> Self:
        labelled = self.then(Operation.LABEL_LARGEST, at=at)
        return replace(labelled, classes=(*self.classes, np.asarray(classes)))

    def label_above(self, threshold: float, classes: ArrayLike, position: int = 0) -> Self:
        labelled = self.then(Operation.LABEL_ABOVE, threshold, at=range(position, position + 1))
        return replace(labelled, classes=(*self.classes, np.asarray(classes)))

    def as_probabilities(self) -> Self:
        return replace(self, gives_probabilities=True)

    def _plain(self, steps: Sequence[Step]) -> "Program":
        kept = tuple(step for step in steps if step.operation not in _LABEL_OPERATIONS)
        return Program(self.totals, self.forests, kept, dtype=self.dtype)

    def margins(self) -> "Program":
        """A program that ends with this one's margins."""
        return self._plain(self.steps[: self.margin_steps])

    def scores(self) -> "Program":
        """This program without its labels."""
        return self._plain(self.steps)

    def unlabelled(self) -> "Program":
        """The same, but it remembers where its margins are."""
        margins = len(self.margins().steps)
        explained = margins if self.explained_steps == self.margin_steps else None
        return replace(self.scores(), margin_steps=margins, explained_steps=explained)

    def probabilities(self) -> "Program":
        if not self.gives_probabilities:
            raise OrtboostError("it needs probabilities from a member that gives none")
        return self.scores()

    def votes(self) -> "Program":
        """A program that ends with 1 for the class that this one chooses, and 0 for each other."""
        before, labels, _ = _around_labels(self.steps)
        if len(labels) != 1:
            raise OrtboostError(f"it needs one label from each member, not {len(labels)}")
        [label] = labels
        chosen = self._plain(before).take(range(label.first, label.first + label.count))
        if label.operation == Operation.LABEL_LARGEST:
            return chosen.then(Operation.MARK_LARGEST)
        return (
            chosen.then(Operation.ADD, -label.numbers[0]).then(Operation.IS_POSITIVE).two_classes()
        )

    def head(self) -> Head:
        head = Head()
        head.label_type, head.class_names, labels = _describe_classes(self.classes)
        head.steps = [
            _moved(step, 0, labels.pop(0)) if step.operation in _LABEL_OPERATIONS else step
            for step in self.steps
        ]
        head.margin_steps, head.explained_steps = self.margin_steps, self.explained_steps or 0
        head.scores_are_vector = self.is_vector
        head.offsets_replace_start_values = self.offsets_replace_start_values
        return head

    def notes(self) -> dict[str, str]:
        """Those of the model's notes that say what its estimator returns."""
        notes = {
            "predict": "labels" if self.classes else "scores",
            "probabilities": "1" if self.gives_probabilities else "0",
            "score_dtype": self.dtype.name,
        }
        if self.explained_steps is None:
            notes["unexplained"] = "1"
        return notes | dict.fromkeys(self.flags, "1")

    @classmethod
    def from_head(cls, head: Head, totals: int) -> Self:
        steps, classes = [], []
        for step in head.steps:
            if step.operation in _LABEL_OPERATIONS:
                classes.append(_classes_of(head, step.integers))
                steps.append(_moved(step, 0, list(range(len(step.integers)))))
            else:
                steps.append(step)
        return cls(
            totals,
            steps=tuple(steps),
            margin_steps=head.margin_steps,
            explained_steps=head.explained_steps,
            classes=tuple(classes),
            is_vector=head.scores_are_vector,
            offsets_replace_start_values=head.offsets_replace_start_values,
        )


def side_by_side(programs: Sequence[Program]) -> Program:
    """One program whose margins, labels and scores are those of all these, in order."""
    phases = [
        (p.steps[: p.margin_steps], *_around_labels(p.steps[p.margin_steps :])) for p in programs
    ]
    widths = [program.totals for program in programs]
    merged: list[list[Step]] = []
    for phase in zip(*phases, strict=True):
        merged.append(_in_lockstep(phase, widths))
        widths = [_width_after(steps, width) for steps, width in zip(phase, widths, strict=True)]
    is_explained = all(p.explained_steps == p.margin_steps for p in programs)
    return Program(
        totals=sum(program.totals for program in programs),
        forests=tuple(forest for program in programs for forest in program.forests),
        steps=tuple(step for steps in merged for step in steps),
        margin_steps=len(merged[0]),
        explained_steps=len(merged[0]) if is_explained else None,
        classes=tuple(classes for program in programs for classes in program.classes),
        gives_probabilities=all(program.gives_probabilities for program in programs),
        dtype=np.result_type(*{program.dtype for program in programs}),
    )


def average(programs: Sequence[Program], weights: Sequence[float] | None = None) -> Program:
    """The mean of the programs' scores, with the arithmetic of NumPy's `average`."""
    factors = np.ones(len(programs)) if weights is None else np.array(weights, np.float64)
    joint = side_by_side(programs)
    dtype = joint.dtype if weights is None else FLOAT64
    total = joint.combine(np.kron(factors, np.eye(programs[0].width)), dtype=dtype)
    return replace(total.then(Operation.DIVIDE, factors.sum(), dtype=dtype), dtype=dtype)


def _in_lockstep(members: Sequence[Sequence[Step]], widths: Sequence[int]) -> list[Step]:
    """The steps of several members, each on its own part of the row.

    A COMBINE step rewrites the whole row. So a member that reaches one waits for the others, and
    they share it. With one for each member, the work would grow with the square of their number.
    """
    queues, widths = [list(steps) for steps in members], list(widths)
    merged: list[Step] = []
    while True:
        firsts = np.cumsum([0, *widths]).tolist()
        for queue, first in zip(queues, firsts, strict=False):
            while queue and queue[0].operation != Operation.COMBINE:
                merged.append(_moved(queue.pop(0), first))
        if not any(queues):
            return merged
        own = [
            queue.pop(0) if queue else Program(width).take(range(width)).steps[0]
            for queue, width in zip(queues, widths, strict=True)
        ]
        widths = [step.count for step in own]
        places = list(zip(np.cumsum([0, *widths]).tolist(), firsts, strict=True))
        merged.append(
            _combine(
                np.concatenate([step.numbers[: step.count] for step in own]),
                np.concatenate(
                    [
                        np.reshape(s.integers, (-1, 2)) + at
                        for s, at in zip(own, places, strict=False)
                    ]
                ),
                np.concatenate([step.numbers[step.count :] for step in own]),
            )
        )
        # The shared step is in float64, so a member that combines in float32 rounds afterwards.
        merged += [
            Step(Operation.MULTIPLY, step.precision, first, step.count, [1.0], [])
            for step, (first, _) in zip(own, places, strict=False)
            if step.precision != Precision.FLOAT64
        ]


def _combine(
    constants: NDArray[Any],
    pairs: NDArray[Any],
    weights: NDArray[Any],
    dtype: np.dtype[Any] = FLOAT64,
) -> Step:
    numbers = np.concatenate([constants, weights], dtype=np.float64).tolist()
    integers = pairs.astype(np.int64).ravel().tolist()
    return Step(Operation.COMBINE, _precision(dtype), 0, len(constants), numbers, integers)


def _precision(dtype: np.dtype[Any]) -> Precision:
    return Precision.FLOAT32 if dtype == FLOAT32 else Precision.FLOAT64


def _moved(step: Step, distance: int, integers: list[int] | None = None) -> Step:
    integers = step.integers if integers is None else integers
    first = step.first + distance
    return Step(step.operation, step.precision, first, step.count, step.numbers, integers)


def _width_after(steps: Sequence[Step], width: int) -> int:
    return next((s.count for s in reversed(steps) if s.operation == Operation.COMBINE), width)


def _around_labels(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step], Sequence[Step]]:
    """The steps before the first label, those from there to the last label, and the rest."""
    places = [i for i, step in enumerate(steps) if step.operation in _LABEL_OPERATIONS]
    first, end = (places[0], places[-1] + 1) if places else (len(steps), len(steps))
    return steps[:first], steps[first:end], steps[end:]


def _describe_classes(
    classes: Sequence[NDArray[Any]],
) -> tuple[LabelType, list[str], list[list[int]]]:
    """The type and the names of the classes, and for each column of labels its steps' integers."""
    columns = [np.array(own.tolist()) for own in classes]  # This gives objects their real type.
    kind = np.concatenate(columns).dtype.kind if columns else "i"
    if kind in "biu":
        integers = [own.astype(np.int64).tolist() for own in columns]
        return LabelType.BOOLEAN if kind == "b" else LabelType.INTEGER, [], integers
    if kind not in "fU":
        raise OrtboostError(f"its classes must be numbers or text, not {classes[0].dtype}")
    names = [[str(name) for name in own.tolist()] for own in columns]
    position_of = {name: i for i, name in enumerate(dict.fromkeys(n for own in names for n in own))}
    positions = [[position_of[name] for name in own] for own in names]
    return LabelType.REAL if kind == "f" else LabelType.TEXT, list(position_of), positions


def _classes_of(head: Head, labels: list[int]) -> NDArray[Any]:
    if head.label_type in (LabelType.INTEGER, LabelType.BOOLEAN):
        return np.array(labels, bool if head.label_type == LabelType.BOOLEAN else np.int64)
    names = np.array(head.class_names)[labels]
    return names.astype(np.float64) if head.label_type == LabelType.REAL else names
