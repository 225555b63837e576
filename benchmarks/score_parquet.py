"""Time `ortboost predict` on 10 million Parquet rows against the two things that it has to do.

    python benchmarks/score_parquet.py FOLDER/lgb.onnx [--threads 1 2] [--rounds 3]

`python benchmarks/workloads.py FOLDER lgb` makes the model and the rows beside it, from which each
column is resampled. The command runs in a process of its own, and its clock covers that process
from start to end. It is set against the sum of PyArrow's time to read the file, at once or in
batches if that is faster, and the time of `InferenceSession.run` with the rows in memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq

import ortboost

GROUP_ROWS = 1_000_000
GROUPS = 10
PEER_BATCH_ROWS = 10_000
MOST_RATIO = 1.25

# A child inherits its parent's peak memory, so a small parent stands in between.
RUN_COMMAND = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
scoring = json.loads(subprocess.check_output(sys.argv[1:]))["scoring_seconds"]
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print([seconds, scoring, usage.ru_maxrss * 1024 / 1e6])
"""
READ_FILE = """
import sys, time, pyarrow as pa, pyarrow.parquet as pq
path, threads, times = sys.argv[1], int(sys.argv[2]), []
pa.set_cpu_count(threads)
for read in (
    lambda: pq.read_table(path, use_threads=threads > 1),
    lambda: sum(map(len, file.iter_batches(use_threads=threads > 1))),
):
    file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
    start = time.perf_counter()
    read()
    times.append(time.perf_counter() - start)
print(times)
"""


def resampled(sample: np.ndarray) -> np.ndarray:
    """Return a row group's columns. The noise keeps Parquet from storing them as dictionaries."""
    random = np.random.default_rng(0)
    columns = np.stack([random.choice(column, GROUP_ROWS) for column in sample.T])
    return columns + random.random(columns.shape, np.float32) / 1000


def write_rows(path: Path, columns: np.ndarray) -> None:
    """PyArrow's defaults: Snappy, and a dictionary until it overflows. The row groups are alike."""
    table = pa.table({f"f{i}": column for i, column in enumerate(columns)})
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(GROUPS):
            writer.write_table(table)


def score_in_memory(model: Path, x: np.ndarray, threads: int) -> tuple[float, np.ndarray]:
    """Return the seconds for all row groups, and the answers for one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = ortboost.InferenceSession(model, options)
    name = session.get_inputs()[0].name
    batches = [{name: batch} for batch in np.split(x, len(x) // PEER_BATCH_ROWS)]
    session.run(None, batches[0])
    start = time.perf_counter()
    for _ in range(GROUPS):
        answers = [session.run(None, batch)[0] for batch in batches]
    return time.perf_counter() - start, np.concatenate(answers).ravel()


def run_script(script: str, threads: int, *arguments: object) -> list[float]:
    """Return the figures that a script prints, in a new process on that many cores."""
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *map(str, arguments)],
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads]),
    )
    return json.loads(printed)


def one_round(model: Path, data: Path, x: np.ndarray, threads: int) -> list[float]:
    at_once, in_batches = run_script(READ_FILE, threads, data, threads)
    trees, expected = score_in_memory(model, x, threads)
    output = data.with_name("scores.parquet")
    command = ["predict", model, data, "-o", output, f"--threads={threads}", "--json"]
    whole, scoring, megabytes = run_script(
        RUN_COMMAND, threads, sys.executable, "-m", "ortboost", *command
    )
    if not np.array_equal(pq.read_table(output).column(0).to_numpy(), np.tile(expected, GROUPS)):
        sys.exit("the answers differ from those of InferenceSession")
    ratio = whole / (min(at_once, in_batches) + trees)
    return [at_once, in_batches, trees, whole, whole - scoring, ratio, megabytes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the file")
    parser.add_argument("--work", type=Path, help="a folder that keeps the file, 2.3 GB")
    arguments = parser.parse_args()
    columns = resampled(np.load(arguments.model.with_suffix(".npy")))
    x = np.ascontiguousarray(columns.T)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(arguments.work or scratch, f"{arguments.model.stem}.parquet")
        if not data.exists():
            write_rows(data, columns)
        times = "`read_table` | In batches | Trees | `predict` | Its start and exit"
        print(f"| Threads | {times} | Ratio | Peak memory |\n|{' ---: |' * 8}")
        for threads in arguments.threads if arguments.rounds else ():
            rounds = [one_round(arguments.model, data, x, threads) for _ in range(arguments.rounds)]
            *times, ratios, peaks = zip(*rounds, strict=True)
            cells = [f"{statistics.median(seconds):.2f} s" for seconds in times]
            ratio = statistics.median(ratios)
            cells += [
                f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
                f"{max(peaks):.0f} MB",
            ]
            verdict = " Misses the target" * (ratio > MOST_RATIO)
            print(f"| {threads} | {' | '.join(cells)} |{verdict}", flush=True)


if __name__ == "__main__":
    main()
