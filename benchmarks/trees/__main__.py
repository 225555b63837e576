"""Print Markdown tables of ortboost's tree operator against stock ONNX Runtime."""

import time
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import onnx
import typer

import ortboost
from benchmarks import workloads
from benchmarks.trees import shapes
from benchmarks.trees.loading import cost_of_opening, with_trees_repeated
from ortboost.passes.zipmap import drop_zipmaps
from ortboost.pipeline.comparison import compare
from ortboost.pipeline.measure import fresh_batches, time_in_turns, time_runners
from ortboost.pipeline.runtime import Feeds, Runner
from ortboost.pipeline.units import format_quantity
from ortboost.pipeline.user_data import read_samples

WORKLOADS = ("xgb", "xgb_multi", "lgb", "lgb_cat", "cat", "rf", "rfc", "iforest")
BATCHES = (1, 10, 100, 1_000, 10_000)


class Part(StrEnum):
    BATCHES = "batches"
    MILLION = "million"
    THREADS = "threads"
    LOADING = "loading"


class Contest:
    """A model on stock ONNX Runtime and on ortboost, with their answers checked."""

    def __init__(self, folder: Path, name: str) -> None:
        # A ZipMap would be most of what is timed.
        drop_zipmaps(original := onnx.load(folder / f"{name}.onnx"))
        self.rewritten = ortboost.rewrite(original)
        self.samples = read_samples(original, folder / f"{name}.npy")
        self.stock, self.ours = Runner(original, name), Runner(self.rewritten, name)
        for rows in BATCHES:
            feeds = self.samples.batch(0, rows)
            difference = compare(self.stock.outputs(feeds), self.ours.outputs(feeds))
            assert difference.rows == 0, f"{name}: {difference}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def seconds(value: float) -> str:
    return format_quantity(value, "s")


def batches(folder: Path, name: str) -> list[str]:
    contest = Contest(folder, name)
    cells, spreads = [], []
    for rows in BATCHES:
        stock, ours = time_runners([contest.stock, contest.ours], contest.samples, rows, 1.0)
        cells.append(f"**{stock.seconds / ours.seconds:.1f}x** {seconds(ours.seconds)}")
        spreads += [stock.spread, ours.spread]
    forest = ortboost.Forest(contest.rewritten)
    rows = [x for feeds in fresh_batches(contest.samples, 1) for x in feeds.values()]
    (direct,) = time_in_turns([forest.predict], rows, 0.3)
    return [f"`{name}`", *cells, f"{max(spreads):.0%}", seconds(direct.seconds)]


def million(folder: Path, name: str) -> list[str]:
    def once(runner: Runner, feeds: Feeds) -> float:
        start = time.perf_counter()
        runner.outputs(feeds)
        return time.perf_counter() - start

    contest = Contest(folder, name)
    feeds = contest.samples.batch(0, 1_000_000)
    stock, ours = once(contest.stock, feeds), once(contest.ours, feeds)
    return [f"`{name}`", seconds(stock), seconds(ours), f"**{stock / ours:.1f}x**"]


def threads(folder: Path, name: str) -> list[str]:
    contest = Contest(folder, name)
    runners = [contest.ours, Runner(contest.rewritten, name, threads=2)]
    one, two = time_runners(runners, contest.samples, 100_000, 3.0)
    gain = f"**{one.seconds / two.seconds:.2f}x**"
    return [f"`{name}`", seconds(one.seconds), seconds(two.seconds), gain]


def loading(folder: Path, names: Sequence[str], scratch: Path) -> Iterator[list[str]]:
    paths = {f"`{name}`": folder / f"{name}.onnx" for name in names}
    if "xgb" in names:
        for times in (10, 100):
            paths[f"`xgb` x {times}"] = path = scratch / f"{times}.onnx"
            onnx.save(with_trees_repeated(folder / "xgb.onnx", times), path)
    for label, path in paths.items():
        onnx.save(ortboost.rewrite(path), fast := scratch / "fast.onnx")
        costs = cost_of_opening(path), cost_of_opening(fast), cost_of_opening(path, on_the_fly=True)
        times = [seconds(cost[0]) for cost in costs]
        memory = [f"{held / 1e6:.0f} ({peak / 1e6:.0f})" for _, held, peak in costs]
        yield [label, *times, *memory]


def main(
    folder: Annotated[Path, typer.Argument(help="Where the trained models are kept.")],
    part: Annotated[list[Part] | None, typer.Option(help="By default, all.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="By default, all.")] = None,
) -> None:
    """Train what is missing, check the answers and print the tables of docs/tree-speed.md."""
    names = model or [*WORKLOADS, *shapes.SHAPES]
    standard = [name for name in names if name not in shapes.SHAPES]
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if not (folder / f"{name}.onnx").exists():
            workloads.main(folder, name) if name in standard else shapes.prepare(folder, name)

    parts = part or list(Part)
    if Part.BATCHES in parts:
        sizes = [f"{rows:,} row{'s' * (rows > 1)}" for rows in BATCHES]
        header = ["Model", *sizes, "Spread", "`Forest`, 1 row"]
        print_table(header, (batches(folder, name) for name in names))
    if Part.MILLION in parts:
        header = ["1,000,000 rows", "Stock", "ortboost", "Gain"]
        print_table(header, (million(folder, name) for name in standard))
    if Part.THREADS in parts:
        header = ["100,000 rows", "1 thread", "2 threads", "Gain"]
        print_table(header, (threads(folder, name) for name in standard))
    if Part.LOADING in parts:
        ways = ["Stock", "Rewritten file", "On the fly"]
        header = ["Opening", *ways, *(f"{way}, MB (peak)" for way in ways)]
        with TemporaryDirectory() as scratch:
            print_table(header, loading(folder, standard, Path(scratch)))


if __name__ == "__main__":
    typer.run(main)
