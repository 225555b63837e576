"""A quick check that an estimator computes what we read from it.

scikit-learn promises what `predict` gives, but not what the numbers in its attributes mean. Should
a release change their meaning, this turns a wrong answer into a refusal.
"""

from typing import Any

import numpy as np

from ortboost import _native
from ortboost._convert.sklearn._fitted import changed
from ortboost._convert.sklearn._program import Program
from ortboost._fold import Floats

ROWS = 16
_ONNX_DOUBLE = 11


def require_agreement(
    probe: Any, rows: Floats, program: Program, forest: _native.Forest, features: Floats
) -> None:
    """Compare the estimator on some rows with the program, whose forest reads `features`."""
    methods = ("predict_proba", "decision_function", "predict")
    method = next(name for name in methods if hasattr(probe, name))
    expected = getattr(probe, method)(rows)
    expected = np.hstack(expected) if isinstance(expected, list) else expected

    parts = _native.ModelParts()
    parts.forests = [forest]
    parts.head = (program.margins() if method == "decision_function" else program.scores()).head()
    model = parts.build()
    scores = np.empty((len(rows), model.score_columns))
    _native.Predictor(model, _ONNX_DOUBLE, _native.Method.ORACLE).run(features, scores, None)

    slack = 1e-4 * np.abs(scores).max()  # A change of meaning is far larger than any rounding.
    if expected.size != scores.size or (np.abs(expected.ravel() - scores.ravel()) > slack).any():
        raise changed(probe, f"its {method} is not what ortboost reads from its attributes")
