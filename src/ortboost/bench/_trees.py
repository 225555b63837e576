"""`bench_trees`."""

import cProfile
import pstats
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from itertools import product
from time import perf_counter, sleep
from typing import Any

import numpy as np

from ortboost._verify.measure import POOL_SPIN_SECONDS
from ortboost.bench._engines import ENGINE_NAMES, Engine, Feeds, canonical_name, create_engine
from ortboost.bench._forests import create_forest, require_at_least


def bench_trees(
    max_depth: int = 14,
    n_estimators: int = 100,
    n_features: int = 100,
    batch_size: int = 10000,
    number: int = 10,
    warmup: int = 2,
    verbose: int = 0,
    engine_names: Sequence[str] | None = None,
    repeat: int = 2,
    profile: bool = False,
) -> list[dict[str, Any]]:
    """Time a random forest on several engines, all on the same rows.

    Args:
        max_depth: The depth limit of each tree.
        n_estimators: The number of trees.
        n_features: The number of columns.
        batch_size: The number of rows in each call.
        number: Timed calls for each result.
        warmup: Untimed calls before those.
        verbose: 1 prints the stages, and 2 each engine's progress too.
        engine_names: Names for `create_engine`. The default is all five.
        repeat: How many times each engine is measured, in turns.
        profile: Print a cProfile report of the measurements.

    Returns:
        A record for each repeat and engine, whose `duration` is the mean seconds of a call.

    Raises:
        NotImplementedError: An engine's name is unknown.
    """

    def say(level: int, message: str) -> None:
        if verbose >= level:
            print(f" [bench_trees] {datetime.now():%H:%M:%S.%f} {message}", flush=True)

    require_at_least(1, n_estimators=n_estimators, batch_size=batch_size, number=number)
    require_at_least(0, warmup=warmup, repeat=repeat)
    names = ENGINE_NAMES if engine_names is None else engine_names
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        canonical_name(name)  # A misspelling should not wait for the forest.

    say(1, f"create a forest of {n_estimators} trees")
    model = create_forest(n_features, max_depth, n_estimators)
    feeds = {"X": np.random.default_rng(0).standard_normal((batch_size, n_features), np.float32)}

    say(1, "create the engines")
    engines = []
    for name in names:
        say(2, f"create {name!r}")
        engines.append(create_engine(name, model, feeds))

    say(1, "measure")
    records = []
    with cProfile.Profile() if profile else nullcontext() as profiler:
        for turn, engine in product(range(repeat), engines):
            duration = _mean_seconds(engine, feeds, warmup, number)
            say(2, f"test {engine.name!r} duration={duration}")
            records.append(
                {
                    "name": engine.name,
                    "repeat": turn,
                    "duration": duration,
                    "n_estimators": n_estimators,
                    "number": number,
                    "n_features": n_features,
                    "max_depth": max_depth,
                    "batch_size": batch_size,
                }
            )
    if profiler:
        pstats.Stats(profiler).sort_stats(pstats.SortKey.CUMULATIVE).print_stats()
    say(1, "done")
    return records


def _mean_seconds(engine: Engine, feeds: Feeds, warmup: int, number: int) -> float:
    sleep(POOL_SPIN_SECONDS)
    for _ in range(warmup):
        engine.run(None, feeds)
    started = perf_counter()
    for _ in range(number):
        engine.run(None, feeds)
    return (perf_counter() - started) / number
