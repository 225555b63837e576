from collections.abc import Iterator

import numpy as np

import ortboost
from benchmarks.peers.adapters import LAYOUTS, Model, Variant


def variants(model: Model, threads: int) -> Iterator[Variant]:
    if model.table.exists():
        yield Variant("default", ortboost.Forest(model.native, threads=threads).predict_proba)
        return
    forest = ortboost.Forest(model.onnx, threads=threads)
    gives_labels = np.issubdtype(forest.predict(model.rows()[:1]).dtype, np.integer)
    predict = forest.predict_proba if gives_labels else forest.predict
    for layout, order in LAYOUTS.items():
        yield Variant(layout, predict, order=order)
