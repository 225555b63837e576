from collections.abc import Iterator

import ortboost
from benchmarks.peers.adapters import Model, Variant
from benchmarks.peers.adapters.onnxruntime import session_options, through_run


def variants(model: Model, threads: int) -> Iterator[Variant]:
    yield through_run("default", ortboost.InferenceSession(model.onnx, session_options(threads)))
