"""The pipelines that speed is measured on, and their exports by skl2onnx.

Each imputes and scales the 14 numbers of the flight data, and encodes its 5 columns of text.
"""

import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common import _container
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier

from benchmarks import flights
from benchmarks.flights import CATEGORIES, NUMBERS
from benchmarks.workloads import TEST_ROWS


def _one_hot() -> Any:
    return OneHotEncoder(handle_unknown="ignore", dtype=np.float32)


def _ordinal() -> Any:
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype=np.float32)


def _xgb() -> Any:
    return XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.05, n_jobs=1)


def _lgbm() -> Any:
    return LGBMClassifier(n_estimators=300, num_leaves=31, learning_rate=0.05, n_jobs=1, verbose=-1)


def _forest() -> Any:
    return RandomForestClassifier(100, max_depth=12, min_samples_leaf=3, random_state=0)


def _hgb() -> Any:
    return HistGradientBoostingClassifier(max_iter=200, early_stopping=False, random_state=0)


def _members() -> list[tuple[str, Any]]:
    return [("lgbm", _lgbm()), ("forest", _forest()), ("linear", LogisticRegression(max_iter=200))]


# The encoder of the text columns, and the model.
PIPELINES: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
    "onehot_xgb": (_one_hot, _xgb),
    "onehot_lgbm": (_one_hot, _lgbm),
    "onehot_hgb": (_one_hot, _hgb),
    "ordinal_xgb": (_ordinal, _xgb),
    "ordinal_lgbm": (_ordinal, _lgbm),
    "target_lgbm": (TargetEncoder, _lgbm),
    "onehot_rf": (_one_hot, _forest),
    "calibrated_sigmoid_lgbm": (_one_hot, lambda: CalibratedClassifierCV(_lgbm(), cv=3)),
    "calibrated_isotonic_rf": (
        _one_hot,
        lambda: CalibratedClassifierCV(_forest(), method="isotonic", cv=3),
    ),
    "voting": (
        _one_hot,
        lambda: VotingClassifier(_members(), voting="soft", flatten_transform=False),
    ),
    "stacking": (_one_hot, lambda: StackingClassifier(_members(), cv=2)),
}


@cache
def _table() -> tuple[Any, np.ndarray]:
    features, labels = flights.table()
    return features.astype(dict.fromkeys(CATEGORIES, object)), labels


def unseen_rows() -> Any:
    """Return a DataFrame that no pipeline was trained on."""
    return _table()[0][-TEST_ROWS:].reset_index(drop=True)


def _train(name: str) -> Any:
    make_encoder, make_model = PIPELINES[name]
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    # Dense, because XGBoost reads a sparse matrix's zeros as missing and the export does not.
    columns = ColumnTransformer(
        [("numbers", numbers, NUMBERS), ("strings", make_encoder(), CATEGORIES)], sparse_threshold=0
    )
    features, labels = _table()
    return make_pipeline(columns, make_model()).fit(features[:-TEST_ROWS], labels[:-TEST_ROWS])


def _make_node(*arguments: Any, **attributes: Any) -> onnx.NodeProto:
    """skl2onnx puts booleans among HistGradientBoosting's integers, which protobuf refuses."""
    if flags := attributes.get("nodes_missing_value_tracks_true"):
        attributes["nodes_missing_value_tracks_true"] = list(map(int, flags))
    return onnx.helper.make_node(*arguments, **attributes)


def _export(pipeline: Any) -> onnx.ModelProto:
    """With an input for each column, and the default ZipMap."""
    for model, converter in (XGBClassifier, convert_xgboost), (LGBMClassifier, convert_lightgbm):
        update_registered_converter(
            model,
            model.__name__,
            calculate_linear_classifier_output_shapes,
            converter,
            options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
        )
    types = [(name, FloatTensorType([None, 1])) for name in NUMBERS]
    types += [(name, StringTensorType([None, 1])) for name in CATEGORIES]
    with patch.object(_container, "make_node", _make_node):
        return convert_sklearn(
            pipeline, initial_types=types, target_opset={"": 17, "ai.onnx.ml": 3}
        )


def prepare(folder: Path, name: str) -> tuple[Any, Path]:
    """Return a fitted pipeline and the path of its export. Both are kept in the folder."""
    fitted, exported = folder / f"{name}.pkl", folder / f"{name}.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    if not fitted.exists():
        fitted.write_bytes(pickle.dumps(_train(name)))
    pipeline = pickle.loads(fitted.read_bytes())
    if not exported.exists():
        onnx.save(_export(pipeline), exported)
    return pipeline, exported
