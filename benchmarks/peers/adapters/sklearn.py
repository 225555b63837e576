from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import joblib
import numpy as np
import sklearn

from benchmarks.peers.adapters import Model, Variant


def scorer(estimator: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The method that gives the scores which the ONNX export gives."""
    methods = ("predict_proba", "decision_function", "predict")
    return next(getattr(estimator, name) for name in methods if hasattr(estimator, name))


def variants(model: Model, threads: int) -> Iterator[Variant]:
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    estimator = model.estimator()
    for jobs in sorted({1, threads}):
        score = scorer(copy(estimator).set_params(n_jobs=jobs))

        # An isolation forest takes its number of threads from joblib alone.
        def predict(x: np.ndarray, score: Any = score, jobs: int = jobs) -> np.ndarray:
            with joblib.parallel_config("threading", n_jobs=jobs):
                return score(x)

        yield Variant(f"n_jobs={jobs}", predict)
