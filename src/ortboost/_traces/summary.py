"""From a trace's events to the time of each node.

Runs and nesting are found from time stamps alone. File order would mislead: runs on several
threads interleave, and every pass through a subgraph writes the same marker as a whole run.
"""

import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortboost._errors import OrtboostError
from ortboost._traces.events import KERNEL_SUFFIX, Event, read_events

Integers = NDArray[np.int64]
Operator = tuple[str, str]
"""An operator type, and the provider that ran it."""


@dataclass(frozen=True)
class Node:
    """A node as ONNX Runtime ran it. It calls an unnamed one `<op_type>_<index>`."""

    name: str
    op_type: str
    provider: str
    index: str
    inside: "Node | None" = None
    """The control-flow node whose subgraph holds this one."""

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the nodes that this one is inside, outermost first, and then its own."""
        return (*(self.inside.path if self.inside else ()), self.name)


@dataclass(frozen=True)
class Cost:
    """Totals over the measured runs. Time spent in a subgraph goes to the subgraph's nodes."""

    microseconds: int = 0
    calls: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.microseconds + other.microseconds, self.calls + other.calls)


class Typical(NamedTuple):
    """A time that varies between runs. Unlike a mean, it ignores a few interrupted ones."""

    microseconds: float
    """The median."""
    low: float
    high: float
    """Half of the runs lie between `low` and `high`, which are the quartiles."""

    @classmethod
    def of(cls, microseconds: ArrayLike) -> "Typical":
        return cls(*np.percentile(np.asarray(microseconds, float), [50, 25, 75]).tolist())

    @property
    def spread(self) -> float:
        """The interquartile range, as a share of the median."""
        return (self.high - self.low) / max(self.microseconds, 1)

    def overlaps(self, other: "Typical") -> bool:
        return self.low <= other.high and other.low <= self.high


class Timeline(NamedTuple):
    """The kernel calls of one run, by start time, in microseconds from the first."""

    nodes: list[Node]
    starts: Integers
    durations: Integers


@dataclass(frozen=True)
class Summary:
    """Where the measured runs of a trace spent their time."""

    runs: int
    warmup_runs: int
    run_microseconds: int
    """The measured runs from end to end: their nodes, and the runtime's work between them."""
    nodes: dict[Node, Cost]
    """Slowest first."""
    last_run: Timeline
    operator_times: dict[Operator, Integers]
    """The microseconds of each operator in each measured run."""

    @cached_property
    def node_microseconds(self) -> int:
        """The time of all nodes, of which shares are taken."""
        return sum(cost.microseconds for cost in self.nodes.values())

    @cached_property
    def operators(self) -> dict[Operator, Cost]:
        """The cost of each operator type and provider, slowest first."""
        costs: dict[Operator, Cost] = defaultdict(Cost)
        for node, cost in self.nodes.items():
            costs[node.op_type, node.provider] += cost
        return dict(sorted(costs.items(), key=lambda item: -item[1].microseconds))

    def per_run(self, total: int) -> float:
        """The mean of a total over the measured runs."""
        return total / max(self.runs, 1)

    def typical(self, operators: Iterable[Operator]) -> Typical | None:
        """The time that these operators take together in a run. None if none of them ran."""
        times = [self.operator_times[key] for key in operators if key in self.operator_times]
        return Typical.of(np.sum(times, axis=0)) if times else None

    def share(self, cost: Cost) -> float:
        """A cost's part of the time of all nodes."""
        return cost.microseconds / max(self.node_microseconds, 1)


_INTERVAL = np.dtype([(field, np.int64) for field in ("start", "end", "thread", "node")])
_Intervals = NDArray[np.void]
_Positions = NDArray[np.intp]


def summarize(
    trace: str | os.PathLike[str], warmup: int = 1, advance: Callable[[int], None] | None = None
) -> Summary:
    """Sum a trace's kernel times, leaving out the first `warmup` runs but never the last run.

    Calls of a run that did not finish are left out too, unless no run finished. Memory grows by
    some tens of bytes for each kernel call. `advance` is as in `read_events`.
    """
    try:
        nodes, calls, runs = _collect(read_events(trace, advance))
    except OverflowError as error:
        raise OrtboostError(f"{trace} is damaged: a time does not fit in 64 bits") from error
    if len(calls) and not len(runs):
        runs = np.array([(calls["start"].min(), calls["end"].max(), -1, -1)], _INTERVAL)
    warmup = max(min(warmup, len(runs) - 1), 0)
    run_of_call = _find_runs(calls, runs)
    measured = run_of_call >= warmup
    calls, run_of_call = calls[measured], run_of_call[measured]

    nodes, own_time = _resolve_nesting(calls, nodes)
    times = np.bincount(calls["node"], own_time, len(nodes)).astype(np.int64)
    counts = np.bincount(calls["node"], minlength=len(nodes))
    slowest_first = [i for i in np.argsort(-times, kind="stable") if counts[i]]
    last = calls[run_of_call == len(runs) - 1]
    return Summary(
        runs=len(runs) - warmup,
        warmup_runs=warmup,
        run_microseconds=int((runs["end"] - runs["start"])[warmup:].sum()),
        nodes={nodes[i]: Cost(int(times[i]), int(counts[i])) for i in slowest_first},
        last_run=Timeline(
            nodes=[nodes[i] for i in last["node"]],
            starts=last["start"] - last["start"][:1],
            durations=last["end"] - last["start"],
        ),
        operator_times=_times_by_run(nodes, calls["node"], run_of_call - warmup, own_time),
    )


