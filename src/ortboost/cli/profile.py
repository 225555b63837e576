"""`ortboost profile`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ortboost.cli._shared import JsonFlag, stderr

if TYPE_CHECKING:
    from ortboost.profiling._report import Report


def profile(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE [OTHER]", help="An ONNX model, or a trace of ONNX Runtime's profiler."
        ),
    ],
    compare: Annotated[
        bool, typer.Option("--compare", help="Set FILE and OTHER side by side.")
    ] = False,
    warmup: Annotated[
        int | None,
        typer.Option(min=0, help="Runs to leave out.", show_default="3 for a model, 1 for a trace"),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Rows in each table.")] = 10,
    plot: Annotated[
        Path | None, typer.Option(help="Write the bars and the timeline to a .png or .svg file.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show where a model's time goes, by operator type and by node."""
    from ortboost.cli._profile_tables import print_comparison, print_report

    if len(files) != 1 + compare:
        raise typer.BadParameter("give one file, or two with --compare")
    if plot:
        if plot.suffix.lower() not in (".png", ".svg"):
            raise typer.BadParameter("name a .png or .svg file", param_hint="--plot")
        from ortboost.plot._report_figure import write_figure

    reports = [_read_trace(file, 1 if warmup is None else warmup) for file in files]
    if as_json:
        documents = [report.to_json() for report in reports]
        print(json.dumps(documents if compare else documents[0], indent=2))
    elif compare:
        print_comparison(reports[0], reports[1], top)
    else:
        print_report(reports[0], top)
    if plot:
        write_figure(reports, plot)


def _read_trace(trace: Path, warmup: int) -> "Report":
    from rich.progress import Progress

    from ortboost.profiling._report import Report
    from ortboost.profiling._summary import summarize

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Reading the trace", total=trace.stat().st_size)
        summary = summarize(trace, warmup, lambda size: progress.advance(task, size))
    return Report.of_trace(trace, summary)
