"""The outputs that say why each row got its prediction."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost._convert.explanations import LEAVES, SHAP_VALUES
from ortboost._forest.trained import TrainedModel

# Only a few of a row's values are kept, so all of them exist only for this many at a time.
_VALUES_AT_ONCE = 1 << 21

_Outputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Explanations:
    outputs: Sequence[str] = ()
    """Those of "shap_values" and "leaves" that the model's graph has."""
    reasons: int = 0
    """How many of each row's strongest features to give."""

    def of_batch(
        self,
        model: TrainedModel,
        rows_of: Callable[[slice], Any],
        predictions: Mapping[str, NDArray[Any]],
        features: Sequence[str],
    ) -> _Outputs:
        """Return the outputs that follow the predictions.

        Args:
            rows_of: Gives a part of the batch, as the model takes it.
            features: The names of the data's columns that feed the model.
        """
        methods = {SHAP_VALUES: model.shap_values, LEAVES: model.apply}
        found = {name: methods[name](rows_of(slice(None))) for name in self.outputs}
        if not self.reasons:
            return found
        names = model.name_columns(features)
        predicted = next(iter(predictions.values()))
        step = max(_VALUES_AT_ONCE // (model.width * model.explained_outputs), 1)
        parts = defaultdict(list)
        for first in range(0, max(len(predicted), 1), step):
            part = slice(first, first + step)
            values = model.shap_values(rows_of(part))
            for prefix, chosen in _choose_outputs(values, model.classes, predicted[part]).items():
                for name, column in _strongest(chosen, names, self.reasons).items():
                    parts[prefix + name].append(column)
        return found | {name: np.concatenate(columns) for name, columns in parts.items()}


def _choose_outputs(values: NDArray[Any], classes: Any, predicted: NDArray[Any]) -> _Outputs:
    """Return the `[rows, columns]` that get reasons, by the prefix of those reasons' names."""
    outputs = values.shape[1]
    has_one_label = isinstance(classes, np.ndarray) and predicted.shape[1:] in ((), (1,))
    if outputs == 1 or (has_one_label and len(classes) == outputs == 2):
        return {"reason_": values[:, -1]}  # As in a booster, two classes speak of the second.
    if has_one_label and len(classes) == outputs:
        winners = (predicted.reshape(-1, 1) == classes).argmax(axis=1)
        return {"reason_": values[np.arange(len(values)), winners]}
    return {f"output_{output}_reason_": values[:, output] for output in range(outputs)}


def _strongest(values: NDArray[Any], names: Mapping[int, str], count: int) -> _Outputs:
    """Of equally strong features, the model's first comes first."""
    values, labels = values[:, list(names)], np.array(list(names.values()), object)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    strongest = np.take_along_axis(values, order, axis=1)
    columns = {}
    for rank in range(order.shape[1]):
        columns[f"{rank + 1}"] = labels[order[:, rank]]
        columns[f"{rank + 1}_shap"] = strongest[:, rank]
    return columns
