"""`ortboost optimize` and `ortboost restore`."""

import json
import warnings
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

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
    ShapeOption,
    convert_options,
    files_of_data,
    files_of_model,
    is_table,
    open_model,
    parse_shapes,
    read_data_and_expectation,
    split_names,
    stderr,
    table_options,
)
from ortboost._columns import listed
from ortboost._files import is_same_file, require_writable

_Output = Annotated[
    Path,
    typer.Option("--output", "-o", help="The file to write.", dir_okay=False, show_default=False),
]

_HOW_TO_OPEN = """\
Wrote {path}. Open it with
    session = ortboost.InferenceSession({literal})
or with plain ONNX Runtime:
    options = ortboost.register(onnxruntime.SessionOptions())
    session = onnxruntime.InferenceSession({literal}, options)"""


class _Target(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def optimize(
    model: ModelArgument,
    output: _Output,
    data: DataOption = None,
    expect: Annotated[
        Path | None,
        typer.Option(
            help="Your own predictions for --data, to compare with: .npy, .npz, Parquet or CSV.",
            dir_okay=False,
            show_default=False,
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
    drop_zipmap: Annotated[
        bool, typer.Option("--drop-zipmap", help="Return probabilities as a matrix.")
    ] = False,
    free_batch: Annotated[
        bool, typer.Option("--free-batch", help="Let a model for one row take any number.")
    ] = False,
    fuse: Annotated[
        bool, typer.Option(help="Try fusing element-wise regions and other patterns.")
    ] = True,
    target: Annotated[
        _Target, typer.Option(help="Fuse only into operators with a kernel for this device.")
    ] = _Target.CPU,
    shape: ShapeOption = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help="Add shap_values or leaves to a trainer's model. Every run then computes them.",
            show_default=False,
        ),
    ] = None,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Rewrite or convert a model, check its answers, measure the gain and write the result."""
    from ortboost._inputs.samples import require_one_name_per_value
    from ortboost._onnx.column_names import stored_columns
    from ortboost._onnx.model_files import load_model, save_model
    from ortboost._optimize import optimizing
    from ortboost._optimize.report import Status

    sizes = parse_shapes(shape or [])
    if sizes and data:
        raise typer.BadParameter("--data has shapes of its own", param_hint="--shape")
    if expect and not data:
        raise typer.BadParameter("it needs the --data that it is for", param_hint="--expect")
    protected = [*_files_to_keep(model, output), *files_of_data(data), *filter(None, [expect])]
    require_writable(output, protected)
    source = open_model(model, convert_options(inputs, dtype, missing, categories))
    table = table_options(keep, columns, na_values, header, decimal_comma)
    if table.columns and not is_table(data):
        require_one_name_per_value(load_model(source), table.columns)
    # Without a table to apply them to, the columns' names are only stored.
    for_data = table if is_table(data) else replace(table, columns=None)
    rows, expected = read_data_and_expectation(source, data, expect, for_data)
    with stderr.status("Rewriting, checking and timing"):
        report = optimizing.optimize(
            source,
            rows,
            corrections=corrections,
            drop_zipmap=drop_zipmap,
            free_batch=free_batch,
            fuse=fuse,
            target=target,
            shape=sizes,
            expect=expected,
            outputs=split_names(outputs),
        )
    if report.status == Status.ANSWERS_DIFFER:
        ending = "Nothing was written."
    else:
        if table.columns:
            stored_columns(report.model, store=table.columns)
        save_model(report.model, output, protected)
        ending = _HOW_TO_OPEN.format(
            path=output, literal=json.dumps(str(output), ensure_ascii=False)
        )
        if report.status == Status.NOTHING_TO_GAIN and not outputs:
            ending = f"Wrote {output}, which is the same model."
        if table.columns:
            ending = f"Stored the names of the columns: {listed(table.columns)}.\n{ending}"
    print(report.to_json() if as_json else f"{report}\n\n{ending}")
    if as_json and report.check and report.check.doubt:
        warnings.warn(report.check.warning, stacklevel=1)
    if report.status == Status.ANSWERS_DIFFER:
        raise typer.Exit(1)


def restore(
    model: ModelArgument,
    output: _Output,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
) -> None:
    """Write a rewritten model, or a trainer's own, as standard ONNX, which needs no ortboost."""
    from ortboost._onnx.model_files import save_model
    from ortboost._optimize import rewriting

    source = open_model(model, convert_options(inputs, dtype, missing, categories))
    save_model(rewriting.restore(source), output, _files_to_keep(model, output))
    print(f"Wrote {output}.")


def _files_to_keep(model: Path, output: Path) -> list[Path]:
    """An ONNX model may replace itself, which `restore` can undo. A trainer's file may not."""
    from ortboost._convert.sources import is_trainer_file

    if is_same_file(model, output) and not is_trainer_file(model):
        return []
    return files_of_model(model)
