"""scikit-learn's own tree models."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortboost import _native
from ortboost._convert.sklearn._agreement import ROWS, require_agreement
from ortboost._convert.sklearn._encoders import encode
from ortboost._convert.sklearn._fitted import (
    RefusalError,
    changed,
    for_probing,
    name_of,
    own_name,
    takes_nan,
)
from ortboost._convert.sklearn._program import FLOAT64, Program
from ortboost._convert.sklearn._table import Table
from ortboost._fold import Floats
from ortboost._native import Operation, Precision

_TREES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
)
# Any margin that is not negative is above this. A smaller number would be 0 where denormals are.
_JUST_BELOW_ZERO = -np.finfo(np.float64).smallest_normal

TreeModel = tuple[_native.Forest, Program]


class _Collector:
    """Collects trees of `sklearn.tree`, which round their input to float32."""

    def __init__(self, model: Any, start_values: ArrayLike) -> None:
        self._model = model
        starts = np.ravel(start_values).tolist()
        self._trees = _native.TreeCollector(model.n_features_in_, starts, Precision.FLOAT32)

    def nodes_of(self, member: Any) -> Any:
        if own_name(member) not in _TREES:
            raise RefusalError(self._model, f"its members must be trees, not {name_of(member)}")
        return member.tree_

    def add(
        self,
        nodes: Any,
        weights: Floats,
        outputs: ArrayLike = 0,
        columns: NDArray[Any] | None = None,
    ) -> None:
        """Add a tree with a row of weights for each node. It sees only `columns`, if given."""
        features = np.maximum(nodes.feature, 0)  # A leaf's is negative.
        self._trees.add(
            left=nodes.children_left,
            right=nodes.children_right,
            features=features if columns is None else columns[features],
            thresholds=nodes.threshold,
            missing_goes_left=nodes.missing_go_to_left.astype(bool),
            covers=nodes.weighted_n_node_samples,
            outputs=np.atleast_1d(outputs),
            weights=weights,
            set_indices=np.empty(0, np.int64),
            sets=np.empty(0, np.uint32),
        )

    def finish(self) -> _native.Forest:
        return self._trees.finish()


def _read_mean_of_regressors(model: Any) -> TreeModel:
    members = _members_with_columns(model)
    outputs = getattr(members[0][0], "n_outputs_", 1)
    trees = _Collector(model, np.zeros(outputs))
    for member, columns in members:
        nodes = trees.nodes_of(member)
        trees.add(nodes, nodes.value[:, :, 0], np.arange(outputs), columns)
    mean = Program(outputs, is_vector=outputs == 1).then(Operation.DIVIDE, len(members))
    return trees.finish(), mean.as_margins(explained=True)


def _read_mean_of_classifiers(model: Any) -> TreeModel:
    has_several = getattr(model, "n_outputs_", 1) > 1
    all_classes = model.classes_ if has_several else [model.classes_]
    firsts = np.cumsum([0, *map(len, all_classes)]).tolist()
    trees = _Collector(model, np.zeros(firsts[-1]))
    members = _members_with_columns(model)
    for member, columns in members:
        nodes = trees.nodes_of(member)
        counts = np.atleast_1d(member.n_classes_)
        shares = np.hstack([nodes.value[:, i, :count] for i, count in enumerate(counts)])
        # A bag may lack some classes. Its tree then knows the others by their positions.
        outputs = member.classes_ if shares.shape[1] < firsts[-1] else np.arange(firsts[-1])
        trees.add(nodes, shares, outputs, columns)
    program = Program(firsts[-1]).then(Operation.DIVIDE, len(members)).as_margins(explained=True)
    for classes, first in zip(all_classes, firsts, strict=False):
        program = program.label_largest(classes, range(first, first + len(classes)))
    return trees.finish(), program.as_probabilities()


def _members_with_columns(model: Any) -> list[tuple[Any, NDArray[Any] | None]]:
    if own_name(model) in _TREES:
        return [(model, None)]
    if own_name(model).startswith("Bagging"):
        return list(zip(model.estimators_, model.estimators_features_, strict=True))
    return [(member, None) for member in model.estimators_]


def _read_gradient_boosting(model: Any) -> TreeModel:
    init = model.init_
    is_dummy = own_name(init) in ("DummyClassifier", "DummyRegressor")
    if init != "zero" and (not is_dummy or init.strategy == "stratified"):
        raise RefusalError(model, f"its init must be constant, and {name_of(init)} is not")
    trees = _Collector(
        model, for_probing(model)._raw_predict_init(np.zeros((1, model.n_features_in_)))
    )
    for (_, output), member in np.ndenumerate(model.estimators_):
        nodes = trees.nodes_of(member)
        trees.add(nodes, model.learning_rate * nodes.value[:, 0, 0], output)
    return trees.finish(), _linked(model, model.estimators_.shape[1], _JUST_BELOW_ZERO)


def _read_hist_gradient_boosting(model: Any) -> TreeModel:
    starts = model._baseline_prediction.ravel().tolist()
    trees = _native.TreeCollector(model.n_features_in_, starts, Precision.OF_INPUT)
    for iteration in model._predictors:
        for output, tree in enumerate(iteration):
            nodes = tree.nodes
            trees.add(
                left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
                right=nodes["right"].astype(np.int64),
                features=nodes["feature_idx"].astype(np.int64),
                thresholds=nodes["num_threshold"].copy(),
                missing_goes_left=nodes["missing_go_to_left"].astype(bool),
                covers=nodes["count"].astype(np.float64),
                outputs=np.array([output]),
                weights=nodes["value"].copy(),
                set_indices=np.where(
                    nodes["is_categorical"], nodes["bitset_idx"].astype(np.int64), -1
                ),
                sets=tree.raw_left_cat_bitsets,
            )
    return trees.finish(), _linked(model, len(starts), 0)


def _linked(model: Any, outputs: int, threshold: float) -> Program:
    """A gradient boosting's head. The second of two classes has margins above the threshold."""
    margins = Program(outputs).as_margins(explained=True)
    link = name_of(model._loss.link)
    if link == "IdentityLink":
        return replace(margins, is_vector=True)
    if link == "LogLink":
        return replace(margins, is_vector=True).then(Operation.EXP)
    if link == "MultinomialLogit":
        return margins.label_largest(model.classes_).then(Operation.SOFTMAX).as_probabilities()
    labelled = margins.label_above(threshold, model.classes_)
    if link == "HalfLogitLink":
        labelled = labelled.then(Operation.MULTIPLY, 2)
    elif link != "LogitLink":
        raise changed(model, f"its link is {link}, which ortboost does not know")
    return labelled.then(Operation.SIGMOID).two_classes().as_probabilities()


