"""`ortboost predict`."""

import json
import time
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ortboost._cli.shared import (
    CategoriesOption,
    ColumnsOption,
    DecimalCommaFlag,
    DtypeOption,
    HeaderFlag,
    InputsOption,
    JsonFlag,
    KeepOption,
    MissingOption,
    ModelArgument,
    NaValuesOption,
    convert_options,
    stderr,
    table_options,
)
from ortboost._units import format_quantity

if TYPE_CHECKING:
    from ortboost._jobs.job import Advance
    from ortboost._jobs.predicting import Outcome
    from ortboost._tables.dataset import Dataset


class Engine(StrEnum):
    LOCAL = "local"
    RAY = "ray"


def predict(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(help="A Parquet or CSV file, or a folder of them.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A .parquet or .csv file. With Ray, a new folder."),
    ],
    explain: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Add each row's N strongest features and their SHAP values."
        ),
    ] = None,
    keep: KeepOption = None,
    columns: ColumnsOption = None,
    na_values: NaValuesOption = None,
    header: HeaderFlag = None,
    decimal_comma: DecimalCommaFlag = False,
    corrections: Annotated[
        bool, typer.Option(help="Correct the two-class forms that ONNX Runtime may misread.")
    ] = True,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Cores for the whole job.", show_default="all")
    ] = None,
    engine: Annotated[Engine, typer.Option(help="What runs the job.")] = Engine.LOCAL,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster's HOST:PORT.", show_default="start a Ray here")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Ray workers that share the cores.", show_default="one per core"),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the finished parts of a Ray job that stopped.")
    ] = False,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score Parquet or CSV files, on this machine or on Ray."""
    start = time.perf_counter()
    if engine != Engine.RAY and (address or workers or resume):
        raise typer.BadParameter("--address, --workers and --resume need --engine ray")
    if threads and workers and workers > threads:
        raise typer.BadParameter("each of the --workers needs one of the --threads")
    from rich.progress import Progress

    from ortboost._jobs import predicting

    table = table_options(keep, columns, na_values, header, decimal_comma)
    ray = predicting.RayOptions(address, workers, resume) if engine == Engine.RAY else None
    convert = convert_options(inputs, dtype, missing, categories)
    request = predicting.Request(
        model, data, output, table, corrections, threads, ray, convert, explain or 0
    )
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Checking the files", total=None)

        def start_progress(dataset: "Dataset") -> "Advance":
            progress.update(task, description="Scoring", total=dataset.rows)
            return partial(progress.advance, task)

        outcome = predicting.predict(request, start_progress)
    _print_outcome(outcome, output, time.perf_counter() - start, as_json)


def _print_outcome(outcome: "Outcome", output: Path, seconds: float, as_json: bool) -> None:
    dataset, rows = outcome.dataset, outcome.dataset.rows
    rate = (rows - outcome.resumed_rows) / outcome.scoring_seconds
    startup_seconds = seconds - outcome.scoring_seconds
    if as_json:
        facts = {
            "output": str(output),
            "features": dataset.features,
            "features_by": "position" if dataset.by_position else "name",
            "columns": outcome.columns,
            "rows": rows,
            "resumed_rows": outcome.resumed_rows,
            "seconds": seconds,
            "startup_seconds": startup_seconds,
            "scoring_seconds": outcome.scoring_seconds,
            "rows_per_second": rate,
        }
        print(json.dumps(facts, indent=2))
        return
    print(dataset.describe_features())
    resumed = f", {outcome.resumed_rows:,} of them from an earlier run" * bool(outcome.resumed_rows)
    print(f"Wrote {rows:,} row{'s' * (rows != 1)} to {output}{resumed}.")
    print(
        f"Starting and checking took {format_quantity(startup_seconds, 's')}, and scoring "
        f"{format_quantity(outcome.scoring_seconds, 's')}: {rate:,.0f} rows per second."
    )
