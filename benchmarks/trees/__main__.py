"""Print Markdown tables of ortboost's tree operator against stock ONNX Runtime."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import onnx
import typer

import ortboost
from benchmarks import workloads
from benchmarks.trees import drawn, shapes
from benchmarks.trees.loading import cost_of_opening, with_trees_repeated
from ortboost._inputs.user_data import read_samples
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Feeds, Runner, session_options
from ortboost._passes.trees.replace import make_reference
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._units import format_quantity
from ortboost._verify.comparison import compare
from ortboost._verify.measure import POOL_SPIN_SECONDS, Timing, fresh_batches, time_in_turns

WORKLOADS = ("xgb", "xgb_multi", "lgb", "lgb_cat", "cat", "rf", "rfc", "iforest")
BATCHES = (1, 10, 32, 100, 1_000, 10_000)
BATCHES_OF_DRAWN = (1, 4, 16, 100, 1_000, 10_000)
BATCHES_ON_THREADS = (100, 300, 1_000, 100_000)
MOST_VALUES = 50_000_000  # In one batch.
DRAWN_MODELS, WORST_SHOWN = 100, 5

Call = Callable[[Feeds], object]


class Part(StrEnum):
    BATCHES = "batches"
    DRAWN = "drawn"
    ONE_ROW = "one-row"
    MILLION = "million"
    THREADS = "threads"
    LOADING = "loading"


class Contest:
    """A model on stock ONNX Runtime and on ortboost, with their answers checked."""

    def __init__(self, path: Path, rows: np.ndarray | None = None) -> None:
        # A ZipMap would be most of what is timed.
        drop_zipmaps(original := onnx.load(path))
        self.rewritten = ortboost.rewrite(original)
        self.samples = read_samples(original, path.with_suffix(".npy") if rows is None else rows)
        self.width = sum(array[0].size for array in self.samples.arrays.values())
        self.run_stock = partial(Runner(original, path.stem).session.run, None)
        self.run_ours = self.on_threads(1)
        self._run_reference = self.run_stock
        make_reference(corrected := load_model(original), corrections=True)
        if corrected != original:  # Stock misreads this form of two classes.
            self._run_reference = partial(Runner(corrected, path.stem).session.run, None)

    def batches(self, rows: int) -> list[Feeds]:
        """Return batches of fresh rows, after checking our answers to the first."""
        batches = fresh_batches(self.samples, rows)
        expected, found = self._run_reference(batches[0]), self.run_ours(batches[0])
        difference = compare({"": expected}, {"": found})
        assert difference.rows == 0, difference
        return batches

    def time(self, rows: int, seconds: float) -> list[Timing]:
        """Return stock's timing, and ours."""
        return time_in_turns([self.run_stock, self.run_ours], self.batches(rows), seconds)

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


def titles(sizes: Sequence[int]) -> list[str]:
    return [f"{rows:,} row{'s' * (rows > 1)}" for rows in sizes]


def gain(stock: Timing, ours: Timing) -> str:
    return f"**{stock.seconds / ours.seconds:.1f}x** {seconds(ours.seconds)}"


def batches(folder: Path, name: str) -> list[str]:
    contest = Contest(folder / f"{name}.onnx")
    cells, spreads = [], []
    for rows in BATCHES:
        if rows * contest.width > MOST_VALUES:
            cells.append("")
            continue
        stock, ours = contest.time(rows, 1.0)
        cells.append(gain(stock, ours))
        spreads += [stock.spread, ours.spread]
    return [f"`{name}`", *cells, f"{max(spreads):.0%}"]


def print_drawn(folder: Path) -> None:
    """Print how the gains of all drawn models are spread, and the models with the least."""
    gains = {}
    for model in map(drawn.draw, range(DRAWN_MODELS)):
        contest = Contest(*model.prepare(folder))
        timings = [contest.time(rows, 0) for rows in BATCHES_OF_DRAWN]
        gains[f"{model.seed}: {model}"] = [stock.seconds / ours.seconds for stock, ours in timings]

    def line(title: str, figures: Iterable[float]) -> list[str]:
        return [title, *(f"{figure:.2f}x" for figure in figures)]

    by_size = list(zip(*gains.values(), strict=True))
    summaries = {"Worst": min, "Median": statistics.median, "Best": max}
    lines = [line(title, map(summary, by_size)) for title, summary in summaries.items()]
    print_table([f"{DRAWN_MODELS} drawn models", *titles(BATCHES_OF_DRAWN)], lines)
    worst = sorted(gains, key=lambda name: min(gains[name]))[:WORST_SHOWN]
    print_table(["Seed and model", *titles(BATCHES_OF_DRAWN)], (line(m, gains[m]) for m in worst))


def one_row(folder: Path, name: str) -> list[str]:
    contest = Contest(folder / f"{name}.onnx")
    forest, (key,) = ortboost.Forest(contest.rewritten), contest.samples.arrays
    plain = partial(Runner(contest.rewritten, name).session.run, None)
    calls = [contest.run_stock, plain, contest.run_ours, lambda feeds: forest.predict(feeds[key])]
    stock, *others = time_in_turns(calls, contest.batches(1), 1.0)
    return [f"`{name}`", seconds(stock.seconds), *(gain(stock, other) for other in others)]


def million(folder: Path, name: str) -> list[str]:
    def once(call: Call) -> float:
        start = time.perf_counter()
        call(feeds)
        return time.perf_counter() - start

    contest = Contest(folder / f"{name}.onnx")
    (feeds,) = contest.batches(1_000_000)
    stock, ours = once(contest.run_stock), once(contest.run_ours)
    return [f"`{name}`", seconds(stock), seconds(ours), f"**{stock / ours:.1f}x**"]


def threads(folder: Path, name: str) -> list[str]:
    contest = Contest(folder / f"{name}.onnx")
    calls = [contest.run_ours, contest.on_threads(2)]
    cells = []
    for rows in BATCHES_ON_THREADS:
        one, two = time_in_turns(calls, fresh_batches(contest.samples, rows), 3, POOL_SPIN_SECONDS)
        cells.append(f"**{one.seconds / two.seconds:.2f}x** {seconds(one.seconds)}")
    return [f"`{name}`", *cells]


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
        header = ["Model", *titles(BATCHES), "Spread"]
        print_table(header, (batches(folder, name) for name in names))
    if Part.DRAWN in parts:
        print_drawn(folder)
    if Part.ONE_ROW in parts:
        header = ["One row", "Stock", "`register`", "`InferenceSession`", "`Forest`"]
        print_table(header, (one_row(folder, name) for name in standard))
    if Part.MILLION in parts:
        header = ["1,000,000 rows", "Stock", "ortboost", "Gain"]
        print_table(header, (million(folder, name) for name in standard))
    if Part.THREADS in parts:
        header = ["Two threads over one", *titles(BATCHES_ON_THREADS)]
        print_table(header, (threads(folder, name) for name in standard))
    if Part.LOADING in parts:
        ways = ["Stock", "Rewritten file", "On the fly"]
        header = ["Opening", *ways, *(f"{way}, MB (peak)" for way in ways)]
        with TemporaryDirectory() as scratch:
            print_table(header, loading(folder, standard, Path(scratch)))


if __name__ == "__main__":
    typer.run(main)