def _read_adaboost_classifier(model: Any) -> TreeModel:
    classes = model.classes_
    if len(classes) < 2:
        raise RefusalError(model, "it was fitted on one class")
    outputs = np.arange(len(classes))
    trees = _Collector(model, np.zeros(1 if len(classes) == 2 else len(classes)))
    for member, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
        nodes = trees.nodes_of(member)
        is_chosen = nodes.value[:, 0].argmax(axis=1)[:, None] == outputs
        votes = np.where(is_chosen, weight, -1 / (len(classes) - 1) * weight)
        # Of two classes, each gets what the other loses, so one sum is enough.
        trees.add(nodes, *((votes[:, 1], 0) if len(classes) == 2 else (votes, outputs)))
    forest = trees.finish()
    shares = Program(forest.outputs).then(Operation.DIVIDE, model.estimator_weights_.sum())
    if len(classes) == 2:
        margins = shares.then(Operation.MULTIPLY, 2).as_margins(explained=True)
        program = margins.label_above(0, classes).then(Operation.SIGMOID).two_classes()
    else:
        labelled = shares.as_margins(explained=True).label_largest(classes)
        program = labelled.then(Operation.DIVIDE, len(classes) - 1).then(Operation.SOFTMAX)
    return forest, program.as_probabilities()


def _read_adaboost_regressor(model: Any) -> TreeModel:
    count = len(model.estimators_)
    trees = _Collector(model, np.zeros(count))
    for output, member in enumerate(model.estimators_):
        nodes = trees.nodes_of(member)
        trees.add(nodes, nodes.value[:, 0, 0], output)
    weights = model.estimator_weights_[:count]
    median = Program(count, is_vector=True).then(Operation.WEIGHTED_MEDIAN, weights).take([0])
    return trees.finish(), median.as_margins()


