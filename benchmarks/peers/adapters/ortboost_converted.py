from collections.abc import Iterator

import ortboost
from benchmarks.peers.adapters import Model, Variant
from benchmarks.peers.adapters.onnxruntime import session_options, through_run


def variants(model: Model, threads: int) -> Iterator[Variant]:
    """The rows are float32, as they are for the export."""
    converted = ortboost.convert(model.estimator(), inputs="matrix", dtype="float32")
    variant = through_run("default", ortboost.InferenceSession(converted, session_options(threads)))
    if model.stem.name == "iforest":  # The expected scores are those of `decision_function`.
        offset = model.estimator().offset_
        variant = Variant("default", variant.predict, scores=lambda outputs: outputs[-1] - offset)
    yield variant
