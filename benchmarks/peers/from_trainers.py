"""Time models that come straight from their trainers, and update docs/benchmarks/trainers.md.

It has three parts: converted models beside their ONNX exports, DataFrames beside the trainers and
lignum, and converting a file beside the trainer's own load.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

import ortboost
from benchmarks.peers import report
from benchmarks.peers.adapters import Model
from benchmarks.peers.contest import Contest, run_contest
from benchmarks.peers.prepare import prepare
from benchmarks.peers.roster import (
    BATCH_SIZES,
    ENGINES,
    ORTBOOST,
    STOCK,
    TABLE_TRAINERS,
    TRAINERS,
    Engine,
    WorkFolder,
)
from ortboost._verify.measure import time_in_turns

_ROOT = Path(__file__).parents[2]
_BY_NAME = {engine.name: engine for engine in ENGINES}
CONVERTED = Engine("ortboost_converted", "Converted", "ortboost")
FOREST, LIGNUM = _BY_NAME["ortboost_forest"], _BY_NAME["lignum"]
WORKLOADS = TRAINERS | TABLE_TRAINERS
FORMATS = {"xgboost": ("json", "ubj"), "lightgbm": ("txt",), "catboost": ("cbm", "json")}


def engines_of(workload: str) -> list[Engine]:
    if workload in TABLE_TRAINERS:
        return [FOREST, _BY_NAME[TABLE_TRAINERS[workload]], LIGNUM]
    return [CONVERTED, ORTBOOST]


def seconds(contest: Contest, engine: Engine, size: int) -> float | None:
    rounds = contest.outcomes[engine.name].seconds.get(str(size))
    return median(rounds) if rounds else None


def contest_rows(contests: Sequence[Contest]) -> Iterator[list[str]]:
    """For each batch size, our time and then our speed over each other engine."""
    for contest in contests:
        ours, *others = engines_of(contest.workload)
        cells = [f"`{contest.workload}`"]
        for size in (BATCH_SIZES[0], BATCH_SIZES[-1]):
            own, *theirs = (seconds(contest, engine, size) for engine in (ours, *others))
            cells.append(report.figure(own * (1e3 if size > 1 else 1e6)) if own else "")
            cells += [f"{report.figure(other / own)}x" if own and other else "" for other in theirs]
        yield cells


def trainers_load(library: str) -> Callable[[str], Any]:
    import catboost
    import lightgbm
    import xgboost

    return {
        "xgboost": lambda path: xgboost.Booster({"nthread": 1}, model_file=path),
        "lightgbm": lambda path: lightgbm.Booster(model_file=path),
        "catboost": lambda path: catboost.CatBoost().load_model(path, Path(path).suffix[1:]),
    }[library]


def saved_files(model: Model, folder: str) -> Iterator[Path]:
    """The model in each of its trainer's formats."""
    estimator = model.estimator()
    for suffix in FORMATS.get(model.library, ()):
        path = Path(folder, f"{model.stem.name}.{suffix}")
        options = {"format": suffix} if model.library == "catboost" else {}
        getattr(estimator, "booster_", estimator).save_model(str(path), **options)
        yield path


def load_rows(work: WorkFolder, workloads: Sequence[str]) -> Iterator[list[str]]:
    with TemporaryDirectory() as folder, threadpool_limits(1):
        for model in (work.model(STOCK, workload) for workload in workloads):
            for path in saved_files(model, folder):
                calls = [ortboost.convert, trainers_load(model.library)]
                ours, theirs = (t.seconds for t in time_in_turns(calls, [str(path)]))
                figures = map(report.figure, (ours * 1e3, theirs * 1e3, ours / theirs))
                yield [f"`{path.name}`", *figures]


def markdown(contests: Sequence[Contest], loads: Sequence[list[str]]) -> str:
    def table(chosen: dict[str, str], others: list[str]) -> str:
        header = ["Workload", "10,000 rows, ms", *others, "1 row, µs", *others]
        rows = contest_rows([contest for contest in contests if contest.workload in chosen])
        return report.table(header, rows, figures=True)

    failures = [
        [name, f"`{contest.workload}`", reason]
        for contest in contests
        for name, outcome in contest.outcomes.items()
        for reason in filter(None, {outcome.failure, *outcome.dropped.values()})
    ]
    parts = [
        f"Machine: {contests[0].machine}.",
        "### `Forest` on a DataFrame",
        table(TABLE_TRAINERS, ["Over the trainer", "Over lignum"]),
        "### A converted model beside its export",
        table(TRAINERS, ["Over the export"]),
        "### Converting a file",
        report.table(["File", "`convert`, ms", "The trainer's load, ms", "Ratio"], loads, True),
        "### Missing results",
        report.table(["Engine", "Workload", "Reason"], failures),
    ]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=_ROOT / "build/benchmark", help="where all is cached")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--rounds", type=int, default=9, help="turns of each engine (default: 9)")
    add("--build-limit", type=int, default=1800, help="seconds for each compile (default: 1800)")
    arguments = parser.parse_args()
    work, workloads = WorkFolder(arguments.work.resolve()), arguments.workloads

    for workload in workloads:
        prepare(work, [workload], engines_of(workload), arguments.build_limit)
    contests = [run_contest(work, w, 1, engines_of(w), arguments.rounds) for w in workloads]
    text = markdown(contests, list(load_rows(work, workloads)))
    print(text)
    if set(workloads) == set(WORKLOADS):
        report.replace_results(_ROOT / "docs/benchmarks/trainers.md", text)
    if any(c.outcomes[engines_of(c.workload)[0].name].failure for c in contests):
        sys.exit("ortboost failed or gave wrong answers: see above")


if __name__ == "__main__":
    main()
