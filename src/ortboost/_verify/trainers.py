"""Running a model in the library that trained it, on the feeds of its converted graph."""

import copy
import json
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortboost import _native
from ortboost._convert.conventions import Conventions, columns_to_feed, for_each_column
from ortboost._convert.sources import TrainedSource
from ortboost._onnx.runtime import Feeds, Runner
from ortboost._verify.measure import Timing, time_in_turns

TITLES = {
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "catboost": "CatBoost",
    "scikit-learn": "scikit-learn",
}
_MOST_TIMED_BATCHES = 200  # pandas takes a millisecond to make each.
# Earlier releases of XGBoost sent some values of a category the other way.
_SETS_SETTLED = (1, 7, 3)
# From this release on, XGBoost crashes on the vector leaves of earlier ones.
_VECTORS_MOVED = (3, 2, 0)
# In JSON or UBJSON, a size other than 0 and 1.
_VECTOR_LEAVES = re.compile(rb'size_leaf_vector(":\s*"|SL\0{7}.)([2-9]|\d\d)', re.DOTALL)


class TrainerError(Exception):
    """Why the trainer cannot serve for a comparison. That is no fault of the converted model."""


class Trainer:
    """A model in its own library, which is imported here.

    Attributes:
        title: The library and its version.
        load_seconds: The time that it took to read the file, if the source is one.
    """

    def __init__(self, source: TrainedSource, model: _native.Model, threads: int = 1) -> None:
        self._conventions = conventions = Conventions.of(model)
        self._threads, self._library = threads, conventions.trainer
        self._names, self._holds_codes = model.column_names, model.matrix_holds_codes
        self._kinds, self._fed = model.category_kinds, columns_to_feed(model)
        self._categories = {position: model.categories(position) for position in self._kinds}
        self.title = TITLES[self._library]
        try:
            module = import_module("sklearn" if conventions.is_scikit_learn else self._library)
        except (ImportError, OSError):
            raise TrainerError(f"{self.title} is not installed") from None
        self.title += f" {module.__version__}"

        self._estimator, self.load_seconds = source.fitted, None
        if source.fitted is None and source.saved:
            if self._library == "xgboost":
                _require_same_xgboost(source.saved.content, model.notes["version"], module)
            with self._blamed("cannot load it"):
                start = time.perf_counter()
                self._estimator = _LOADERS[self._library](module, source.saved.content, conventions)
                self.load_seconds = time.perf_counter() - start
        self._options = self._settle_options(source.options.missing)

    def time_beside(self, ours: Runner, batches: Sequence[Feeds], pause: float = 0) -> list[Timing]:
        """Time the trainer and a session on the same rows. Each gets them in its own form."""
        has_probabilities = self._conventions.has_probabilities
        predict = (has_probabilities and self._method("predict_proba")) or self._plain_predict()
        pairs = [(self._table(feeds), feeds) for feeds in batches[:_MOST_TIMED_BATCHES]]
        calls = [lambda pair: predict(pair[0]), lambda pair: ours.session.run(None, pair[1])]
        with self._limited():
            return time_in_turns(calls, pairs, pause=pause)

    def outputs(self, feeds: Feeds) -> dict[str, Any]:
        """Return its answers under the names of the converted graph's outputs, as far as it can."""
        table, conventions = self._table(feeds), self._conventions
        with self._blamed("fails on these rows"), self._limited():
            answers = self._plain_predict()(table)
            if "label" not in conventions.output_names:
                scores = conventions.has_anomaly_scores and self._method("score_samples")
                return {"prediction": answers} | ({"scores": scores(table)} if scores else {})
            if predict_proba := self._method("predict_proba"):
                found = predict_proba(table)
                side_by_side = np.hstack(found) if isinstance(found, list) else found
                return {"label": answers, "probabilities": side_by_side}
            if self._library != "lightgbm":
                return {"label": answers}
            # LightGBM's Booster gives probabilities, and of two classes only the second.
            found = np.column_stack([1 - answers, answers]) if answers.ndim == 1 else answers
            return {"label": found.argmax(axis=1), "probabilities": found}

    def _table(self, feeds: Feeds) -> Any:
        """Return the rows as users would pass them: a matrix, or else a DataFrame."""
        arrays = list(feeds.values())
        is_matrix = arrays[0].shape[1] == len(self._fed)
        looks_up = bool(self._kinds) and not (is_matrix and self._holds_codes)
        if not looks_up and not (self._names and self._conventions.is_scikit_learn):
            return arrays[0] if is_matrix else np.hstack(arrays)
        with self._blamed("needs a DataFrame"):
            import pandas as pd

            vectors = arrays[0].T if is_matrix else [array[:, 0] for array in arrays]
            vectors = for_each_column(self._fed, list(vectors))
            columns = [self._column(pd, i, vector) for i, vector in enumerate(vectors)]
            return pd.DataFrame(dict(zip(self._names or range(len(columns)), columns, strict=True)))

    @contextmanager
    def _limited(self) -> Iterator[None]:
        """Keep scikit-learn to the threads, and every library from warning of made-up rows."""
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            if self._conventions.is_scikit_learn:
                joblib, threadpoolctl = import_module("joblib"), import_module("threadpoolctl")
                backend = "sequential" if self._threads == 1 else "threading"
                stack.enter_context(joblib.parallel_config(backend, n_jobs=self._threads))
                stack.enter_context(threadpoolctl.threadpool_limits(self._threads))
            yield

    def _column(self, pd: Any, position: int, values: NDArray[Any]) -> Any:
        if (kind := self._kinds.get(position)) is None:
            return values
        if kind == "hashed":
            return values if values.dtype == object else values.astype(np.int64)
        known = pd.Index(self._categories[position])
        if kind == "number" and (known == known.astype(np.int64)).all():
            known = known.astype(np.int64)
        if not self._conventions.is_scikit_learn:
            return pd.Categorical.from_codes(known.get_indexer(values), known)
        if kind == "number" or "" in known:
            return values
        return pd.Series(np.where(values == "", np.nan, values), dtype=object)

    def _settle_options(self, missing: float | None) -> dict[str, Any]:
        """Return the arguments for each call. XGBoost takes its settings from a copy instead."""
        if self._library == "lightgbm":
            return {"num_threads": self._threads}
        if self._library == "catboost":
            return {"thread_count": self._threads}
        if self._library != "xgboost" or not hasattr(self._estimator, "save_model"):
            return {}
        self._estimator = estimator = copy.deepcopy(self._estimator)
        given = {} if missing is None else {"missing": missing}
        if hasattr(estimator, "inplace_predict"):
            estimator.set_param({"nthread": self._threads})
            return given | {"validate_features": False}
        estimator.set_params(n_jobs=self._threads, **given)
        return {"validate_features": False}

    def _method(self, name: str) -> Callable[[Any], Any] | None:
        method = getattr(self._estimator, name, None)
        return method and partial(method, **self._options)

    def _plain_predict(self) -> Callable[[Any], Any]:
        return self._method("inplace_predict") or partial(self._estimator.predict, **self._options)

    @contextmanager
    def _blamed(self, fault: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each library has its own kinds.
            cause = str(error).strip().partition("\n")[0]
            raise TrainerError(f"{self.title} {fault} ({cause})") from error


def in_form_of(outputs: Feeds, answers: Feeds) -> dict[str, NDArray[Any]]:
    """Give a trainer's answers the types of a graph's outputs, and the shapes if they fit."""
    arrays = {name: np.asarray(x).astype(outputs[name].dtype) for name, x in answers.items()}
    return {
        name: x.reshape(outputs[name].shape) if x.size == outputs[name].size else x
        for name, x in arrays.items()
    }


def _require_same_xgboost(content: bytes, saved_by: str, xgboost: Any) -> None:
    """XGBoost loads the files of other releases without a word, and may then answer otherwise."""
    installed = xgboost.__version__
    file, library = (tuple(map(int, re.findall(r"\d+", v)[:3])) for v in (saved_by, installed))
    has_old_sets = file < _SETS_SETTLED <= library
    has_old_vectors = file < _VECTORS_MOVED <= library and _VECTOR_LEAVES.search(content)
    if file[:2] > library[:2] or has_old_sets or has_old_vectors:
        raise TrainerError(f"XGBoost {installed} may misread a file of XGBoost {saved_by}")


def _load_xgboost(xgboost: Any, content: bytes, _: Conventions) -> Any:
    booster = xgboost.Booster(model_file=bytearray(content))
    if not (wrapper := booster.attr("scikit_learn")):
        return booster
    described = json.loads(wrapper)
    kind = described.get("_estimator_type") or described.get("type", "")
    wrappers = [name for name in ("Classifier", "Ranker") if name.lower() in kind.lower()]
    estimator = getattr(xgboost, "XGB" + (wrappers[0] if wrappers else "Regressor"))()
    with warnings.catch_warnings(action="ignore"):
        estimator.load_model(bytearray(content))
    # A wrapper's file from before 2.0 records this, and later releases forget it as they load.
    if described.get("missing") is not None:
        estimator.missing = described["missing"]
    return estimator


def _load_lightgbm(lightgbm: Any, content: bytes, _: Conventions) -> Any:
    return lightgbm.Booster(model_str=content.decode("utf-8-sig"))


def _load_catboost(catboost: Any, content: bytes, conventions: Conventions) -> Any:
    is_classifier = conventions.prediction == "labels"
    estimator = catboost.CatBoostClassifier() if is_classifier else catboost.CatBoostRegressor()
    # Only a model that is loaded from a file learns of its loss, which decides the link.
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(content)
        return estimator.load_model(str(path), "cbm" if content.startswith(b"CBM1") else "json")


_LOADERS = {"xgboost": _load_xgboost, "lightgbm": _load_lightgbm, "catboost": _load_catboost}
