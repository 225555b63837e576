"""A tree model called directly, with no ONNX Runtime in between."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ortboost._convert.sources import ConvertOptions, TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._forest.native_model import Array
from ortboost._forest.trained import TrainedModel

if TYPE_CHECKING:
    from ortboost._forest.exported import ExportedModel


class Forest:
    """A trained model as a predictor, with the lowest latency that ortboost offers.

    Its methods take `x` in any of these forms, and read it in place where they can:

    - A matrix, or a vector for one row. A CuPy or PyTorch array on a GPU gives one of its kind.
    - A pandas, polars or Arrow table, or a dict of columns. If the model has names, they find its
      columns, and other columns are ignored.
    - One request, as a dict of values.
    - A SciPy sparse matrix, whose absent entries mean what they do to the trainer.

    `base_margin` is an offset for each row and margin, such as the logarithm of an exposure. As in
    the trainers, it replaces XGBoost's base score, and is added to any other model's margins.

    Calls release the GIL and may overlap. It can be pickled, and its pickles open in every later
    release. An ONNX export's preprocessing is folded into its trees, and the nodes that remain run
    on ONNX Runtime. If it has an input for each column, their names are those of the columns.

    Args:
        model: Whatever `convert` takes, or an ONNX model as a path, bytes or a `ModelProto`.
        threads: The most threads that one call uses.
        missing: As for `convert`.
        categories: As for `convert`. Without it, a table's category columns are taken.

    Attributes:
        classes_: A classifier's labels, in the order of the columns of `predict_proba`.
        feature_names_in_: The names of the model's columns, if it has any.
        n_features_in_: The number of its columns.
    """

    __module__ = "ortboost"  # Pickles then name no private module.

    def __init__(
        self,
        model: Any,
        *,
        threads: int = 1,
        missing: float | None = None,
        categories: Sequence[str] | None = None,
    ) -> None:
        if threads < 1:
            raise OrtboostError(f"threads must be at least 1, not {threads}")
        self._threads = threads
        source = identify(model, ConvertOptions(missing=missing, categories=categories))
        self._model: TrainedModel | ExportedModel
        if isinstance(source, TrainedSource):
            self._model = TrainedModel.of_source(source, threads)
        else:
            self._model = _open_onnx(source, threads)

    def predict(self, x: Any, *, base_margin: ArrayLike | None = None) -> Any:
        """Return what the trainer's `predict` does, or an ONNX export's first output."""
        return self._model.predict(x, base_margin)

    def predict_proba(self, x: Any, *, base_margin: ArrayLike | None = None) -> Any:
        """Return a classifier's probabilities `[rows, classes]`, or an export's second output.

        As in scikit-learn, a classifier with several outputs gives a list of these.
        """
        return self._model.predict_proba(x, base_margin)

    def predict_margin(self, x: Any, *, base_margin: ArrayLike | None = None) -> Any:
        """Return the `decision_function`, or else the raw score, or else the prediction.

        It is one array, in which several outputs lie side by side.
        """
        return self._model.predict_margin(x, base_margin)

    def score_samples(self, x: Any) -> Any:
        """Return an isolation forest's scores, which are lower for more unusual rows."""
        return self._model.score_samples(x)

    def shap_values(self, x: Any) -> Any:
        """Return exact SHAP values, as `[rows, outputs, features + 1]`.

        They are the trainer's own path-dependent ones. The last of each is the expected value, and
        together they sum to `predict_margin`, or to an isolation forest's mean depth. The features
        are the model's input columns, so a pipeline's one-hot column gets one value. The first call
        prepares the trees for this. An ONNX export has no SHAP values.
        """
        return self._model.shap_values(x)

    def apply(self, x: Any) -> Any:
        """Return the leaf that each tree sends each row to, as `[rows, trees]` of int64.

        The trees are in the trainer's order, and the leaves have the trainer's numbers.
        """
        return self._model.apply(x)

    @property
    def classes_(self) -> Array | list[Array]:
        if (classes := self._model.classes) is None:
            raise AttributeError("this model has no classes_")
        return [own.copy() for own in classes] if isinstance(classes, list) else classes.copy()

    @property
    def feature_names_in_(self) -> Array:
        if not self._model.names:
            raise AttributeError("this model has no feature_names_in_")
        return np.array(self._model.names, object)

    @property
    def n_features_in_(self) -> int:
        if not self._model.width:
            raise AttributeError("this model does not declare n_features_in_")
        return self._model.width

    # Users keep pickles, so every later release must read this state. It has only built-in types.
    def __getstate__(self) -> dict[str, Any]:
        return {"threads": self._threads} | self._model.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._threads = state["threads"]
        if "onnx" in state:
            self._model = _open_onnx(state["onnx"], self._threads)
        else:
            self._model = TrainedModel.of_state(state, self._threads)


def _open_onnx(source: Any, threads: int) -> "TrainedModel | ExportedModel":
    # Imported here, so that a trainer's model loads neither onnx nor ONNX Runtime.
    from ortboost._forest.exported import ExportedModel, open_converted
    from ortboost._onnx.model_files import load_model

    proto = load_model(source)
    return open_converted(proto, threads) or ExportedModel(proto, threads)