def _times_by_run(
    nodes: list[Node], node_of_call: Integers, run_of_call: Integers, time_of_call: Integers
) -> dict[Operator, Integers]:
    numbers: dict[Operator, int] = {}
    operator_of_node = np.array(
        [numbers.setdefault((node.op_type, node.provider), len(numbers)) for node in nodes], int
    )
    operator_of_call = operator_of_node[node_of_call]
    times = np.zeros((len(numbers), run_of_call.max(initial=0) + 1), np.int64)
    np.add.at(times, (operator_of_call, run_of_call), time_of_call)
    ran = set(np.unique(operator_of_call).tolist())
    return {operator: times[number] for operator, number in numbers.items() if number in ran}


def _collect(events: Iterable[Event]) -> tuple[list[Node], _Intervals, _Intervals]:
    """The distinct nodes, the kernel calls and the runs."""
    numbers: dict[tuple[str, str, str, str], int] = {}
    threads: dict[str, int] = {}
    calls, runs = array("q"), array("q")
    for event in events:
        name = event["name"]
        if event["cat"] == "Node" and name.endswith(KERNEL_SUFFIX):
            args = event.get("args", {})
            key = (
                name.removesuffix(KERNEL_SUFFIX),
                str(args.get("op_name", "")),
                str(args.get("provider", "")),
                str(args.get("node_index", "")),
            )
            column, number = calls, numbers.setdefault(key, len(numbers))
        elif name == "model_run":
            column, number = runs, -1
        else:
            continue
        thread = threads.setdefault(str(event.get("tid")), len(threads))
        column.extend((event["ts"], event["ts"] + event["dur"], thread, number))
    return [Node(*key) for key in numbers], _by_start(calls), _by_start(runs)


def _by_start(fields: "array[int]") -> _Intervals:
    """Of intervals that start together, the longest, which holds the others, comes first."""
    intervals = np.frombuffer(fields, _INTERVAL)
    return intervals[np.lexsort((-intervals["end"], intervals["start"]))]


def _split_by_thread(intervals: _Intervals) -> dict[int, _Positions]:
    """Each thread's positions, in their order."""
    order = np.argsort(intervals["thread"], kind="stable")
    threads, firsts = np.unique(intervals["thread"][order], return_index=True)
    return dict(zip(threads.tolist(), np.split(order, firsts)[1:], strict=True))


def _find_runs(calls: _Intervals, runs: _Intervals) -> Integers:
    """The position of each call's run, or -1.

    A call belongs to the run open on its thread. A worker of the parallel executor starts no
    runs, so its calls go to the run open on any thread.
    """
    found = np.full(len(calls), -1)
    runs_of_thread, all_runs = _split_by_thread(runs), np.arange(len(runs))
    for thread, positions in _split_by_thread(calls).items():
        candidates = runs_of_thread.get(thread, all_runs)
        starts = calls["start"][positions]
        latest = np.searchsorted(runs["start"][candidates], starts, side="right") - 1
        run = candidates[latest]
        found[positions] = np.where((latest >= 0) & (starts <= runs["end"][run]), run, -1)
    return found


def _resolve_nesting(calls: _Intervals, nodes: list[Node]) -> tuple[list[Node], Integers]:
    """Find the calls made by other calls, one level of subgraphs at a time.

    Such calls are renumbered in place to nodes that know what they are inside, since names and
    indices repeat between subgraphs. Returns all nodes, and each call's time less its callees'.
    """
    numbers = {node: number for number, node in enumerate(nodes)}
    own_time = calls["end"] - calls["start"]
    for on_thread in _split_by_thread(calls).values():
        callers, deeper = _split_outermost(calls, on_thread)
        while len(deeper):
            callees, deeper = _split_outermost(calls, deeper)
            caller = callers[np.searchsorted(callers, callees) - 1]
            np.subtract.at(own_time, caller, calls["end"][callees] - calls["start"][callees])

            known = list(numbers)
            pairs, pair_of_call = np.unique(
                calls["node"][caller] * len(nodes) + calls["node"][callees], return_inverse=True
            )
            placed = (replace(nodes[p % len(nodes)], inside=known[p // len(nodes)]) for p in pairs)
            new_numbers = np.array([numbers.setdefault(node, len(numbers)) for node in placed])
            calls["node"][callees] = new_numbers[pair_of_call]
            callers = callees
    # Times are rounded to microseconds, so callees can add up to a little more than their caller.
    return list(numbers), np.maximum(own_time, 0)


def _split_outermost(calls: _Intervals, positions: _Positions) -> tuple[_Positions, _Positions]:
    """Separate the calls that start after all earlier ones have ended from those inside them."""
    latest_end = np.maximum.accumulate(calls["end"][positions])
    outermost = np.append(True, calls["start"][positions[1:]] >= latest_end[:-1])
    return positions[outermost], positions[~outermost]
