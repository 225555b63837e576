"""Time SHAP values beside the trainers and other engines, and update docs/benchmarks/shap.md."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.peers import explainers, report
from benchmarks.peers.contest import describe_machine
from benchmarks.peers.prepare import install_failure, prepare
from benchmarks.peers.process import EngineError, EngineProcess
from benchmarks.peers.roster import ENGINES, STOCK, Engine, WorkFolder

_ROOT = Path(__file__).parents[2]
_WORKER = explainers.__name__
WORKLOADS = ("xgb", "lgb", "cat", "rf")
ROWS, CHECKED_ROWS = 1000, 20
# Of the largest margin. Ours is what we promise, and theirs is that of the other benchmarks.
OUR_TOLERANCE, PEER_TOLERANCE = 1e-5, 1e-4
# An engine takes no further turn at a size once its turns there have taken this long.
ENOUGH_SECONDS = 10
CPU_LIMIT = 60


@dataclass(frozen=True)
class Entrant:
    engine: Engine
    opener: str
    """Its function in explainers.py."""
    threads: int = 1
    sizes: tuple[int, ...] = (ROWS, 1)
    """A slow engine that works row by row gets a smaller batch, which costs it the same per row."""


_BY_NAME = {engine.name: engine for engine in ENGINES}
_ON_AVX2 = Engine("ortboost_avx2", "ortboost, AVX2", "ortboost")
OURS = Entrant(_ON_AVX2, "open_ortboost_on_avx2")
NEW_XGBOOST = Engine(
    "xgboost_new", "XGBoost", "xgboost-cpu", ("xgboost",), requirements=("xgboost-cpu>=3.4",)
)
_WOODELF = ("woodelf-explainer", "shap", "scikit-learn", "xgboost-cpu", "lightgbm", "catboost")
ENTRANTS = (
    OURS,
    Entrant(
        replace(_ON_AVX2, name="ortboost_two", title="ortboost, AVX2, two threads"),
        OURS.opener,
        threads=2,
        sizes=(ROWS,),
    ),
    Entrant(Engine("ortboost", "ortboost, best instructions", "ortboost"), "open_ortboost"),
    Entrant(NEW_XGBOOST, "open_xgboost"),
    Entrant(_BY_NAME["xgboost"], "open_xgboost", sizes=(100, 1)),
    Entrant(_BY_NAME["lightgbm"], "open_lightgbm"),
    Entrant(_BY_NAME["catboost"], "open_catboost"),
    # For the boosters, shap calls their own code.
    Entrant(Engine("shap", "shap", "shap", ("sklearn",)), "open_shap", sizes=(20, 1)),
    Entrant(replace(_BY_NAME["onedal"], products=()), "open_onedal", sizes=(50, 1)),
    # It prepares the trees anew in each call, so one row would take as long as a batch.
    Entrant(
        Engine("woodelf", "Woodelf", "woodelf-explainer", requirements=_WOODELF),
        "open_woodelf",
        sizes=(ROWS,),
    ),
)
_REFERENCES = {
    "xgboost": explainers.open_xgboost,
    "lightgbm": explainers.open_lightgbm,
    "catboost": explainers.open_catboost,
    "sklearn": explainers.open_shap,
}


@dataclass
class Outcome:
    entrant: Entrant
    workload: str
    version: str = ""
    failure: str = ""
    error: float = 0
    first_call: float = 0
    seconds: dict[int, list[float]] = field(default_factory=dict)  # Per call, in each turn.

    @property
    def title(self) -> str:
        engine = self.entrant.engine
        return engine.title if engine.ours else f"{engine.title} {self.version}".strip()

    def per_row(self, is_batch: bool) -> float | None:
        size = self.entrant.sizes[0] if is_batch else 1
        return median(self.seconds[size]) / size if size in self.seconds else None


def expected_values(work: WorkFolder, workload: str) -> Path:
    """The trainer's values for the first rows, or shap's, with the expected value last."""
    model = work.model(STOCK, workload)
    if not (path := model.stem.with_suffix(".shap.npy")).exists():
        rows = model.rows()[:CHECKED_ROWS]
        values = _REFERENCES[model.library](model, 1)(rows)
        if values.shape == rows.shape:
            values = np.column_stack([values, model.estimator().predict(rows) - values.sum(axis=1)])
        np.save(path, values)
    return path


def run_contest(
    work: WorkFolder, workload: str, entrants: Sequence[Entrant], rounds: int
) -> list[Outcome]:
    """Time the engines in turns. A failure is remembered, since finding it may take a minute."""
    outcomes = [Outcome(entrant, workload) for entrant in entrants if entrant.engine.runs(workload)]
    with ExitStack() as stack:
        processes: dict[int, EngineProcess] = {}
        for turn in range(rounds):
            for place, outcome in enumerate(outcomes):
                engine, threads = outcome.entrant.engine, outcome.entrant.threads
                record = work.model(engine, workload).products / "explaining-failure.txt"
                known = record.read_text() if record.exists() else install_failure(work, engine)
                outcome.failure = outcome.failure or known
                if outcome.failure:
                    continue
                try:
                    if turn == 0:
                        process = EngineProcess(work.python(engine), threads, CPU_LIMIT, _WORKER)
                        processes[place] = stack.enter_context(process)
                        _load(process, outcome, work)
                    _take_turn(processes[place], outcome)
                except EngineError as error:
                    outcome.failure, outcome.seconds = str(error), {}
                    if not engine.ours:
                        record.parent.mkdir(parents=True, exist_ok=True)
                        record.write_text(outcome.failure)
                    processes[place].stop()
    return outcomes


def _load(process: EngineProcess, outcome: Outcome, work: WorkFolder) -> None:
    entrant, workload = outcome.entrant, outcome.workload
    model, expected = work.model(entrant.engine, workload), expected_values(work, workload)
    outcome.version = process.call("load", entrant.opener, entrant.engine.package, model, expected)
    if entrant.engine.ours:
        outcome.first_call = process.call("time_first_call")


def _take_turn(process: EngineProcess, outcome: Outcome) -> None:
    for size in outcome.entrant.sizes:
        turns = outcome.seconds.setdefault(size, [])
        if sum(turns) < ENOUGH_SECONDS:
            seconds, error = process.call("take_turn", size)
            if np.isnan(error):
                raise EngineError("some of its values are NaN")
            if error > (OUR_TOLERANCE if outcome.entrant.engine.ours else PEER_TOLERANCE):
                raise EngineError(f"its values are off by {error:.1g} of the largest margin")
            turns.append(seconds)
            outcome.error = max(outcome.error, error)


def _rows(outcomes: Sequence[Outcome]) -> Iterator[list[str]]:
    ours = next((outcome for outcome in outcomes if outcome.entrant == OURS), None)
    for outcome in outcomes:
        if outcome.failure:
            continue
        cells = [f"`{outcome.workload}`", outcome.title, f"{outcome.entrant.sizes[0]:,}"]
        for is_batch in (True, False):
            seconds, base = outcome.per_row(is_batch), ours and ours.per_row(is_batch)
            cells.append(report.figure(seconds * 1e6) if seconds else "")
            cells.append(f"{report.figure(seconds / base)}x" if seconds and base else "")
        turns = outcome.seconds[outcome.entrant.sizes[0]]
        spread = f"{(max(turns) - min(turns)) / median(turns):.0%}" if len(turns) > 1 else "1 turn"
        yield [*cells, spread, f"{outcome.error:.0e}" if outcome.error else "0"]


def markdown(contests: Sequence[Sequence[Outcome]]) -> str:
    outcomes = [outcome for contest in contests for outcome in contest]
    header = ["Workload", "Engine", "Batch", "µs a row", "Over ours", "1 row, µs", "Over ours"]
    rows = [row for contest in contests for row in _rows(contest)]
    firsts = [
        [f"`{outcome.workload}`", report.figure(outcome.first_call * 1e3)]
        for outcome in outcomes
        if outcome.entrant == OURS
    ]
    failures = [[o.title, f"`{o.workload}`", o.failure] for o in outcomes if o.failure]
    parts = [
        f"Machine: {describe_machine()}.",
        report.table([*header, "Spread", "Error"], rows, figures=True),
        "### The first call",
        report.table(["Workload", "ortboost's first row, ms"], firsts, figures=True),
        "### Missing results",
        report.table(["Engine", "Workload", "Reason"], failures),
    ]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    names = [entrant.engine.name for entrant in ENTRANTS]
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=_ROOT / "build/benchmark", help="where all is cached")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--engines", nargs="+", choices=names, default=names)
    add(
        "--rounds",
        type=int,
        default=5,
        help="the most turns of each engine (default: 5; 0 only prepares)",
    )
    add("--python", default=sys.executable, help="Python 3.12 or later, for the newest XGBoost")
    arguments = parser.parse_args()
    work, workloads = WorkFolder(arguments.work.resolve()), arguments.workloads
    entrants = [entrant for entrant in ENTRANTS if entrant.engine.name in arguments.engines]

    engines = [entrant.engine for entrant in entrants]
    engines = [replace(e, interpreter=arguments.python) if e == NEW_XGBOOST else e for e in engines]
    prepare(work, workloads, engines, CPU_LIMIT)
    for workload in workloads:
        expected_values(work, workload)
    if not arguments.rounds:
        return
    contests = [run_contest(work, workload, entrants, arguments.rounds) for workload in workloads]
    print(text := markdown(contests))
    if set(workloads) == set(WORKLOADS) and len(entrants) == len(ENTRANTS):
        report.replace_results(_ROOT / "docs/benchmarks/shap.md", text)
    if any(o.failure and o.entrant.engine.ours for contest in contests for o in contest):
        sys.exit("ortboost failed or gave wrong answers: see above")


if __name__ == "__main__":
    main()
