"""Estimators that combine others. Each becomes its members' forests, and one head."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ortboost._convert.sklearn._fitted import RefusalError, for_probing, own_name
from ortboost._convert.sklearn._linear import is_linear, read_linear_on_row
from ortboost._convert.sklearn._program import Program, average, side_by_side
from ortboost._convert.sklearn._table import Table
from ortboost._native import Operation

Read = Callable[[Any, Table], Program]


def _voting_weights(model: Any) -> list[float] | None:
    if model.weights is None:
        return None
    pairs = zip(model.estimators, model.weights, strict=True)
    return [weight for (_, member), weight in pairs if member != "drop"]


def read_voting_regressor(model: Any, table: Table, read: Read) -> Program:
    members = [read(member, table) for member in model.estimators_]
    mean = average([member.scores() for member in members], _voting_weights(model))
    is_explained = all(member.explained_steps == len(member.steps) for member in members)
    return replace(mean, is_vector=True).as_margins(explained=is_explained)


def read_voting_classifier(model: Any, table: Table, read: Read) -> Program:
    members = [read(member, table) for member in model.estimators_]
    weights = _voting_weights(model)
    if model.voting == "soft":
        mean = average([member.probabilities() for member in members], weights)
        return mean.as_margins().label_largest(model.classes_).as_probabilities()
    votes = side_by_side([member.votes() for member in members])
    tally = votes.combine(np.kron(weights or np.ones(len(members)), np.eye(len(model.classes_))))
    return tally.as_margins().label_largest(model.classes_)


def read_stacking(model: Any, table: Table, read: Read) -> Program:
    is_classifier = hasattr(model, "classes_")
    if is_classifier and isinstance(model._label_encoder, list):
        raise RefusalError(model, "it was fitted on several columns of labels")
    methods = [method for method in model.stack_method_ if method is not None]
    row = side_by_side(
        [
            _stacked(read(member, table), method)
            for member, method in zip(model.estimators_, methods, strict=True)
        ]
    )
    final = model.final_estimator_
    if is_linear(final) and not model.passthrough:
        program = read_linear_on_row(final, row)
    else:
        scores = table.folder.add_stage(row.forests, row.head(), row.width)
        blocks = [table.as_dense().with_features(scores, row.dtype), *[table] * model.passthrough]
        program = replace(read(final, table.stack(blocks).as_array()), explained_steps=None)
    return replace(program, classes=(model.classes_,), flags=()) if is_classifier else program


def _stacked(member: Program, method: str) -> Program:
    """What a stack's final estimator gets from one member."""
    if method == "decision_function":
        return member.margins()
    if method == "predict_proba":
        probabilities = member.probabilities()
        return probabilities.take([1]) if probabilities.width == 2 else probabilities
    if not member.classes:
        return member.scores()
    return replace(member.votes().combine(member.classes[0]), dtype=np.dtype(np.int64))


def read_multi_output(model: Any, table: Table, read: Read) -> Program:
    joint = side_by_side([read(member, table) for member in model.estimators_])
    has_one_label = len(joint.classes) == 1
    return replace(joint, flags=("labels_are_column", "lists_outputs")) if has_one_label else joint


def read_one_vs_rest(model: Any, table: Table, read: Read) -> Program:
    from sklearn.base import is_classifier

    members = [_read_one_class(member, table, read) for member in model.estimators_]
    joint = side_by_side(members)
    # The labels come from the members' responses, which are the margins.
    program = replace(joint, steps=joint.steps[: joint.margin_steps])
    first = model.estimators_[0]
    threshold = 0 if hasattr(first, "decision_function") and is_classifier(first) else 0.5
    if model.multilabel_:
        for position in range(len(members)):
            program = program.label_above(threshold, [0, 1], position)
    elif len(members) == 1:
        program = program.label_above(threshold, model.classes_[[0, -1]])
    elif _ties_go_to_first(model):
        program = program.label_largest(model.classes_)
    else:
        program = _label_last_largest(program, model.classes_)
    if not hasattr(model, "predict_proba"):
        return replace(program, is_vector=len(members) == 1)

    program = replace(program, steps=program.steps + joint.steps[joint.margin_steps :])
    if len(members) == 1:
        program = program.two_classes()
    return (program if model.multilabel_ else _shares_or_zeros(program)).as_probabilities()


def _ties_go_to_first(model: Any) -> bool:
    """Releases of scikit-learn differ on this, so it is asked about members that all agree."""
    from sklearn.dummy import DummyClassifier

    probe = for_probing(model)
    probe.estimators_ = [DummyClassifier().fit([[0], [0]], [0, 1])] * len(model.estimators_)
    return bool(probe.predict([[0]])[0] == model.classes_[0])


def _label_last_largest(program: Program, classes: Any) -> Program:
    """Mark the first largest of a reversed copy of the row, and take the label from the marks."""
    own, copy = range(program.width), range(program.width, 2 * program.width)
    marked = program.take([*own, *reversed(own)]).then(Operation.MARK_LARGEST, at=copy)
    return marked.take([*own, *reversed(copy)]).label_largest(classes, copy).take(own)


def _shares_or_zeros(program: Program) -> Program:
    """Normalise the row, but leave zeros as they are: a further value then takes the whole."""
    count = program.width
    extra = range(count, count + 1)
    has_any = program.combine(np.vstack([np.eye(count), np.ones(count)])).then(
        Operation.IS_POSITIVE, at=extra
    )
    has_none = has_any.then(Operation.MULTIPLY, -1, at=extra).then(Operation.ADD, 1, at=extra)
    return has_none.then(Operation.NORMALIZE).take(range(count))


def _read_one_class(member: Any, table: Table, read: Read) -> Program:
    """Its one margin is the member's response, and its one score the class's probability."""
    if own_name(member) == "_ConstantPredictor":  # The class was in all training rows, or in none.
        constant = table.folder.add_sums([], np.zeros((1, 0)), member.y_.astype(np.float64))
        return Program(1, (constant,)).as_margins(explained=True)
    program = read(member, table)
    if not program.gives_probabilities:
        return program.unlabelled() if program.classes else program.scores().as_margins()
    if hasattr(member, "decision_function"):
        return program.unlabelled().take([1])
    return (
        program.scores()
        .take([1])
        .as_margins(explained=program.explained_steps == len(program.scores().steps))
    )
