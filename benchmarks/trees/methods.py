"""Time each kernel by itself, beside the automatic choice, to check cpp/trees/predict/costs.h.

python -m benchmarks.trees.methods MODEL.onnx ROWS.npy
"""

import sys
from functools import partial

import numpy as np

import ortboost
from ortboost import _native
from ortboost._passes.trees.nodes import forests_in
from ortboost._verify.measure import time_in_turns


def main(model: str, data: str) -> None:
    _, forest = next(forests_in(ortboost.rewrite(model).graph))
    x = np.load(data).astype(np.float32)
    methods = [method for method in _native.Method if method != _native.Method.ORACLE]
    predictors = [_native.Predictor(forest, 1, method) for method in methods]
    print("Microseconds per row:", *(method.name.lower() for method in methods))
    for rows in (1, 2, 4, 8, 16, 32, 64, 128, 512, 2048):
        scores = np.empty((rows, forest.score_columns), np.float32)
        labels = np.empty(rows, np.int64) if forest.labels else None
        calls = [
            partial(lambda p, s, k, batch: p.run(batch, s, k), predictor, scores, labels)
            for predictor in predictors
        ]
        batches = [x[first : first + rows] for first in range(0, len(x) - rows, rows)]
        timings = time_in_turns(calls, batches, seconds=0)
        print(f"{rows:5} rows", *(f"{timing.seconds / rows * 1e6:8.2f}" for timing in timings))


if __name__ == "__main__":
    main(*sys.argv[1:])
