"""Who takes part, on which workloads, and where their files are kept."""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.adapters import Model

BATCH_SIZES = (10_000, 100, 10, 1)
THREAD_COUNTS = (1, 2)

TRAINERS = {
    "xgb": "xgboost",
    "xgb_multi": "xgboost",
    "lgb": "lightgbm",
    "lgb_cat": "lightgbm",
    "cat": "catboost",
    "rf": "sklearn",
    "rfc": "sklearn",
    "iforest": "sklearn",
    "flights": "lightgbm",
    "diamonds": "xgboost",
    "lgb_large": "lightgbm",
    "xgb_large": "xgboost",
}
# The rows of these are a DataFrame, and they have no ONNX export. See from_trainers.py.
TABLE_TRAINERS = {"flights_xgb": "xgboost", "flights_lgb": "lightgbm", "flights_cat": "catboost"}


def trainer_of(workload: str) -> str:
    return (TRAINERS | TABLE_TRAINERS)[workload]


@dataclass(frozen=True)
class Engine:
    name: str
    title: str
    package: str
    reads: tuple[str, ...] = ("xgboost", "lightgbm", "catboost", "sklearn")
    requirements: tuple[str, ...] = ()  # If any, it has an environment of its own.
    products: tuple[str, ...] = ()  # What it builds ahead of time, for each workload.
    except_from: tuple[str, ...] = ()  # Trainers whose models it runs but cannot compile.
    interprets: bool = False  # Whether it also runs with none of its products.
    interpreter: str = sys.executable  # What its own environment is made from.

    @property
    def adapter(self) -> str:
        return f"benchmarks.peers.adapters.{self.name}"

    @property
    def ours(self) -> bool:
        return self.package == "ortboost"

    def runs(self, workload: str) -> bool:
        return trainer_of(workload) in self.reads

    def products_of(self, workload: str) -> tuple[str, ...]:
        return () if trainer_of(workload) in self.except_from else self.products


ORTBOOST = Engine("ortboost", "ortboost", "ortboost")
STOCK = Engine("onnxruntime", "ONNX Runtime", "onnxruntime")
ENGINES = (
    ORTBOOST,
    Engine("ortboost_forest", "ortboost.Forest", "ortboost"),
    STOCK,
    Engine("xgboost", "XGBoost", "xgboost-cpu", ("xgboost",)),
    Engine("lightgbm", "LightGBM", "lightgbm", ("lightgbm",)),
    Engine("catboost", "CatBoost", "catboost", ("catboost",)),
    Engine("sklearn", "scikit-learn", "scikit-learn", ("sklearn",)),
    Engine(
        "lleaves",
        "lleaves",
        "lleaves",
        reads=("lightgbm",),
        requirements=("lleaves==1.3.0", "llvmlite<0.45"),  # 0.45 drops the pass manager it uses.
        products=("blocked.o",),
    ),
    Engine(
        "tl2cgen",
        "TL2cgen",
        "tl2cgen",
        reads=("xgboost", "lightgbm", "sklearn"),
        requirements=("tl2cgen==1.0.0", "treelite", "scikit-learn"),
        products=("quantized.so", "plain.so"),
    ),
    Engine(
        "lignum",
        "lignum",
        "pylignum",
        reads=("xgboost", "lightgbm", "catboost"),
        requirements=("pylignum", "pandas", "pyarrow"),
        products=("compiled.so",),
        except_from=("catboost",),
        interprets=True,
    ),
    Engine(
        "onedal",
        "oneDAL",
        "scikit-learn-intelex",
        requirements=("scikit-learn-intelex", "treelite", "xgboost-cpu", "lightgbm", "catboost"),
        products=("converted.pkl",),
    ),
    Engine(
        "ydf",
        "YDF",
        "ydf",
        requirements=("ydf", "scikit-learn", "onnx"),
        products=("converted",),
    ),
    Engine(
        "onnx_extended",
        "onnx-extended",
        "onnx-extended",
        requirements=("onnx-extended", "onnxruntime"),
        products=("default.onnx", "by-rows.onnx", "node3.onnx"),
    ),
)


@dataclass(frozen=True)
class WorkFolder:
    """Everything that the benchmark keeps between runs."""

    root: Path

    @property
    def models(self) -> Path:
        return self.root / "models"

    def model(self, engine: Engine, workload: str) -> Model:
        products = self.root / "products" / engine.name / workload
        return Model(self.models / workload, trainer_of(workload), products)

    def environment(self, engine: Engine) -> Path:
        return self.root / "environments" / engine.name

    def python(self, engine: Engine) -> Path:
        own = self.environment(engine) / "bin" / "python"
        return own if engine.requirements else Path(sys.executable)

    def result(self, workload: str, threads: int) -> Path:
        return self.root / "results" / f"{workload}-{threads}.json"
