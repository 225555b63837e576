"""`ortboost explain`."""

import json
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
    NaValuesOption,
    PlotOption,
    convert_options,
    files_of_data,
    files_of_model,
    is_table,
    open_model,
    stderr,
    stdout,
    table_options,
)
from ortboost._files import require_writable
from ortboost._inputs.table_options import TableOptions

if TYPE_CHECKING:
    from ortboost._jobs.ranking import Ranking

# With more outputs than this, the table and the picture give only their sum.
_MOST_OUTPUTS_SHOWN = 6


def explain(
    model: Annotated[
        Path,
        typer.Argument(help="A file of XGBoost, LightGBM or CatBoost, or a converted model."),
    ],
    data: Annotated[
        Path, typer.Argument(help="Parquet or CSV, a folder of them, or a .npy or .npz file.")
    ],
    top: Annotated[
        int, typer.Option(min=1, help="How many features to print and draw. --json has all.")
    ] = 20,
    plot: PlotOption = None,
    keep: KeepOption = None,
    columns: ColumnsOption = None,
    na_values: NaValuesOption = None,
    header: HeaderFlag = None,
    decimal_comma: DecimalCommaFlag = False,
    threads: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Cores to use.", show_default="all")
    ] = None,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank a model's features by their mean absolute SHAP value on your data."""
    from rich.progress import Progress

    from ortboost._jobs.ranking import rank_features
    from ortboost._platform import available_cores

    table = table_options(keep, columns, na_values, header, decimal_comma)
    if not is_table(data) and table != TableOptions():
        raise typer.BadParameter("the options for Parquet and CSV need such a file as the data")
    if plot:  # A missing extra should not wait for the explaining.
        from ortboost._figures.ranking import make_figure
        from ortboost._figures.saving import save_figure

        require_writable(plot, [*files_of_model(model), *files_of_data(data)])
    source = open_model(model, convert_options(inputs, dtype, missing, categories))
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Explaining", total=None)
        ranking = rank_features(
            source,
            data,
            table if is_table(data) else None,
            threads or available_cores(),
            lambda done, rows: progress.update(task, completed=done, total=rows),
        )
    if ranking.note:
        stderr.print(ranking.note, soft_wrap=True)

    title = f"{model.name}, {ranking.rows:,} row{'s' * (ranking.rows != 1)}"
    by_output = ranking.outputs if 1 < len(ranking.outputs) <= _MOST_OUTPUTS_SHOWN else []
    if as_json:
        _print_json(ranking)
    else:
        print(f"{title}\n")
        _print_table(ranking, top, by_output)
    if plot:
        figure = make_figure(ranking.features[:top], ranking.strengths[:top], by_output, title)
        save_figure(figure, plot)


def _print_json(ranking: "Ranking") -> None:
    features = [
        {"name": name, "mean_absolute_value": sum(strengths), "by_output": strengths}
        for name, strengths in zip(ranking.features, ranking.strengths.tolist(), strict=True)
    ]
    facts = {"rows": ranking.rows, "outputs": ranking.outputs}
    facts |= {"expected_values": ranking.expected_values, "features": features}
    print(json.dumps(facts, indent=2))


def _print_table(ranking: "Ranking", top: int, by_output: list[str]) -> None:
    from rich import box
    from rich.table import Column, Table

    figures = (Column(t, justify="right", overflow="fold") for t in ("Mean |SHAP|", *by_output))
    table = Table(
        Column("Feature", overflow="fold"), *figures, box=box.SIMPLE_HEAD, show_edge=False
    )
    for name, strengths in zip(ranking.features[:top], ranking.strengths, strict=False):
        shown = [strengths.sum(), *strengths[: len(by_output)]]
        table.add_row(name, *(f"{value:#.4g}".removesuffix(".") for value in shown))
    stdout.print(table)
    if len(ranking.outputs) > 1:
        print(f"\nEach mean is summed over the {len(ranking.outputs):,} outputs.")
    if (others := len(ranking.features) - top) > 0:
        print(f"\nFor the other {others:,}, raise --top or give --json.")
