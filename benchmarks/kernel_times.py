"""Time the installed ortboost's kernels, to compare two builds: kernel_times.py MODEL.onnx...

Each model's rows are in MODEL.npy. A line gives the best time on one thread, and a digest of the
answers, which must be the same in every build.
"""

import hashlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ortboost

BATCHES = (10, 100, 10_000)
SECONDS = 0.15


def best_seconds(predict: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> float:
    times, end = [], time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end or len(times) < 3:
        predict(rows)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    for model in map(Path, sys.argv[1:]):
        forest, x = ortboost.Forest(model, threads=1), np.load(model.with_suffix(".npy"))
        predict = forest.predict_proba if hasattr(forest, "classes_") else forest.predict
        for count in BATCHES:
            rows = np.resize(x, (count, x.shape[1]))
            digest = hashlib.sha256(predict(rows).tobytes()).hexdigest()[:12]
            print(model.stem, count, f"{best_seconds(predict, rows) * 1e6:.1f} us", digest)
