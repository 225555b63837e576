"""`ortboost bench`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ortboost._cli.shared import (
    CategoriesOption,
    ColumnsOption,
    DataOption,
    DecimalCommaFlag,
    DtypeOption,
    HeaderFlag,
    InputsOption,
    JsonFlag,
    KeepOption,
    MissingOption,
    ModelArgument,
    NaValuesOption,
    PlotOption,
    convert_options,
    files_of_data,
    files_of_model,
    open_model,
    read_data,
    stderr,
    stdout,
    table_options,
)
from ortboost._errors import OrtboostError
from ortboost._files import require_writable

if TYPE_CHECKING:
    from ortboost._inputs.user_data import UserData
    from ortboost._onnx.model_files import ModelSource
    from ortboost._optimize.batch_sizes import Point

_SAME_GRAPH = """\
ortboost replaces no node of this model, so both columns time the same graph.
To time fused operators, give the file that `ortboost optimize` writes."""


def bench(
    model: ModelArgument,
    data: DataOption = None,
    keep: KeepOption = None,
    columns: ColumnsOption = None,
    na_values: NaValuesOption = None,
    header: HeaderFlag = None,
    decimal_comma: DecimalCommaFlag = False,
    batch_sizes: Annotated[
        list[int] | None,
        typer.Option(
            "--batch-size",
            "-b",
            min=1,
            help="Rows in a call. Repeat it for several sizes.",
            show_default="1, 10, 100, 1000 and 10000",
        ),
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=1024, help="Threads of each session.")] = 1,
    plot: PlotOption = None,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time a model on stock ONNX Runtime, or in its trainer, and on ortboost, over batch sizes."""
    import onnxruntime

    if plot:  # A missing extra should not wait for the timing.
        from ortboost._figures.batch_sizes import make_figure
        from ortboost._figures.saving import save_figure

        require_writable(plot, [*files_of_model(model), *files_of_data(data)])
    source = open_model(model, convert_options(inputs, dtype, missing, categories))
    rows = read_data(source, data, table_options(keep, columns, na_values, header, decimal_comma))
    points, changes, baseline = _measure(source, rows, batch_sizes or [], threads)
    title = f"{model.name}, {threads} thread{'s' * (threads > 1)}"
    if as_json:
        facts = {"model": str(model), "onnxruntime": onnxruntime.__version__, "threads": threads}
        batches = [asdict(point) | {"speedup": point.speedup} for point in points]
        print(
            json.dumps(
                facts | {"rewritten": changes, "baseline": baseline, "batches": batches}, indent=2
            )
        )
    else:
        print(f"{title}, ONNX Runtime {onnxruntime.__version__}\n")
        _print_table(points, baseline)
        if not changes:
            print(f"\n{_SAME_GRAPH}")
        if any(point.wrong_rows is None for point in points):
            print("\nThe model's own randomness prevents a check of the answers.")
    if plot:
        save_figure(make_figure(points, title, baseline), plot)
    if wrong := max(point.wrong_rows or 0 for point in points):
        raise OrtboostError(f"the answers differ in {wrong:,} row{'s' * (wrong > 1)} of a batch")


def _measure(
    model: "ModelSource", data: "UserData | None", batch_sizes: list[int], threads: int
) -> tuple[list["Point"], bool, str]:
    from rich.progress import Progress

    from ortboost._optimize.batch_sizes import Sweep

    # A thread that redraws the bar would take the GIL from the calls on the clock.
    with Progress(
        console=stderr, transient=True, auto_refresh=False, disable=not stderr.is_terminal
    ) as progress:
        task = progress.add_task("Loading", total=None)
        sweep = Sweep(model, data, threads)
        sizes = sweep.batch_sizes(batch_sizes)
        points = []
        for done, rows in enumerate(sizes):
            label = f"Timing batches of {rows:,}" if rows else "Timing"
            progress.update(task, description=label, total=len(sizes), completed=done, refresh=True)
            points.append(sweep.measure(rows))
    return points, sweep.changes, sweep.baseline


def _print_table(points: list["Point"], baseline: str) -> None:
    from rich import box
    from rich.table import Column, Table

    from ortboost._units import format_quantity

    titles = ("Rows", baseline, "Spread", "ortboost", "Spread", "Speed-up")
    columns = (Column(title, justify="right", overflow="fold") for title in titles)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for point in points:
        cells = [point.label]
        for timing in (point.stock, point.ortboost):
            cells += [format_quantity(timing.seconds, "s"), f"{timing.spread:.0%}"]
        table.add_row(*cells, f"{point.speedup:.1f}x")
    stdout.print(table)
