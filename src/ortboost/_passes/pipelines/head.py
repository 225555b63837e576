"""Writing a head from formulas, for the members of an ensemble and the nodes that join them.

A head's steps work in place on one row of values. Here each result is a new `Value` instead, and
`write_head` finds the places. Formulas at the same depth share the one step that rearranges the
row, so a hundred members cost no more such steps than one.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ortboost._native import Head, Operation, Precision, Step

_LABEL_OPERATIONS = (Operation.LABEL_LARGEST, Operation.LABEL_ABOVE)


@dataclass(frozen=True, eq=False)
class Formula:
    """A step on some values. A COMBINE has one result, and for numbers a constant and weights."""

    operation: Operation
    precision: Precision
    inputs: Sequence["Value"]
    numbers: Sequence[float]
    labels: Sequence[int]
    depth: int


@dataclass(frozen=True)
class Value:
    """A result of a formula, or without one a total of the forests."""

    formula: Formula | None
    position: int


def make_formula(
    operation: Operation,
    precision: Precision,
    inputs: Sequence[Value],
    numbers: Iterable[float] = (),
    labels: Iterable[int] = (),
) -> Formula:
    depth = 1 + max((value.formula.depth for value in inputs if value.formula), default=0)
    return Formula(operation, precision, list(inputs), list(numbers), list(labels), depth)


def results_of(formula: Formula) -> list[Value]:
    count = 1 if formula.operation == Operation.COMBINE else len(formula.inputs)
    return [Value(formula, position) for position in range(count)]


def follow_steps(steps: Iterable[Step], row: list[Value]) -> tuple[list[Value], list[Formula]]:
    """Return the scores and the labels that a member's own head makes of these totals."""
    row, labels = list(row), []
    for step in steps:
        if step.operation == Operation.COMBINE:
            row = [_combination(step, row, position) for position in range(step.count)]
            continue
        part = slice(step.first, step.first + step.count)
        formula = make_formula(
            step.operation, step.precision, row[part], step.numbers, step.integers
        )
        if step.operation in _LABEL_OPERATIONS:
            labels.append(formula)
        else:
            row[part] = results_of(formula)
    return row, labels


def _combination(step: Step, row: list[Value], position: int) -> Value:
    numbers, integers = step.numbers, step.integers
    terms = zip(integers[::2], integers[1::2], numbers[step.count :], strict=True)
    own = [(row[source], weight) for to, source, weight in terms if to == position]
    inputs, weights = [value for value, _ in own], [weight for _, weight in own]
    formula = make_formula(step.operation, step.precision, inputs, [numbers[position], *weights])
    return Value(formula, 0)


def write_head(
    totals: int, scores: Sequence[Value], labels: Sequence[Formula], precision: Precision
) -> tuple[Head, list[Formula]]:
    """Return the head, and the labels in the order of its columns.

    Args:
        precision: That of every COMBINE step. It must lose nothing of a value that is only moved.
    """
    levels = _levels([*labels, *(value.formula for value in scores if value.formula)])
    last_read = {v: depth for depth, level in levels.items() for f in level for v in f.inputs}
    last_read |= dict.fromkeys(scores, max(levels, default=0) + 1)
    row, steps, ordered = [Value(None, position) for position in range(totals)], [], []
    for depth, level in levels.items():
        carried = [value for value in row if last_read.get(value, 0) > depth]
        sums = [formula for formula in level if formula.operation == Operation.COMBINE]
        others = [formula for formula in level if formula.operation != Operation.COMBINE]
        firsts = None if sums else _places_in(row, others, carried)
        if firsts is None:
            copies = [value for formula in others for value in formula.inputs]
            steps.append(_rearranging(row, sums, [*carried, *copies], precision))
            row = [*(Value(formula, 0) for formula in sums), *carried]
            firsts = []
            for formula in others:
                firsts.append(len(row))
                row += formula.inputs
        for formula, first in zip(others, firsts, strict=True):
            count, numbers = len(formula.inputs), list(formula.numbers)
            steps.append(
                Step(formula.operation, formula.precision, first, count, numbers, [*formula.labels])
            )
            if formula.operation in _LABEL_OPERATIONS:
                ordered.append(formula)
            else:
                row[first : first + count] = results_of(formula)
    if row != list(scores):
        steps.append(_rearranging(row, [], scores, precision))
    head = Head()
    head.steps, head.margin_steps = steps, len(steps)
    return head, ordered


def _levels(wanted: list[Formula]) -> dict[int, list[Formula]]:
    """The formulas that these need, by their depth and in its order."""
    found = dict.fromkeys(wanted)
    pending = list(found)
    for formula in pending:
        for source in (value.formula for value in formula.inputs):
            if source and source not in found:
                found[source] = None
                pending.append(source)
    levels = defaultdict(list)
    for formula in sorted(found, key=lambda formula: formula.depth):
        levels[formula.depth].append(formula)
    return dict(levels)


def _places_in(row: list[Value], formulas: list[Formula], carried: list[Value]) -> list[int] | None:
    """Where each formula's inputs start, if all can work on them where they lie."""
    place_of, taken = {value: place for place, value in enumerate(row)}, set(carried)
    firsts = [place_of[formula.inputs[0]] for formula in formulas]
    for formula, first in zip(formulas, firsts, strict=True):
        is_in_order = row[first : first + len(formula.inputs)] == formula.inputs
        if not is_in_order or not taken.isdisjoint(formula.inputs):
            return None
        taken.update(formula.inputs)
    return firsts


def _rearranging(
    row: list[Value], sums: list[Formula], copies: Sequence[Value], precision: Precision
) -> Step:
    """The step after which the row is these sums, and then these of its values."""
    place_of = {value: place for place, value in enumerate(row)}
    lines = [(f.inputs, f.numbers) for f in sums] + [([value], [0.0, 1.0]) for value in copies]
    constants = [numbers[0] for _, numbers in lines]
    weights = [weight for _, numbers in lines for weight in numbers[1:]]
    pairs = [n for to, (inputs, _) in enumerate(lines) for v in inputs for n in (to, place_of[v])]
    return Step(Operation.COMBINE, precision, 0, len(lines), constants + weights, pairs)
