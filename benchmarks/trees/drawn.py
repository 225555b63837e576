"""Models with randomly drawn trainers, data and sizes, to look for a loss that nobody foresaw."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trees import data
from benchmarks.workloads import TEST_ROWS, Dataset, export, fit, regression

# Each kind of data, with the numbers of features to choose from.
_DATA: dict[str, tuple[Callable[[int, int], Dataset], tuple[int, ...]]] = {
    "normal numbers": (regression, (4, 20, 100, 1_000)),
    "numbers with gaps": (data.gaps, (5, 30, 200)),
    "long tails": (data.long_tails, (4, 20, 100)),
    "codes": (data.codes, (2, 10, 60)),
    "one-hot": (data.one_hot, (20, 200, 1_000)),
    "words": (data.bags_of_words, (100, 1_000, 3_000)),
}

# Each trainer, with the values to choose from for some of its settings.
_TREES = (1, 3, 10, 30, 100)
_TRAINERS: dict[str, dict[str, tuple[Any, ...]]] = {
    "XGB": {"n_estimators": (*_TREES, 300), "max_depth": (1, 3, 6, 10, 20)},
    "LGBM": {
        "n_estimators": (*_TREES, 300),
        "num_leaves": (4, 31, 255, 1_000),
        "min_child_samples": (1, 20),
    },
    "CatBoost": {"iterations": _TREES, "depth": (2, 6, 10)},
    "GradientBoosting": {"n_estimators": _TREES, "max_depth": (2, 5), "max_features": ("sqrt",)},
    "RandomForest": {
        "n_estimators": _TREES[1:],
        "max_depth": (4, 12, None),
        "max_features": ("sqrt", 0.3),
    },
    "ExtraTrees": {"n_estimators": _TREES[1:4], "max_depth": (8, None), "max_features": ("sqrt",)},
    "DecisionTree": {"max_depth": (3, 10, None), "splitter": ("best", "random")},
}


@dataclass(frozen=True)
class DrawnModel:
    seed: int
    trainer: str
    settings: dict[str, Any]
    classes: int
    """0 for a regressor."""
    data: str
    rows: int
    features: int

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        task = f"{self.classes} classes" if self.classes else "regression"
        data = f"{self.rows:,} x {self.features:,} {self.data}"
        return f"`{self.trainer}({settings})`, {task}, {data}"

    def prepare(self, folder: Path) -> tuple[Path, np.ndarray]:
        """Train the model unless its file is there. Return that file, and the rows to time."""
        x, y = _DATA[self.data][0](self.rows, self.features)
        if self.trainer not in ("XGB", "LGBM", "CatBoost"):
            x = np.nan_to_num(x)  # scikit-learn's exports do not keep where gaps go.
        path = folder / f"drawn-{self.seed}.onnx"
        if not path.exists():
            if self.classes:
                y = np.argsort(np.argsort(y)) * self.classes // len(y)
            export(*fit(self._estimator(), x, y), path)
        return path, x[-TEST_ROWS:]

    def _estimator(self) -> Any:
        import catboost
        import lightgbm
        import xgboost
        from sklearn import ensemble, tree

        module, quiet = {
            "XGB": (xgboost, {}),
            "LGBM": (lightgbm, {"verbose": -1}),
            "CatBoost": (catboost, {"verbose": 0, "allow_writing_files": False, "rsm": 0.3}),
            "DecisionTree": (tree, {}),
        }.get(self.trainer, (ensemble, {}))
        make = getattr(module, self.trainer + ("Classifier" if self.classes else "Regressor"))
        return make(**self.settings, **quiet, random_state=0)


def draw(seed: int) -> DrawnModel:
    choose = random.Random(seed).choice
    trainer, kind = choose(list(_TRAINERS)), choose(list(_DATA))
    settings = {name: choose(values) for name, values in _TRAINERS[trainer].items()}
    rows, features = choose((500, 2_000, 6_000)), choose(_DATA[kind][1])
    return DrawnModel(seed, trainer, settings, choose((0, 0, 2, 5)), kind, rows, features)
