"""Five ways to run a model, behind one interface."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray

import ortboost
from ortboost.bench._c_api import open_session
from ortboost.reference import CReferenceEvaluator

Feeds = Mapping[str, NDArray[Any]]
_CPU = ["CPUExecutionProvider"]


class Engine:
    """A named session whose `run` takes output names and a dictionary of inputs."""

    def __init__(self, name: str, sess: Any) -> None:
        self.name = name
        self.sess_ = sess

    def run(self, unused: Sequence[str] | None, feeds: Feeds) -> list[NDArray[Any]]:
        """Return the model's outputs."""
        outputs: list[NDArray[Any]] = self.sess_.run(unused, feeds)
        return outputs


class EngineCython(Engine):
    """An engine whose session takes a list of inputs, so `feeds` must be in the model's order."""

    def run(self, unused: Sequence[str] | None, feeds: Feeds) -> list[NDArray[Any]]:
        """Return the model's outputs."""
        outputs: list[NDArray[Any]] = self.sess_.run(list(feeds.values()))
        return outputs


_ENGINES: dict[str, tuple[type[Engine], Callable[[onnx.ModelProto], Any]]] = {
    "onnxruntime": (
        Engine,
        lambda model: onnxruntime.InferenceSession(model.SerializeToString(), providers=_CPU),
    ),
    "CReferenceEvaluator": (Engine, CReferenceEvaluator),
    "onnxruntime-customops": (
        Engine,
        lambda model: ortboost.InferenceSession(model, providers=_CPU),
    ),
    "cython": (EngineCython, lambda model: open_session(model.SerializeToString())),
    "cython-customops": (
        EngineCython,
        lambda model: open_session(
            ortboost.rewrite(model).SerializeToString(), [str(ortboost.library_path())]
        ),
    ),
}
ENGINE_NAMES = tuple(_ENGINES)


def canonical_name(name: str) -> str:
    """Accept `-customop` for `-customops`, and refuse a name that is neither."""
    canonical = f"{name}s" if str(name).endswith("-customop") else name
    if canonical not in _ENGINES:
        raise NotImplementedError(f"unknown engine {name!r}: choose from {', '.join(_ENGINES)}")
    return canonical


def create_engine(name: str, onx: onnx.ModelProto, feeds: Feeds | None) -> Engine:
    """Open a model on one engine.

    Args:
        name: `onnxruntime`, `CReferenceEvaluator`, `onnxruntime-customops`, `cython` or
            `cython-customops`. The last `s` may be left out.
        onx: The model. It is not changed.
        feeds: Unused.

    Raises:
        NotImplementedError: There is no such engine.
    """
    engine_type, open_model = _ENGINES[canonical_name(name)]
    return engine_type(name, open_model(onx))
