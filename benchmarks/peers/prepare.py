"""Everything before the timing: train, install, convert and compile. Finished steps are kept."""

import json
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks import workloads as training
from benchmarks.peers.adapters import Model
from benchmarks.peers.process import BUILD_LIMIT_SECONDS, OUT_OF_TIME, EngineError, EngineProcess
from benchmarks.peers.roster import STOCK, Engine, WorkFolder

# Peers unpickle our estimators and load into ONNX Runtime, so these versions must be ours.
_SHARED_PACKAGES = ("scikit-learn", "xgboost-cpu", "lightgbm", "catboost", "onnxruntime")


def prepare(work: WorkFolder, workloads: Sequence[str], engines: Sequence[Engine]) -> None:
    training.main(work.models, *workloads)
    for workload in workloads:
        _save_for_peers(work.model(STOCK, workload))
    for engine in engines:
        if engine.requirements and not _installation(work, engine).exists():
            _install(work, engine)
        if not install_failure(work, engine):
            for workload in filter(engine.runs, workloads):
                _build_all(work, engine, workload)


def is_prepared(work: WorkFolder, engine: Engine, workload: str) -> bool:
    model = work.model(engine, workload)
    if not model.expected.exists():
        return False
    if engine.requirements and not _installation(work, engine).exists():
        return False
    built = all(_record(model, product).exists() for product in engine.products_of(workload))
    return built or bool(install_failure(work, engine))


def install_failure(work: WorkFolder, engine: Engine) -> str:
    return _installation(work, engine).read_text() if engine.requirements else ""


def build_records(work: WorkFolder, engine: Engine, workload: str) -> dict[str, dict]:
    """For each product, the processor time that it took and why it failed, if it did."""
    model = work.model(engine, workload)
    return {
        Path(product).stem: json.loads(_record(model, product).read_text())
        for product in engine.products_of(workload)
    }


def _installation(work: WorkFolder, engine: Engine) -> Path:
    """A file that is empty if the installation worked, and else holds the reason."""
    return work.environment(engine) / "outcome.txt"


def _record(model: Model, product: str) -> Path:
    return model.products / f"{product}.json"


def _save_for_peers(model: Model) -> None:
    from benchmarks.peers.adapters.sklearn import scorer

    if model.expected.exists():
        return
    estimator = model.estimator()
    if model.library != "sklearn":
        getattr(estimator, "booster_", estimator).save_model(str(model.native))
    np.save(model.expected, scorer(estimator)(model.rows()))


def _install(work: WorkFolder, engine: Engine) -> None:
    print(f"installing {engine.title}", file=sys.stderr, flush=True)
    venv.create(work.environment(engine), clear=True, symlinks=True)
    constraints = work.environment(engine) / "constraints.txt"
    constraints.write_text("".join(f"{p}=={metadata.version(p)}\n" for p in _SHARED_PACKAGES))
    pip = [sys.executable, "-m", "pip", "--python", work.python(engine), "install", "--no-compile"]
    done = subprocess.run(
        [*pip, "--constraint", constraints, *engine.requirements], capture_output=True, text=True
    )
    errors = [line for line in done.stderr.splitlines() if line.lower().startswith("error")]
    failure = f"does not install: {''.join(errors[-1:])}" if done.returncode else ""
    _installation(work, engine).write_text(failure)


def _build_all(work: WorkFolder, engine: Engine, workload: str) -> None:
    model, record = work.model(engine, workload), {}
    for product in engine.products_of(workload):
        path = _record(model, product)
        if path.exists():
            record = json.loads(path.read_text())
            continue
        # After one setting runs out of time, so would the next.
        if record.get("failure") != OUT_OF_TIME.format(BUILD_LIMIT_SECONDS):
            record = _build(work.python(engine), engine, model, product)
        path.write_text(json.dumps(record))
        outcome = record.get("failure") or f"{record['seconds']:.0f} s"
        print(f"{engine.title}, {workload}, {product}: {outcome}", file=sys.stderr, flush=True)


def _build(python: Path, engine: Engine, model: Model, product: str) -> dict:
    model.products.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=model.products) as scratch,
        EngineProcess(python, threads=1, cpu_limit=BUILD_LIMIT_SECONDS) as process,
    ):
        try:
            process.call("build", engine, model, Path(scratch, product))
        except EngineError as error:
            return {"failure": str(error)}
        Path(scratch, product).replace(model.products / product)
        return {"seconds": process.cpu_seconds()}
