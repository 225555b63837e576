"""Feeding converted graphs, and the scikit-learn models that their tests share."""

from functools import cache

import numpy as np
import pandas as pd
from trainers.make_corpus import NUMBERS, draw, sklearn_cases, training

CATEGORIES = ["city", "shop"]


def feeds_of(model, rows):
    """The rows of a DataFrame as a converted graph takes them."""
    dtypes = {1: np.float32, 8: object, 11: np.float64}
    inputs = {value.name: dtypes[value.type.tensor_type.elem_type] for value in model.graph.input}
    if list(inputs) == ["X"]:
        return {"X": rows.to_numpy(inputs["X"])}
    return {name: _column(rows[name], dtype)[:, None] for name, dtype in inputs.items()}


def _column(column, dtype):
    values = column.astype(object)
    if dtype is object:
        return np.array(["" if pd.isna(value) else str(value) for value in values], object)
    return values.where(column.notna(), np.nan).to_numpy(dtype)


def outputs_of(session, feeds):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_same_outputs(found, expected):
    assert list(found) == list(expected)
    for name, value in expected.items():
        if value.dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, 1e-6, 2e-7, strict=True)
        else:
            assert found[name].tolist() == value.tolist()


@cache
def estimators():
    """Each scikit-learn case of the corpus, and some pipelines: (fitted, rows) by name."""
    return {name: (fitted, rows) for name, fitted, rows in sklearn_cases()} | pipelines()


@cache
def pipelines():
    from lightgbm import LGBMClassifier
    from sklearn import ensemble, preprocessing
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    def members():
        return [
            ("forest", ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)),
            ("linear", LogisticRegression()),
        ]

    boosting = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
    last_steps = {
        "pipeline_xgboost": (XGBClassifier(n_estimators=20, n_jobs=1), "binary"),
        "pipeline_isotonic": (
            CalibratedClassifierCV(LGBMClassifier(verbose=-1, **boosting), method="isotonic", cv=2),
            "class_names",
        ),
        "pipeline_hard_vote": (ensemble.VotingClassifier(members()), "classes"),
        "pipeline_stack": (
            ensemble.StackingClassifier(members(), XGBClassifier(**boosting), cv=2),
            "binary_names",
        ),
    }
    fitted = {}
    for name, (last, target) in last_steps.items():
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), NUMBERS),
            (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
            (preprocessing.OneHotEncoder(), ["shop"]),
        )
        x, y = training([*NUMBERS, *CATEGORIES], target)
        # Training rows lie exactly on thresholds.
        rows = pd.concat([x, draw(100, seed=5)[x.columns].replace("Oslo", "Atlantis")])
        fitted[name] = make_pipeline(columns, last).fit(x, y), rows.reset_index(drop=True)
    return fitted
