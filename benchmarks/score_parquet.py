"""Time `ortboost predict` on 1 and 10 million Parquet rows against the same model in memory.

    python benchmarks/score_parquet.py FOLDER/lgb.onnx [--threads 1 2] [--rounds 3]

`python benchmarks/workloads.py FOLDER lgb` makes the model and the rows beside it, from which each
column is resampled. The command runs in a process of its own, and its clock covers that process
from start to end. The peer is `InferenceSession.run` on as many threads, with its rows in memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq

import ortboost

GROUP_ROWS = 1_000_000
SIZES = (1_000_000, 10_000_000)
PEER_BATCH_ROWS = 10_000
LEAST_SHARE = 0.7
MOST_MEGABYTES = 1000

# A child inherits its parent's peak memory, so a small parent stands in between.
PEAK_MEMORY = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def resampled(sample: np.ndarray) -> np.ndarray:
    """Return a row group's columns. The noise keeps Parquet from storing them as dictionaries."""
    random = np.random.default_rng(0)
    columns = np.stack([random.choice(column, GROUP_ROWS) for column in sample.T])
    return columns + random.random(columns.shape, np.float32) / 1000


def write_rows(path: Path, columns: np.ndarray, rows: int) -> None:
    """PyArrow's defaults: Snappy, and a dictionary until it overflows. The row groups are alike."""
    table = pa.table({f"f{i}": column for i, column in enumerate(columns)})
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(rows // GROUP_ROWS):
            writer.write_table(table)


def score_in_memory(model: Path, x: np.ndarray, threads: int) -> tuple[float, np.ndarray]:
    """Return the rows per second and the answers."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = ortboost.InferenceSession(model, options)
    name = session.get_inputs()[0].name
    batches = [{name: batch} for batch in np.split(x, len(x) // PEER_BATCH_ROWS)]
    session.run(None, batches[0])
    start = time.perf_counter()
    answers = [session.run(None, batch)[0] for batch in batches]
    return len(x) / (time.perf_counter() - start), np.concatenate(answers).ravel()


def score_file(model: Path, data: Path, threads: int, expected: np.ndarray) -> tuple[float, float]:
    """Return the rows per second and the peak megabytes, once every answer is checked."""
    output = data.with_name("scores.parquet")
    command = ["-m", "ortboost", "predict", model, data, "-o", output, f"--threads={threads}"]
    printed = subprocess.check_output(
        [sys.executable, "-c", PEAK_MEMORY, sys.executable, *command],
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads]),
    )
    seconds, peak = map(float, printed.split())
    rows = pq.read_metadata(data).num_rows
    scores = pq.read_table(output).column(0).to_numpy()
    if not np.array_equal(scores, np.resize(expected, rows)):
        sys.exit(f"the answers for {data.name} differ from those of InferenceSession")
    return rows / seconds, peak / 1e6


def report(model: Path, folder: Path, thread_counts: list[int], rounds: int) -> Iterator[str]:
    columns = resampled(np.load(model.with_suffix(".npy")))
    x = np.ascontiguousarray(columns.T)
    files = {rows: folder / f"{model.stem}-{rows}.parquet" for rows in SIZES}
    for rows, file in files.items():
        if not file.exists():
            write_rows(file, columns, rows)
    yield "| Threads | Rows | Rows per second | In memory | Share, and its range | Peak memory |"
    yield "| ---: | ---: | ---: | ---: | ---: | ---: |"
    for threads in thread_counts if rounds else ():
        for rows, file in files.items():
            turns = []
            for _ in range(rounds):
                peer, expected = score_in_memory(model, x, threads)
                rate, megabytes = score_file(model, file, threads, expected)
                turns.append((rate, peer, rate / peer, megabytes))
            rates, peers, shares, peaks = zip(*turns, strict=True)
            share = statistics.median(shares)
            missed = max(peaks) >= MOST_MEGABYTES or (rows == SIZES[-1] and share < LEAST_SHARE)
            yield (
                f"| {threads} | {rows:,} | {statistics.median(rates):,.0f} "
                f"| {statistics.median(peers):,.0f} "
                f"| {share:.0%} ({min(shares):.0%} to {max(shares):.0%}) | {max(peaks):.0f} MB |"
                + " Misses the target"
                * missed
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the files")
    parser.add_argument("--work", type=Path, help="a folder that keeps the files, 2.5 GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.work or Path(scratch)
        for line in report(arguments.model, folder, arguments.threads, arguments.rounds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
