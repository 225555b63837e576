"""Everything before the timing: train, install, convert and compile. Finished steps are kept."""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks import flights
from benchmarks import workloads as training
from benchmarks.peers.adapters import Model
from benchmarks.peers.process import EngineError, EngineProcess, OutOfTimeError
from benchmarks.peers.roster import STOCK, TABLE_TRAINERS, Engine, WorkFolder

# Peers unpickle our estimators and tables, and load into ONNX Runtime, so they need our versions.
_SHARED_PACKAGES = ("scikit-learn", "xgboost-cpu", "lightgbm", "catboost", "pandas", "onnxruntime")

NOT_BUILT = "not run: preparing was stopped before this build had finished"


def prepare(
    work: WorkFolder, workloads: Sequence[str], engines: Sequence[Engine], build_limit: int
) -> None:
    for workload in workloads:
        if workload in TABLE_TRAINERS:
            _train_on_table(work.model(STOCK, workload))
        else:
            training.main(work.models, workload)
        _save_for_peers(work.model(STOCK, workload))
    for engine in engines:
        if engine.requirements and not _installation(work, engine).exists():
            _install(work, engine)
        if not install_failure(work, engine):
            for workload in filter(engine.runs, workloads):
                _build_all(work, engine, workload, build_limit)


def is_prepared(work: WorkFolder, engine: Engine, workload: str) -> bool:
    """Whether timing can start. A build that was not reached is reported as a missing result."""
    installed = not engine.requirements or _installation(work, engine).exists()
    return installed and work.model(engine, workload).expected.exists()


def install_failure(work: WorkFolder, engine: Engine) -> str:
    return _installation(work, engine).read_text() if engine.requirements else ""


def build_records(work: WorkFolder, engine: Engine, workload: str) -> dict[str, dict]:
    """For each product, the processor time that it took and why it failed, if it did."""
    model = work.model(engine, workload)
    paths = {Path(name).stem: _record(model, name) for name in engine.products_of(workload)}
    return {
        name: json.loads(path.read_text()) if path.exists() else {"failure": NOT_BUILT}
        for name, path in paths.items()
    }


def _installation(work: WorkFolder, engine: Engine) -> Path:
    """A file that is empty if the installation worked, and else holds the reason."""
    return work.environment(engine) / "outcome.txt"


def _record(model: Model, product: str) -> Path:
    return model.products / f"{product}.json"


def _train_on_table(model: Model) -> None:
    if not model.table.exists():
        estimator, rows = flights.train(model.stem.name)
        model.stem.parent.mkdir(parents=True, exist_ok=True)
        model.stem.with_suffix(".pkl").write_bytes(pickle.dumps(estimator))
        model.table.write_bytes(pickle.dumps(rows))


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
    make = [engine.interpreter, "-m", "venv", "--clear", "--without-pip", work.environment(engine)]
    subprocess.run(make, check=True)
    # An engine that is a later release of one of those packages is not held back.
    shared = [p for p in _SHARED_PACKAGES if p != engine.package]
    constraints = work.environment(engine) / "constraints.txt"
    constraints.write_text("".join(f"{p}=={metadata.version(p)}\n" for p in shared))
    pip = [sys.executable, "-m", "pip", "--python", work.python(engine), "install"]
    done = subprocess.run(
        [*pip, "--constraint", constraints, *engine.requirements], capture_output=True, text=True
    )
    errors = [line for line in done.stderr.splitlines() if line.lower().startswith("error")]
    failure = f"does not install: {''.join(errors[-1:])}" if done.returncode else ""
    _installation(work, engine).write_text(failure)


def _build_all(work: WorkFolder, engine: Engine, workload: str, limit: int) -> None:
    model, record = work.model(engine, workload), {}
    for product in engine.products_of(workload):
        path = _record(model, product)
        if path.exists() and (kept := json.loads(path.read_text())).get("limit", limit) >= limit:
            record = kept
            continue
        if "limit" not in record:  # After one setting runs out of time, so would the next.
            record = _build(work.python(engine), engine, model, product, limit)
        path.write_text(json.dumps(record))
        outcome = record.get("failure") or f"{record['seconds']:.0f} s"
        print(f"{engine.title}, {workload}, {product}: {outcome}", file=sys.stderr, flush=True)


def _build(python: Path, engine: Engine, model: Model, product: str, limit: int) -> dict:
    model.products.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=model.products) as scratch,
        EngineProcess(python, threads=1, cpu_limit=limit) as process,
    ):
        try:
            process.call("build", engine, model, Path(scratch, product))
        except OutOfTimeError as error:
            return {"failure": str(error), "limit": limit}
        except EngineError as error:
            return {"failure": str(error)}
        Path(scratch, product).replace(model.products / product)
        return {"seconds": process.cpu_seconds()}
