"""Options and consoles that several commands use."""

import csv
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from ortboost._errors import OrtboostError
from ortboost._inputs.table_options import TableOptions

if TYPE_CHECKING:
    from ortboost._convert.sources import ConvertOptions
    from ortboost._inputs.user_data import UserData
    from ortboost._onnx.model_files import ModelSource
    from ortboost._onnx.runtime import Feeds

_MOST_TABLE_ROWS = 100_000


def _check_picture(path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".svg"):
        raise typer.BadParameter("name a .png or .svg file")
    return path


class Inputs(StrEnum):
    MATRIX = "matrix"
    COLUMNS = "columns"


class Dtype(StrEnum):
    FLOAT32 = "float32"
    FLOAT64 = "float64"


ModelArgument = Annotated[
    Path,
    typer.Argument(
        help="An ONNX model, or a file that XGBoost, LightGBM or CatBoost saved.",
        show_default=False,
    ),
]
_TRAINERS = "A trainer's own file"
InputsOption = Annotated[
    Inputs | None,
    typer.Option(
        "--inputs",
        help="Give the converted model one matrix, or an input for each column.",
        show_default="a matrix, unless it has categories",
        rich_help_panel=_TRAINERS,
    ),
]
DtypeOption = Annotated[
    Dtype | None,
    typer.Option(
        "--dtype",
        help="The type of the inputs that are numbers.",
        show_default="float64 for LightGBM, else float32",
        rich_help_panel=_TRAINERS,
    ),
]
MissingOption = Annotated[
    float | None,
    typer.Option(
        "--missing",
        help="The value that XGBoost was told to read as missing.",
        show_default="NaN",
        rich_help_panel=_TRAINERS,
    ),
]
CategoriesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--categories",
        metavar="NAME,...",
        help="LightGBM's category columns, where its file does not tell.",
        show_default=False,
        rich_help_panel=_TRAINERS,
    ),
]
DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data",
        help="Inputs: .npy, .npz, Parquet or CSV. By default, drawn from the model's thresholds.",
        show_default=False,
    ),
]
ShapeOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SIZE",
        help="A free dimension (batch=8) or a whole input (x=8x128). May be repeated.",
    ),
]
_TABLES = "Parquet and CSV"
KeepOption = Annotated[
    list[str] | None,
    typer.Option(
        "--keep",
        metavar="NAME,...",
        help="Columns that are not features. `predict` copies them to its output.",
        rich_help_panel=_TABLES,
    ),
]
ColumnsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--columns",
        metavar="NAME,...",
        help="The features, in the model's order. `optimize` stores these names in the model.",
        show_default="by the model's names, or in file order",
        rich_help_panel=_TABLES,
    ),
]
NaValuesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--na-values",
        metavar="TEXT,...",
        help="What a feature holds where its value is missing, such as NA.",
        show_default="only an empty cell",
        rich_help_panel=_TABLES,
    ),
]
HeaderFlag = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        help="Whether a CSV file starts with names.",
        show_default="detected",
        rich_help_panel=_TABLES,
    ),
]
DecimalCommaFlag = Annotated[
    bool,
    typer.Option(
        "--decimal-comma", help="A CSV file writes 12,5 for 12.5.", rich_help_panel=_TABLES
    ),
]
PlotOption = Annotated[
    Path | None,
    typer.Option("--plot", help="Draw the report in a .png or .svg file.", callback=_check_picture),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]

# Markup is off because names from users' models are printed.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def table_options(
    keep: list[str] | None,
    columns: list[str] | None,
    na_values: list[str] | None,
    header: bool | None,
    decimal_comma: bool,
) -> TableOptions:
    """Gather the options for tables."""
    return TableOptions(
        split_names(keep),
        split_names(columns) or None,
        split_names(na_values),
        header,
        decimal_comma,
    )


def convert_options(
    inputs: Inputs | None, dtype: Dtype | None, missing: float | None, categories: list[str] | None
) -> "ConvertOptions":
    """Gather the options for a trainer's own file."""
    from ortboost._convert.sources import ConvertOptions

    names = split_names(categories) or None
    return ConvertOptions(inputs and inputs.value, dtype and dtype.value, missing, names)


