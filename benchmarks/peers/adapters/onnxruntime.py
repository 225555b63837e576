from collections.abc import Iterator
from operator import itemgetter

import onnxruntime

from benchmarks.peers.adapters import Model, Variant


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Exporters declare false shapes: a warning on every call.
    return options


def through_run(name: str, session: onnxruntime.InferenceSession) -> Variant:
    feed = session.get_inputs()[0].name
    outputs = [output.name for output in session.get_outputs()]
    return Variant(name, lambda x: session.run(outputs, {feed: x}), scores=itemgetter(-1))


def variants(model: Model, threads: int) -> Iterator[Variant]:
    yield through_run("default", onnxruntime.InferenceSession(model.onnx, session_options(threads)))
