"""Timing calls against each other."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from time import perf_counter, sleep
from typing import TypeVar

from ortboost._inputs.samples import Samples
from ortboost._onnx.runtime import Feeds, Runner

_Batch = TypeVar("_Batch")

_MIN_TURNS = 5
# Long enough for a model to have the cache to itself, as it does when it is served.
_TURN_SECONDS = 0.02
_FRESH_ROWS = 2000
# A session's idle threads spin for 40 to 70 ms after a call, on cores that the next one needs.
POOL_SPIN_SECONDS = 0.1


@dataclass(frozen=True)
class Timing:
    seconds: float
    """Per call: the median over the turns."""
    spread: float
    """The turns' interquartile range, as a share of the median."""
    turns: Sequence[float] = field(default=(), repr=False)
    """Per call, in each turn."""


def time_in_turns(
    calls: Sequence[Callable[[_Batch], object]],
    batches: Sequence[_Batch],
    seconds: float = 0.5,
    pause: float = 0.0,
) -> list[Timing]:
    """Time each call on the batches. The calls take turns, so that noise falls on all alike."""
    streams = [cycle(batches) for _ in calls]
    for call, stream in zip(calls, streams, strict=True):
        call(next(stream))
    turns: list[list[float]] = [[] for _ in calls]
    deadline = perf_counter() + seconds
    while len(turns[0]) < _MIN_TURNS or perf_counter() < deadline:
        for call, stream, results in zip(calls, streams, turns, strict=True):
            sleep(pause)
            count, elapsed, start = 0, 0.0, perf_counter()
            while elapsed < _TURN_SECONDS:
                call(next(stream))
                count, elapsed = count + 1, perf_counter() - start
            results.append(elapsed / count)
    quartiles = [statistics.quantiles(results, method="inclusive") for results in turns]
    return [
        Timing(median, (high - low) / median, results)
        for (low, median, high), results in zip(quartiles, turns, strict=True)
    ]


def fresh_batches(samples: Samples, rows: int) -> list[Feeds]:
    """Return batches with enough different rows that no predictor can learn their paths."""
    return [samples.batch(first, rows) for first in range(0, _FRESH_ROWS if rows else 1, rows or 1)]


def time_runners(
    runners: Sequence[Runner], samples: Samples, rows: int, seconds: float = 0.5
) -> list[Timing]:
    """Time `InferenceSession.run` on batches of `rows` rows, or with 0 on the whole arrays."""
    calls = [partial(runner.session.run, None) for runner in runners]
    return time_in_turns(calls, fresh_batches(samples, rows), seconds)
