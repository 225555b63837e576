"""`ortboost profile`."""

import json
from collections.abc import Iterator
from pathlib import Path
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
    NaValuesOption,
    PlotOption,
    ShapeOption,
    convert_options,
    files_of_data,
    files_of_model,
    open_model,
    parse_shapes,
    read_data,
    stderr,
    table_options,
)
from ortboost._files import require_writable
from ortboost._onnx.ort_format import ONNX_START

if TYPE_CHECKING:
    from ortboost._traces.profile import Profile


def profile(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE [OTHER]", help="A model, or a trace of ONNX Runtime's profiler."
        ),
    ],
    compare: Annotated[
        bool, typer.Option("--compare", help="Set FILE and OTHER side by side.")
    ] = False,
    data: DataOption = None,
    keep: KeepOption = None,
    columns: ColumnsOption = None,
    na_values: NaValuesOption = None,
    header: HeaderFlag = None,
    decimal_comma: DecimalCommaFlag = False,
    shape: ShapeOption = None,
    rows: Annotated[
        int, typer.Option(min=1, help="The most rows in a batch, for a model with trees.")
    ] = 1000,
    threads: Annotated[int, typer.Option(min=1, help="Threads to run a model on.")] = 1,
    warmup: Annotated[
        int | None,
        typer.Option(min=0, help="Runs to leave out.", show_default="3 for a model, 1 for a trace"),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Rows in each table.")] = 10,
    plot: PlotOption = None,
    save_trace: Annotated[
        Path | None, typer.Option(help="Keep a model's trace, as for `ortboost draw --profile`.")
    ] = None,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show where a model's time goes, by operator type and by node."""
    from ortboost._cli.profile_tables import print_comparison, print_profile

    if len(files) != 1 + compare:
        raise typer.BadParameter("give one file, or two with --compare")
    if save_trace and save_trace.suffix.lower() != ".json":
        raise typer.BadParameter("name a .json file", param_hint="--save-trace")
    models = list(filter(_is_model, files))
    sizes = parse_shapes(shape or [])
    if (data or sizes) and not models:
        raise typer.BadParameter("only a model takes --data or --shape")
    if data and sizes:
        raise typer.BadParameter("--data has shapes of its own", param_hint="--shape")
    if save_trace and len(models) != 1:
        raise typer.BadParameter("give exactly one model", param_hint="--save-trace")
    for output in filter(None, (save_trace, plot)):
        model_files = (file for model in models for file in files_of_model(model))
        require_writable(output, [*files, *model_files, *files_of_data(data)])
    if plot:
        from ortboost._figures.profile import make_figure
        from ortboost._figures.saving import save_figure
    of_models: Iterator[Profile] = iter(())
    if models:
        from ortboost._traces.models import Settings, profile_models

        # With two models, the options are for whichever is a trainer's file.
        options = convert_options(inputs, dtype, missing, categories)
        takers = [model for model in models if _is_trainer_file(model)] or models
        sources = [open_model(model, options) if model in takers else model for model in models]
        table = table_options(keep, columns, na_values, header, decimal_comma)
        given = read_data(sources[0], data, table)
        settings = Settings(
            data, rows, threads, 3 if warmup is None else warmup, save_trace, given, sizes
        )
        with stderr.status("Running the model"):
            of_models = iter(profile_models(models, settings, sources))
    profiles = [
        next(of_models) if file in models else _read_trace(file, 1 if warmup is None else warmup)
        for file in files
    ]

    if as_json:
        documents = [each.to_json() for each in profiles]
        print(json.dumps(documents if compare else documents[0], indent=2))
    elif compare:
        print_comparison(profiles[0], profiles[1], top)
    else:
        print_profile(profiles[0], top)
    if plot:
        save_figure(make_figure(profiles), plot)


def _is_model(path: Path) -> bool:
    if path.suffix.lower() == ".onnx":
        return True
    if path.is_fifo():  # To look into a pipe would take the start off its trace.
        return False
    with path.open("rb") as file:
        return file.read(1) == ONNX_START or _is_trainer_file(path)


def _is_trainer_file(path: Path) -> bool:
    from ortboost._convert.sources import is_trainer_file

    return path.is_file() and is_trainer_file(path)


def _read_trace(trace: Path, warmup: int) -> "Profile":
    from rich.progress import Progress

    from ortboost._traces.profile import Profile
    from ortboost._traces.summary import summarize

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Reading the trace", total=trace.stat().st_size or None)
        summary = summarize(trace, warmup, lambda size: progress.advance(task, size))
    return Profile.of_trace(trace, summary)
