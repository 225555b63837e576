"""Forests on a GPU: against the CPU's bits, and against the speed of other engines."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ortboost
from benchmarks.gpu.device import is_emulated
from benchmarks.gpu.items import Figures, Items, Unavailable, host_seconds, import_peer, peer_device
from benchmarks.gpu.stand_in_cupy import import_cupy
from ortboost import _native

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Each workload, and the file in which its trainer saved it for the peers.
WORKLOADS = {"xgb": "xgb.ubj", "lgb": "lgb.txt", "rf": None}


def batch_sizes() -> list[int]:
    """The largest comes first. On an H100, the two kernels meet between 30,000 and 40,000 rows."""
    return [1100, 1, 100] if is_emulated() else [1_000_000, 1, 100, 3000, 30_000, 40_000]


class Workload:
    def __init__(self, folder: Path, name: str) -> None:
        self._model = folder / f"{name}.onnx"
        self._sample = folder / f"{name}.npy"
        self._saved = folder / (WORKLOADS[name] or "")

    @cached_property
    def _forest(self) -> ortboost.Forest:
        return ortboost.Forest(self._model)

    def _batch(self, rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows, and the CPU's answers."""
        sample = np.load(self._sample)[:rows]
        answers = self._forest.predict(sample)
        return np.resize(sample, (rows, sample.shape[1])), np.resize(answers, (rows, 1))

    def on_the_device(self, rows: int) -> Figures:
        x, expected = self._batch(rows)
        predict = partial(self._forest.predict, import_cupy().asarray(x))
        np.testing.assert_array_equal(predict().get(), expected)
        seconds = host_seconds(predict)
        return {"us": seconds * 1e6, "M_rows_per_s": rows / seconds / 1e6}

    def from_the_host(self, rows: int) -> Figures:
        session = partial(ortboost.InferenceSession, self._model, providers=[CPU])
        ours = self._session_seconds(session(device="cuda"), rows)
        on_cpu = self._session_seconds(session(), rows)
        return {"M_rows_per_s": rows / ours / 1e6, "gain_on_all_cores": on_cpu / ours}

    def on_the_provider(self, rows: int) -> Figures:
        ours = ortboost.InferenceSession(self._model, providers=[CUDA, CPU])
        assert ours.get_providers()[0] == CUDA, "the provider did not load"
        restored = ortboost.restore(self._model).SerializeToString()
        stock = onnxruntime.InferenceSession(restored, providers=[CUDA, CPU])
        seconds = self._session_seconds(ours, rows)
        return {"us": seconds * 1e6, "gain_on_stock": self._session_seconds(stock, rows) / seconds}

    def _session_seconds(self, session: onnxruntime.InferenceSession, rows: int) -> float:
        x, expected = self._batch(rows)
        run = partial(session.run, None, {session.get_inputs()[0].name: x})
        if isinstance(session, ortboost.InferenceSession):
            np.testing.assert_array_equal(run()[0], expected)
        else:  # ONNX Runtime's own sums depend on its threads.
            np.testing.assert_allclose(run()[0], expected, rtol=1e-4, atol=1e-4)
        return host_seconds(run)

    def against(self, load: Callable[[Path], Callable[[Any], Any]], rows: int) -> Figures:
        predict = load(self._saved)
        x, expected = self._batch(rows)
        on_device = import_cupy().asarray(x)
        theirs = partial(predict, x if is_emulated() else on_device)
        found = theirs() if is_emulated() else theirs().get()
        np.testing.assert_allclose(found.ravel(), expected.ravel(), rtol=1e-4, atol=1e-4)
        seconds = host_seconds(theirs)
        ours = host_seconds(partial(self._forest.predict, on_device))
        return {"their_M_rows_per_s": rows / seconds / 1e6, "gain": seconds / ours}


def _load_xgboost(path: Path) -> Callable[[Any], Any]:
    xgboost = import_peer("xgboost")
    if not (is_emulated() or xgboost.build_info()["USE_CUDA"]):
        raise Unavailable("this XGBoost was built without CUDA")
    booster = xgboost.Booster(model_file=path)
    booster.set_param({"device": peer_device()})
    return booster.inplace_predict


def _load_nvforest(path: Path) -> Callable[[Any], Any]:
    device = "cpu" if is_emulated() else "gpu"
    return import_peer("nvforest").load_model(path, device=device, precision="single").predict


def on_the_device(folder: Path) -> Items:
    largest = batch_sizes()[0]
    yield "GPU", lambda: {"name": _native.gpu_name()}
    for name, saved in WORKLOADS.items():
        workload = Workload(folder, name)
        for rows in batch_sizes():
            yield f"{name}, {rows:,} rows", partial(workload.on_the_device, rows)
        yield f"{name}, from host memory", partial(workload.from_the_host, largest)
        if name == "xgb":
            yield f"{name}, against XGBoost", partial(workload.against, _load_xgboost, largest)
        if saved:
            yield f"{name}, against nvForest", partial(workload.against, _load_nvforest, largest)


def on_the_provider(folder: Path) -> Items:
    for name in WORKLOADS:
        workload = Workload(folder, name)
        for rows in 1, 100:
            yield f"{name}, {rows:,} rows", partial(workload.on_the_provider, rows)