def open_model(path: Path, options: "ConvertOptions") -> "ModelSource":
    """Return the model as everything that takes one does, with the options attached."""
    from ortboost._convert.sources import identify

    return identify(path, options)


def split_names(options: list[str] | None) -> tuple[str, ...]:
    """Names are listed as in a CSV line, with the same quoting."""
    lines = (line for option in options or () for line in option.splitlines(keepends=True))
    return tuple(name for row in csv.reader(lines, skipinitialspace=True) for name in row)


def parse_shapes(options: list[str]) -> dict[str, list[int]]:
    shapes = {}
    for entry in (entry for option in options for entry in re.split(r",(?=[^,]*=)", option)):
        if not (match := re.fullmatch(r"(.+)=(\d+(?:[x,]\d+)*)", entry.strip())):
            rule = f"write DIMENSION=8 or INPUT=8x128, not {entry!r}"
            raise typer.BadParameter(rule, param_hint="--shape")
        shapes[match[1]] = [int(size) for size in re.split("[x,]", match[2])]
    return shapes


def files_of_model(model: Path) -> list[Path]:
    """Return a model's file and those of its external data."""
    from ortboost._onnx.model_files import external_files

    return [model, *external_files(model)] if model.is_file() else [model]


def files_of_data(data: Path | None) -> list[Path]:
    """Return the file that `--data` names, or the files that are read from its folder."""
    if data and data.is_dir():
        from ortboost._tables.folders import find_files

        return find_files(data).files
    return [data] if data else []


def is_table(data: Path | None) -> bool:
    return data is not None and data.suffix.lower() not in (".npy", ".npz")


def read_data(
    model: "ModelSource", data: Path | None, options: TableOptions
) -> "Path | Feeds | None":
    """Return `--data` as `optimize` takes it: a NumPy file, or the first rows of a table."""
    return read_data_and_expectation(model, data, None, options)[0]


def read_data_and_expectation(
    model: "ModelSource", data: Path | None, expect: Path | None, options: TableOptions
) -> tuple["Path | Feeds | None", "UserData | None"]:
    """Return `--data`, and the predictions of `--expect` for the rows that are used of it."""
    from ortboost._inputs.user_data import read_samples
    from ortboost._onnx.model_files import load_model

    if data is None or not is_table(data):
        if options != TableOptions():
            raise typer.BadParameter("the options for Parquet and CSV need such a file as --data")
        if data is None or expect is None or not is_table(expect):
            return data, expect
        rows = read_samples(load_model(model), data).rows
        return data, _read_expectation(expect, rows, rows, options)
    from ortboost._tables.dataset import open_dataset, read_arrays

    loaded = load_model(model)
    dataset = open_dataset(loaded, data, options)
    if not dataset.rows:
        raise OrtboostError(f"{data} has no rows")
    if dataset.by_position:
        stderr.print(dataset.describe_features(), soft_wrap=True)
    if dataset.rows > _MOST_TABLE_ROWS:
        stderr.print(f"Using the first {_MOST_TABLE_ROWS:,} of {dataset.rows:,} rows.")
    expected = expect and _read_expectation(expect, dataset.rows, _MOST_TABLE_ROWS, options)
    return read_arrays(loaded, dataset, options, _MOST_TABLE_ROWS), expected


def _read_expectation(path: Path, rows: int, most_rows: int, options: TableOptions) -> "Feeds":
    """Read the predictions for data of so many rows, and return the first of them."""
    if is_table(path):
        from ortboost._tables.predictions import read_predictions

        arrays = read_predictions(path, rows, options)
    else:
        from ortboost._inputs.user_data import load_arrays

        loaded = load_arrays(path)
        arrays = loaded if isinstance(loaded, dict) else {"": loaded}
    # An array of another length is left whole, to be refused with its own shape.
    return {name: x[:most_rows] if x.shape[:1] == (rows,) else x for name, x in arrays.items()}
