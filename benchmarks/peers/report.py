"""From timings to the tables of docs/benchmarks/peers.md."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import median, quantiles

import numpy as np

from benchmarks.peers.contest import Contest, Outcome
from benchmarks.peers.roster import (
    BATCH_SIZES,
    ENGINES,
    ORTBOOST,
    STOCK,
    THREAD_COUNTS,
    TRAINERS,
    Engine,
)

_BEGIN = "<!-- make benchmark writes what follows -->\n"
_END = "<!-- end of what make benchmark writes -->\n"
_UNITS = {10_000: ("ms", 1e3), 100: ("µs", 1e6), 10: ("µs", 1e6), 1: ("µs", 1e6)}


class Results:
    def __init__(self, contests: Sequence[Contest]) -> None:
        self.contests = {(contest.workload, contest.threads): contest for contest in contests}
        self.workloads = list(dict.fromkeys(contest.workload for contest in contests))
        self.thread_counts = sorted({contest.threads for contest in contests})
        self.engines = [e for e in ENGINES if any(e.name in c.outcomes for c in contests)]

    @property
    def is_complete(self) -> bool:
        return all(
            self.outcome(engine, workload, threads)
            for engine, workload, threads in product(ENGINES, TRAINERS, THREAD_COUNTS)
            if engine.runs(workload)
        )

    def outcome(self, engine: Engine, workload: str, threads: int) -> Outcome | None:
        contest = self.contests.get((workload, threads))
        return contest.outcomes.get(engine.name) if contest else None

    def outcomes(self) -> Iterator[tuple[Engine, str, Outcome]]:
        for engine, (workload, threads) in product(self.engines, self.contests):
            if outcome := self.outcome(engine, workload, threads):
                yield engine, workload, outcome

    def failures(self) -> list[tuple[Engine, str, str]]:
        return [(e, workload, o.failure) for e, workload, o in self.outcomes() if o.failure]

    def medians(self, workload: str, threads: int, size: int) -> dict[Engine, float]:
        outcomes = {engine: self.outcome(engine, workload, threads) for engine in self.engines}
        return {e: median(o.seconds[str(size)]) for e, o in outcomes.items() if o and o.seconds}


def case_title(size: int, threads: int) -> str:
    return f"{size:,} row{'s' * (size > 1)}, {threads} thread{'s' * (threads > 1)}"


def markdown(results: Results) -> str:
    machines = sorted({contest.machine for contest in results.contests.values()})
    versions = {e.title: o.version for e, _, o in results.outcomes() if o.version and not e.ours}
    parts = [
        f"Machine: {'; '.join(machines)}.",
        f"Versions: {', '.join(f'{title} {version}' for title, version in versions.items())}.",
        "### Where a peer is faster",
        table(["Case", "Workload", "Fastest peer", *_lead_titles(results)], _losses(results)),
    ]
    for size, threads in product(BATCH_SIZES, results.thread_counts):
        parts.append(f"### {case_title(size, threads)}")
        header = [f"{_UNITS[size][0]} per call", *(f"`{name}`" for name in results.workloads)]
        parts.append(table(header, _timings(results, size, threads), figures=True))
    parts += [
        "### Missing results",
        table(["Engine", "Workloads", "Reason"], _reasons(results)),
        "### Fastest settings, and time to build",
        table(["Engine", "Won a case", "Build, s of processor time"], _settings(results)),
    ]
    return "\n\n".join(parts) + "\n"


def replace_results(page: Path, text: str) -> None:
    before, rest = page.read_text(encoding="utf-8").split(_BEGIN)
    page.write_text(f"{before}{_BEGIN}\n{text}\n{_END}{rest.split(_END)[1]}", encoding="utf-8")


def table(header: list[str], rows: Iterable[list[str]], figures: bool = False) -> str:
    if not (rows := list(rows)):
        return "None."
    rule = ["---", *["--:" if figures else "---"] * (len(header) - 1)]
    lines = [[cell.replace("|", r"\|") for cell in row] for row in (header, rule, *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _fastest_peer(medians: dict[Engine, float]) -> Engine | None:
    return min((e for e in medians if not e.ours), key=medians.__getitem__, default=None)


def _lead(medians: dict[Engine, float], ours: Engine, rival: Engine | None) -> str:
    if ours not in medians or rival not in medians:
        return ""
    ratio = medians[rival] / medians[ours]
    return f"{ratio:.{1 if ratio >= 2 else 2}f}x"


def _lead_titles(results: Results) -> list[str]:
    return [f"Speed of {engine.title}" for engine in results.engines if engine.ours]


def _losses(results: Results) -> Iterator[list[str]]:
    ours = [engine for engine in results.engines if engine.ours]
    for size, threads, workload in product(BATCH_SIZES, results.thread_counts, results.workloads):
        medians = results.medians(workload, threads, size)
        peer = _fastest_peer(medians)
        if peer and any(medians[peer] < medians[e] for e in ours if e in medians):
            leads = [_lead(medians, engine, peer) for engine in ours]
            yield [case_title(size, threads), f"`{workload}`", peer.title, *leads]


def _timings(results: Results, size: int, threads: int) -> Iterator[list[str]]:
    columns = {name: results.medians(name, threads, size) for name in results.workloads}

    def cell(engine: Engine, workload: str) -> str:
        outcome, medians = results.outcome(engine, workload, threads), columns[workload]
        if outcome is None or engine not in medians:
            return "–" if outcome else ""  # noqa: RUF001
        low, _, high = quantiles(outcome.seconds[str(size)], method="inclusive")
        shown = figure(medians[engine] * _UNITS[size][1])
        if medians[engine] == min(medians.values()):
            shown = f"**{shown}**"
        return f"{shown} ±{(high - low) / 2 / medians[engine]:.0%}"

    for engine in results.engines:
        yield [engine.title, *(cell(engine, workload) for workload in columns)]
    if ORTBOOST in results.engines:
        cases = columns.values()
        yield ["*ortboost over ONNX Runtime*", *(_lead(m, ORTBOOST, STOCK) for m in cases)]
        yield ["*over the fastest peer*", *(_lead(m, ORTBOOST, _fastest_peer(m)) for m in cases)]


def _reasons(results: Results) -> Iterator[list[str]]:
    workloads: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for engine, workload, outcome in results.outcomes():
        if outcome.failure:
            workloads[engine.title, outcome.failure][f"`{workload}`"] = None
            continue
        for setting, reason in outcome.dropped.items():
            workloads[f"{engine.title}, {setting} only", reason][f"`{workload}`"] = None
    for (title, reason), names in workloads.items():
        yield [title, ", ".join(names), reason]


def _settings(results: Results) -> Iterator[list[str]]:
    for engine in results.engines:
        outcomes = [o for e, _, o in results.outcomes() if e is engine and not o.failure]
        winners = sorted({name for outcome in outcomes for name in outcome.variants.values()})
        builds = [outcome.build_seconds for outcome in outcomes if outcome.build_seconds]
        if builds or len(winners) > 1:
            span = f"{min(builds):.0f} to {max(builds):.0f}" if builds else ""
            yield [engine.title, "; ".join(winners), span]
