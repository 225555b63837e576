"""Print Markdown tables of ortboost's tree operator against stock ONNX Runtime."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import onnx
import typer

import ortboost
from benchmarks import workloads
from benchmarks.trees import shapes
from benchmarks.trees.loading import cost_of_opening, with_trees_repeated
from ortboost._inputs.user_data import read_samples
from ortboost._onnx.runtime import Feeds, Runner, session_options
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._units import format_quantity
from ortboost._verify.comparison import compare
from ortboost._verify.measure import POOL_SPIN_SECONDS, Timing, fresh_batches, time_in_turns

WORKLOADS = ("xgb", "xgb_multi", "lgb", "lgb_cat", "cat", "rf", "rfc", "iforest")
BATCHES = (1, 10, 100, 1_000, 10_000)

Call = Callable[[Feeds], object]


class Part(StrEnum):
    BATCHES = "batches"
    ONE_ROW = "one-row"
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
        self.run_stock = partial(Runner(original, name).session.run, None)
        self.run_ours = self.on_threads(1)
        for rows in BATCHES:
            feeds = self.samples.batch(0, rows)
            difference = compare({"": self.run_stock(feeds)}, {"": self.run_ours(feeds)})
            assert difference.rows == 0, f"{name}: {difference}"

    def on_threads(self, threads: int) -> Call:
        return partial(
            ortboost.InferenceSession(self.rewritten, session_options(threads)).run, None
        )


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def seconds(value: float) -> str:
    return format_quantity(value, "s")


def gain(stock: Timing, ours: Timing) -> str:
    return f"**{stock.seconds / ours.seconds:.1f}x** {seconds(ours.seconds)}"


def batches(folder: Path, name: str) -> list[str]:
    contest = Contest(folder, name)
    cells, spreads = [], []
    for rows in BATCHES:
        calls = [contest.run_stock, contest.run_ours]
        stock, ours = time_in_turns(calls, fresh_batches(contest.samples, rows), 1.0)
        cells.append(gain(stock, ours))
        spreads += [stock.spread, ours.spread]
    return [f"`{name}`", *cells, f"{max(spreads):.0%}"]


def one_row(folder: Path, name: str) -> list[str]:
    contest = Contest(folder, name)
    forest, (key,) = ortboost.Forest(contest.rewritten), contest.samples.arrays
    plain = partial(Runner(contest.rewritten, name).session.run, None)
    calls = [contest.run_stock, plain, contest.run_ours, lambda feeds: forest.predict(feeds[key])]
    stock, *others = time_in_turns(calls, fresh_batches(contest.samples, 1), 2.0)
    return [f"`{name}`", seconds(stock.seconds), *(gain(stock, other) for other in others)]


def million(folder: Path, name: str) -> list[str]:
    def once(call: Call) -> float:
        start = time.perf_counter()
        call(feeds)
        return time.perf_counter() - start

    contest = Contest(folder, name)
    feeds = contest.samples.batch(0, 1_000_000)
    stock, ours = once(contest.run_stock), once(contest.run_ours)
    return [f"`{name}`", seconds(stock), seconds(ours), f"**{stock / ours:.1f}x**"]


def threads(folder: Path, name: str) -> list[str]:
    contest = Contest(folder, name)
    calls = [contest.run_ours, contest.on_threads(2)]
    one, two = time_in_turns(calls, [contest.samples.batch(0, 100_000)], 4.0, POOL_SPIN_SECONDS)
    return [f"`{name}`", seconds(one.seconds), gain(one, two)]


def loading(folder: Path, names: Sequence[str], scratch: Path) -> Iterator[list[str]]:
    paths = {f"`{name}`": folder / f"{name}.onnx" for name in names}
    if "xgb" in names:
        paths["`xgb` x 10"] = path = scratch / "tenfold.onnx"
        onnx.save(with_trees_repeated(folder / "xgb.onnx", 10), path)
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
    """Train what is missing, check the answers and print the tables of docs/benchmarks/trees.md."""
    names = model or [*WORKLOADS, *shapes.SHAPES]
    standard = [name for name in names if name not in shapes.SHAPES]
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if not (folder / f"{name}.onnx").exists():
            workloads.main(folder, name) if name in standard else shapes.prepare(folder, name)

    parts = part or list(Part)
    if Part.BATCHES in parts:
        sizes = [f"{rows:,} row{'s' * (rows > 1)}" for rows in BATCHES]
        header = ["Model", *sizes, "Spread"]
        print_table(header, (batches(folder, name) for name in names))
    if Part.ONE_ROW in parts:
        header = ["One row", "Stock", "`register`", "`InferenceSession`", "`Forest`"]
        print_table(header, (one_row(folder, name) for name in standard))
    if Part.MILLION in parts:
        header = ["1,000,000 rows", "Stock", "ortboost", "Gain"]
        print_table(header, (million(folder, name) for name in standard))
    if Part.THREADS in parts:
        header = ["100,000 rows", "1 thread", "2 threads"]
        print_table(header, (threads(folder, name) for name in standard))
    if Part.LOADING in parts:
        ways = ["Stock", "Rewritten file", "On the fly"]
        header = ["Opening", *ways, *(f"{way}, MB (peak)" for way in ways)]
        with TemporaryDirectory() as scratch:
            print_table(header, loading(folder, standard, Path(scratch)))


if __name__ == "__main__":
    typer.run(main)
