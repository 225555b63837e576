"""One module for each engine, imported only inside that engine's own process and environment.

A module has `variants(model, threads)`, which yields each setting worth trying. One whose engine
converts or compiles the model also has `build(model, product)`, which writes the file that
`product` names; the roster lists those names.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

_NATIVE_SUFFIXES = {"xgboost": ".json", "lightgbm": ".txt", "catboost": ".cbm", "sklearn": ".pkl"}


@dataclass(frozen=True)
class Model:
    """A trained workload, as one engine sees it."""

    stem: Path
    library: str
    products: Path  # The folder of what this engine has built from it.

    @property
    def onnx(self) -> Path:
        return self.stem.with_suffix(".onnx")

    @property
    def native(self) -> Path:
        """The file in its trainer's own format."""
        return self.stem.with_suffix(_NATIVE_SUFFIXES[self.library])

    @property
    def expected(self) -> Path:
        """The trainer's scores for `rows()`."""
        return self.stem.with_suffix(".expected.npy")

    @property
    def table(self) -> Path:
        """The rows as a pickled DataFrame, which only some workloads have."""
        return self.stem.with_suffix(".table.pkl")

    def rows(self) -> Any:
        if self.table.exists():
            return pickle.loads(self.table.read_bytes())
        return np.load(self.stem.with_suffix(".npy"))

    def estimator(self) -> Any:
        return pickle.loads(self.stem.with_suffix(".pkl").read_bytes())


@dataclass(frozen=True)
class Variant:
    """One way to call an engine. Only `predict` is timed."""

    name: str
    predict: Callable[[np.ndarray], Any]
    dtype: type = np.float32
    order: Literal["C", "F"] = "C"
    scores: Callable[[Any], np.ndarray] = np.asarray  # From its result to the trainer's scores.
    takes_tables: bool = True  # If not, a DataFrame becomes a matrix of codes, off the clock.


LAYOUTS: dict[str, Literal["C", "F"]] = {"row-major": "C", "column-major": "F"}


def score_scale(model: Model) -> Callable[[Any], np.ndarray]:
    """Importers of an isolation forest give the paper's score, which scikit-learn shifts."""
    return (lambda score: 0.5 - score) if model.stem.name == "iforest" else np.asarray
