"""Timing all engines on one workload, in turns."""

import json
import os
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.peers.prepare import build_records, install_failure
from benchmarks.peers.process import EngineError, EngineProcess
from benchmarks.peers.roster import Engine, WorkFolder
from ortboost import _native


@dataclass
class Outcome:
    """What one engine did. Batch sizes are keys as text, as JSON has them."""

    version: str = ""
    failure: str = ""
    dropped: dict[str, str] = field(default_factory=dict)  # Settings ruled out, and why.
    build_seconds: float = 0.0  # Of the slowest product.
    variants: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, list[float]] = field(default_factory=dict)  # Per call, in each round.


@dataclass
class Contest:
    workload: str
    threads: int
    machine: str
    outcomes: dict[str, Outcome]

    def save(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, path: Path) -> "Contest":
        saved = json.loads(path.read_text())
        outcomes = {name: Outcome(**fields) for name, fields in saved.pop("outcomes").items()}
        return cls(**saved, outcomes=outcomes)


class _Contestant:
    """An engine that drops out, with the reason recorded, at its first failure."""

    def __init__(self, engine: Engine, process: EngineProcess | None, outcome: Outcome) -> None:
        self.engine, self.outcome, self._process = engine, outcome, process

    def call(self, method: str, *arguments: object) -> dict:
        if self._process is None or self.outcome.failure:
            return {}
        try:
            return self._process.call(method, *arguments)
        except EngineError as error:
            self.outcome.failure = str(error)
            self.outcome.seconds.clear()
            return {}


def run_contest(
    work: WorkFolder, workload: str, threads: int, engines: Sequence[Engine], rounds: int
) -> Contest:
    outcomes = {e.name: _outcome_of_preparing(work, e, workload) for e in engines}
    with ExitStack() as processes:

        def enter(engine: Engine) -> _Contestant:
            outcome = outcomes[engine.name]
            if outcome.failure:
                return _Contestant(engine, None, outcome)
            process = processes.enter_context(EngineProcess(work.python(engine), threads))
            contestant = _Contestant(engine, process, outcome)
            loaded = contestant.call("load", engine, work.model(engine, workload))
            outcome.version = loaded.get("version", "")
            outcome.dropped |= loaded.get("rejected", {})
            return contestant

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as loaders:
            contestants = list(loaders.map(enter, engines))
        for contestant in contestants:
            outcome = contestant.outcome
            outcome.variants = {str(size): name for size, name in contestant.call("choose").items()}
            if not outcome.variants and not outcome.failure:
                outcome.failure = "; ".join(sorted(set(outcome.dropped.values())))
        for turn in range(rounds):
            for contestant in contestants[:: -1 if turn % 2 else 1]:
                for size, seconds in contestant.call("take_turn").items():
                    contestant.outcome.seconds.setdefault(str(size), []).append(seconds)
    return Contest(workload, threads, describe_machine(), outcomes)


def _outcome_of_preparing(work: WorkFolder, engine: Engine, workload: str) -> Outcome:
    if failure := install_failure(work, engine):
        return Outcome(failure=failure)
    records = build_records(work, engine, workload)
    dropped = {name: record["failure"] for name, record in records.items() if "failure" in record}
    outcome = Outcome(dropped=dropped)
    outcome.build_seconds = max((r.get("seconds", 0) for r in records.values()), default=0)
    if records and len(dropped) == len(records) and not engine.interprets:
        outcome.failure = "; ".join(sorted(set(dropped.values())))
    return outcome


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = platform.machine()
    with suppress(KeyError):  # Arm lists none of these.
        name = f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']})"
    virtual = " virtual" if "hypervisor" in cpu.get("flags", "") else ""
    return (
        f"{name}, {len(os.sched_getaffinity(0))}{virtual} cores, ortboost on "
        f"{_native.active_target()}, {platform.system()}, Python {platform.python_version()}"
    )
