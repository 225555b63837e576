"""An engine's own process, seen from inside. It needs only NumPy and the engine."""

import gc
import resource
import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.peers.adapters import Model, Variant
from benchmarks.peers.roster import BATCH_SIZES, Engine

# Of the largest expected score. Engines sum hundreds of leaves in float32 or in float64.
TOLERANCE = 1e-4
CHECKED_CALLS = 10
MOST_TABLES = 1000  # Each takes pandas 0.2 ms to make.
TURN_SECONDS = 0.015
# A call that takes longer than this gains nothing from caches left warm by the one before.
SLOW_CALL_SECONDS = 0.05


def count_wrong_rows(scores: np.ndarray, expected: np.ndarray, tolerance: float) -> int:
    """Compare with the trainer's scores. For two classes, the second probability is enough."""
    expected = expected.reshape(len(expected), -1)
    scores = np.asarray(scores).reshape(len(expected), -1)
    if (scores.shape[1], expected.shape[1]) == (1, 2):
        expected = expected[:, 1:]
    if scores.shape != expected.shape:
        return len(expected)
    return int(np.count_nonzero(~(np.abs(scores - expected) <= tolerance).all(axis=1)))


def fresh_batches(rows: Any, size: int, variant: Variant) -> Iterator[Any]:
    """Yield every row before any comes again, so that no branch predictor learns the answers.

    `rows` is a matrix, which gets the variant's layout, or a DataFrame.
    """
    order = np.arange(len(rows))
    if size == len(rows):
        rng = np.random.default_rng(0)
        order = np.concatenate([order, rng.permutation(order), rng.permutation(order)])
    parts = order.reshape(-1, size)
    if not isinstance(rows, np.ndarray):
        if variant.takes_tables:
            return cycle([rows.iloc[part] for part in parts[:MOST_TABLES]])
        codes = {name: column.cat.codes for name, column in rows.select_dtypes("category").items()}
        rows = rows.assign(**codes).to_numpy()
    return cycle([np.array(rows[part], variant.dtype, order=variant.order) for part in parts])


class Entry:
    """One variant at one batch size."""

    def __init__(self, variant: Variant, rows: np.ndarray, size: int) -> None:
        self.variant = variant
        self._size = size
        self._batches = fresh_batches(rows, size, variant)
        self._slow = False

    def check(self, expected: np.ndarray) -> str | None:
        """Say what is wrong with the answers to the first batches, if anything."""
        tolerance = TOLERANCE * np.abs(expected).max()
        starts = range(0, len(expected), self._size)[:CHECKED_CALLS]
        wrong = 0
        for start in starts:
            started = perf_counter()
            result = self.variant.predict(next(self._batches))
            self._slow = perf_counter() - started > SLOW_CALL_SECONDS
            scores = self.variant.scores(result)
            wrong += count_wrong_rows(scores, expected[start : start + self._size], tolerance)
        return f"{wrong:,} of {len(starts) * self._size:,} rows wrong" if wrong else None

    def take_turn(self) -> float:
        """Return the mean seconds of a call."""
        if not self._slow:
            self._run_for(TURN_SECONDS / 3)
        return self._run_for(TURN_SECONDS)

    def trial(self) -> float:
        """Short turns are noisier, so take the better of two."""
        return min(self.take_turn() for _ in range(1 if self._slow else 2))

    def _run_for(self, seconds: float) -> float:
        predict, batches, calls, elapsed = self.variant.predict, self._batches, 0, 0.0
        started = perf_counter()
        while elapsed < seconds:
            predict(next(batches))
            calls += 1
            elapsed = perf_counter() - started
        return elapsed / calls


class Worker:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._entries: dict[int, list[Entry]] = {size: [] for size in BATCH_SIZES}

    def build(self, engine: Engine, model: Model, product: Path) -> None:
        import_module(engine.adapter).build(model, product)

    def load(self, engine: Engine, model: Model) -> dict[str, object]:
        """Keep the variants whose answers are right at every size, and name the others' faults."""
        adapter = import_module(engine.adapter)
        rows, expected = model.rows(), np.load(model.expected)
        rejected = {}
        for variant in adapter.variants(model, self._threads):
            entries = {size: Entry(variant, rows, size) for size in BATCH_SIZES}
            if fault := next(filter(None, (e.check(expected) for e in entries.values())), None):
                rejected[variant.name] = fault
                continue
            for size, entry in entries.items():
                self._entries[size].append(entry)
        gc.freeze()  # Otherwise a collection would walk the model's objects on the clock.
        return {"version": metadata.version(engine.package), "rejected": rejected}

    def choose(self) -> dict[int, str]:
        """Keep the fastest variant at each size. These trials are no part of the result."""
        for size, entries in self._entries.items():
            if len(entries) > 1:
                self._entries[size] = [min(entries, key=Entry.trial)]
        return {size: kept[0].variant.name for size, kept in self._entries.items() if kept}

    def take_turn(self) -> dict[int, float]:
        return {size: entry.take_turn() for size, (entry,) in self._entries.items()}


def serve(descriptor: int, threads: int, memory_cap: int, make_worker: type = Worker) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))
    connection, worker = Connection(descriptor), make_worker(threads)
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(worker, method)(*arguments), None))
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            connection.send((None, f"{type(error).__name__}: {first_line}".strip(": ")))


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
