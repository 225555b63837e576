"""The engines that give SHAP values, seen from inside their own processes. See explaining.py."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import metadata
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.peers.adapters import Model
from benchmarks.peers.worker import serve

# From rows to their values, with or without the expected value as a last column.
Explain = Callable[[np.ndarray], Any]

TURN_SECONDS = 0.2


def open_ortboost(model: Model, threads: int) -> Explain:
    import ortboost

    source = model.estimator() if model.library == "sklearn" else model.native
    return ortboost.Forest(source, threads=threads).shap_values


def open_ortboost_on_avx2(model: Model, threads: int) -> Explain:
    os.environ["ORTBOOST_SIMD"] = "avx2"
    return open_ortboost(model, threads)


def open_xgboost(model: Model, threads: int) -> Explain:
    import xgboost

    booster = xgboost.Booster({"nthread": threads}, model_file=model.native)
    predict = partial(booster.predict, pred_contribs=True, validate_features=False)
    return lambda rows: predict(xgboost.DMatrix(rows, nthread=threads))


def open_lightgbm(model: Model, threads: int) -> Explain:
    import lightgbm

    booster = lightgbm.Booster(model_file=model.native)
    return partial(booster.predict, pred_contrib=True, num_threads=threads)


def open_catboost(model: Model, threads: int) -> Explain:
    import catboost

    booster = catboost.CatBoost().load_model(str(model.native))
    explain = partial(booster.get_feature_importance, type="ShapValues", thread_count=threads)
    return lambda rows: explain(catboost.Pool(rows, thread_count=threads))


def open_shap(model: Model, threads: int) -> Explain:
    import shap

    return partial(shap.TreeExplainer(model.estimator()).shap_values, check_additivity=False)


def open_onedal(model: Model, threads: int) -> Explain:
    import daal4py

    daal4py.daalinit(threads)
    source = model.estimator()
    if model.library == "sklearn":
        import treelite

        source = treelite.sklearn.import_model(source)
    return partial(daal4py.mb.convert_model(source).predict, pred_contribs=True)


def open_woodelf(model: Model, threads: int) -> Explain:
    import pandas as pd
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model.estimator())
    return lambda rows: explainer.shap_values(pd.DataFrame(rows).add_prefix("f"), verbose=False)


class Worker:
    def __init__(self, threads: int) -> None:
        self._threads = threads

    def load(self, opener: str, package: str, model: Model, expected: Path) -> str:
        """Return the engine's version."""
        self._explain, self._rows = globals()[opener](model, self._threads), model.rows()
        self._expected = np.load(expected)
        return metadata.version(package)

    def time_first_call(self) -> float:
        started = perf_counter()
        self._explain(self._rows[:1])
        return perf_counter() - started

    def take_turn(self, size: int) -> tuple[float, float]:
        """Return the mean seconds of a call, and the first one's error over the largest margin."""
        batches = cycle(self._rows.reshape(-1, size, self._rows.shape[1]))
        started = perf_counter()
        first, calls = self._explain(next(batches)), 1
        while (elapsed := perf_counter() - started) < TURN_SECONDS:
            self._explain(next(batches))
            calls += 1
        found = np.reshape(first, (size, -1))[: len(self._expected)]
        error = np.abs(found - self._expected[: len(found), : found.shape[1]]).max()
        return elapsed / calls, float(error / np.abs(self._expected.sum(axis=1)).max())


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]), make_worker=Worker)