def _read_isolation_forest(model: Any) -> TreeModel:
    """The margin is `decision_function`, and the score is `score_samples`."""
    trees = _Collector(model, [0])
    for member, columns, depths, rests in zip(
        model.estimators_,
        model.estimators_features_,
        model._decision_path_lengths,
        model._average_path_length_per_tree,
        strict=True,
    ):
        # Where a tree was drawn all columns, it sees them in their own order.
        seen = columns if len(columns) < model.n_features_in_ else None
        trees.add(trees.nodes_of(member), depths + rests - 1.0, 0, seen)

    from sklearn.ensemble._iforest import _average_path_length

    count = len(model.estimators_)
    [usual_depth] = _average_path_length([model.max_samples_])
    if usual_depth == 0:
        raise RefusalError(model, "its trees were fitted on one row each")
    deepest = _last_where(lambda depths: -(2 ** -(depths / (count * usual_depth))) < model.offset_)
    # `offset_` is often the very score of a training row, so the label must not depend on our exp.
    mean = Program(1, is_vector=True).label_above(deepest, [-1, 1]).then(Operation.DIVIDE, count)
    score = mean.then(Operation.MULTIPLY, -np.log(2) / usual_depth).then(Operation.EXP)
    margin = score.then(Operation.MULTIPLY, -1).then(Operation.ADD, -model.offset_).as_margins()
    program = margin.then(Operation.ADD, model.offset_)
    return trees.finish(), replace(
        program, explained_steps=len(mean.steps), flags=("anomaly_scores",)
    )


def _last_where(holds: Callable[[Floats], Iterable[bool]]) -> float:
    """The last number to pass a test that holds from 0 up to some point. -1 if none passes."""
    low, high = -1, int(np.array(np.inf).view(np.int64))  # Positive floats order as their bits do.
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high) if all(holds(np.array([middle]).view(FLOAT64))) else (low, middle)
        )
    return -1.0 if low < 0 else float(np.array(low).view(FLOAT64))


READERS: dict[str, Callable[[Any], TreeModel]] = {
    "AdaBoostClassifier": _read_adaboost_classifier,
    "AdaBoostRegressor": _read_adaboost_regressor,
    "BaggingClassifier": _read_mean_of_classifiers,
    "BaggingRegressor": _read_mean_of_regressors,
    "DecisionTreeClassifier": _read_mean_of_classifiers,
    "DecisionTreeRegressor": _read_mean_of_regressors,
    "ExtraTreeClassifier": _read_mean_of_classifiers,
    "ExtraTreeRegressor": _read_mean_of_regressors,
    "ExtraTreesClassifier": _read_mean_of_classifiers,
    "ExtraTreesRegressor": _read_mean_of_regressors,
    "GradientBoostingClassifier": _read_gradient_boosting,
    "GradientBoostingRegressor": _read_gradient_boosting,
    "HistGradientBoostingClassifier": _read_hist_gradient_boosting,
    "HistGradientBoostingRegressor": _read_hist_gradient_boosting,
    "IsolationForest": _read_isolation_forest,
    "RandomForestClassifier": _read_mean_of_classifiers,
    "RandomForestRegressor": _read_mean_of_regressors,
}


def read_trees(model: Any, table: Table) -> Program:
    forest, program = READERS[own_name(model)](model)
    table.require_width(model.n_features_in_)
    table.require_names(getattr(model, "feature_names_in_", ()))
    probe = for_probing(model)
    if own_name(model).startswith("Hist") and model.is_categorical_ is not None:
        table = _with_categories_first(model, table)
        probe._preprocessor = None  # It then takes the features, as our forest does.
    rows = _rows_beside_cuts(forest, len(table))
    if getattr(model, "is_categorical_", None) is not None:
        rows[:, : model.is_categorical_.sum()] = 0
    require_agreement(probe, rows, program, forest, rows)

    if not takes_nan(model) or table.is_sparse:
        table.refuse_missing(model)
    table.record_reader()
    return replace(program, forests=(table.folder.add_forest(forest, table.features),))


def _with_categories_first(model: Any, table: Table) -> Table:
    """The features of a HistGradientBoosting model that has categories."""
    encoder = model._preprocessor.named_transformers_["encoder"]
    if model._preprocessor.output_indices_["encoder"].start != 0:
        raise changed(model, "its categories do not come first")
    codes = encode(encoder, table.take(np.flatnonzero(model.is_categorical_)))
    return table.stack([codes, table.take(np.flatnonzero(~model.is_categorical_))])


def _rows_beside_cuts(forest: _native.Forest, columns: int) -> Floats:
    random = np.random.default_rng(0)
    rows = np.zeros((ROWS, columns), np.float32)
    for feature, cuts in forest.cuts().items():
        if len(cuts):
            rows[:, feature] = random.choice(cuts, ROWS).clip(-1e30, 1e30)
    towards = random.choice(np.array([-np.inf, np.inf], np.float32), rows.shape)
    return np.asarray(np.nextafter(rows, towards), np.float64)
