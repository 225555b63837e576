"""`ortboost predict`."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ortboost._cli.shared import (
    ColumnsOption,
    DecimalCommaFlag,
    HeaderFlag,
    JsonFlag,
    KeepOption,
    ModelArgument,
    describe_table,
    files_of_model,
    stderr,
)


class Engine(StrEnum):
    LOCAL = "local"
    RAY = "ray"


def predict(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(help="A Parquet file or folder, or a CSV file.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A .parquet or .csv file. With Ray, a new folder."),
    ],
    keep: KeepOption = None,
    columns: ColumnsOption = None,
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
    as_json: JsonFlag = False,
) -> None:
    """Score Parquet or CSV files, on this machine or on Ray."""
    if engine != Engine.RAY and (address or workers):
        raise typer.BadParameter("--address and --workers need --engine ray")
    if threads and workers and workers > threads:
        raise typer.BadParameter("each of the --workers needs one of the --threads")
    from ortboost._jobs import scoring
    from ortboost._onnx.model_files import load_model
    from ortboost._tables.sources import open_data
    from ortboost._units import format_quantity

    start = time.perf_counter()
    scoring.require_apart(output, data, *files_of_model(model))
    if engine == Engine.RAY:
        from ortboost._jobs import ray_engine

        ray_engine.require_folders(data, output)
    else:
        scoring.require_file_name(output)
    with stderr.status("Checking the files"):
        graph, reading = load_model(model), describe_table(keep, columns, header, decimal_comma)
        sources, selection = open_data(graph, data, reading)
    scoring.require_apart(output, *(source.path for source in sources))  # A folder may hold links.
    rows, cores = sum(source.rows for source in sources), threads or len(os.sched_getaffinity(0))
    plan = partial(scoring.Job.plan, graph, sources[0], selection, corrections=corrections)

    with ExitStack() as stack:
        advance = stack.enter_context(_progress_bar(rows))
        if engine == Engine.RAY:
            stack.enter_context(ray_engine.connected(address, max(cores, workers or 1)))
            workers, share = ray_engine.share_cores(threads, workers)
            ray_engine.run_on_ray(
                job := plan(threads=share), sources, output, workers, share, advance
            )
        else:
            scoring.run_here(job := plan(threads=1), sources, output, cores, advance)
        seconds = time.perf_counter() - start

    if as_json:
        facts = {"output": str(output), "columns": job.schema.names, "rows": rows}
        print(json.dumps(facts | {"seconds": seconds, "rows_per_second": rows / seconds}, indent=2))
    else:
        print(
            f"Wrote {rows:,} row{'s' * (rows != 1)} to {output} in "
            f"{format_quantity(seconds, 's')}: {rows / seconds:,.0f} rows per second."
        )


@contextmanager
def _progress_bar(rows: int) -> Iterator[Callable[[int], None]]:
    from rich.progress import Progress

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        yield partial(progress.advance, progress.add_task("Scoring", total=rows))
