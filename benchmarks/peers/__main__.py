"""Time ortboost beside its peers and update docs/benchmarks/peers.md. Run by `make benchmark`."""

import argparse
import sys
from itertools import product
from pathlib import Path
from time import monotonic

from benchmarks.peers import report
from benchmarks.peers.chart import draw_chart
from benchmarks.peers.contest import Contest, run_contest
from benchmarks.peers.prepare import is_prepared, prepare
from benchmarks.peers.roster import ENGINES, STOCK, THREAD_COUNTS, TRAINERS, Engine, WorkFolder

_ROOT = Path(__file__).parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("step", nargs="?", choices=["prepare", "time", "report"], help="only this step")
    add("--work", type=Path, default=_ROOT / "build/benchmark", help="where all is cached")
    add("--workloads", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    names = [engine.name for engine in ENGINES]
    add("--engines", nargs="+", choices=names, default=names, help="ONNX Runtime always runs")
    add("--threads", nargs="+", type=int, choices=THREAD_COUNTS, default=THREAD_COUNTS)
    add("--rounds", type=int, default=5, help="turns of each engine (default: 5)")
    add("--build-limit", type=int, default=1800, help="seconds for each compile (default: 1800)")
    add("--resume", action="store_true", help="keep the timings that are already there")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    return arguments


def time_all(work: WorkFolder, engines: list[Engine], arguments: argparse.Namespace) -> None:
    for engine, workload in product(engines, arguments.workloads):
        if engine.runs(workload) and not is_prepared(work, engine, workload):
            sys.exit(f"{engine.title} is not ready for {workload}: run the prepare step first")
    if not arguments.resume:  # So that resuming an interrupted run cannot pick up older timings.
        for workload, threads in product(arguments.workloads, arguments.threads):
            work.result(workload, threads).unlink(missing_ok=True)
    for workload, threads in product(arguments.workloads, arguments.threads):
        path = work.result(workload, threads)
        entered = [engine for engine in engines if engine.runs(workload)]
        if path.exists() and {e.name for e in entered} <= Contest.load(path).outcomes.keys():
            continue
        started = monotonic()
        run_contest(work, workload, threads, entered, arguments.rounds).save(path)
        print(f"{workload}, threads={threads}: {monotonic() - started:.0f} s", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    work = WorkFolder(arguments.work.resolve())
    engines = [e for e in ENGINES if e.name in arguments.engines or e is STOCK]
    if arguments.step in (None, "prepare"):
        prepare(work, arguments.workloads, engines, arguments.build_limit)
    if arguments.step in (None, "time"):
        time_all(work, engines, arguments)
    if arguments.step == "prepare":
        return

    paths = [work.result(*key) for key in product(arguments.workloads, arguments.threads)]
    if missing := [path for path in paths if not path.exists()]:
        sys.exit(f"there is no {missing[0]}: run the time step first")
    results = report.Results([Contest.load(path) for path in paths])
    text = report.markdown(results)
    print(text)
    if results.is_complete:
        chart = "![The speed of each engine, relative to stock ONNX Runtime](peers.svg)"
        report.replace_results(
            _ROOT / "docs/benchmarks/peers.md", f"{chart}\n\n## Results\n\n{text}"
        )
        draw_chart(results, _ROOT / "docs/benchmarks/peers.svg")
    if any(engine.ours for engine, _, _ in results.failures()):
        sys.exit("ortboost failed or gave wrong answers: see above")


main()
