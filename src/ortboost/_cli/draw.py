"""`ortboost draw`."""

from pathlib import Path
from typing import Annotated

import typer

from ortboost._cli.shared import (
    CategoriesOption,
    DtypeOption,
    InputsOption,
    MissingOption,
    ModelArgument,
    convert_options,
    files_of_model,
    open_model,
)
from ortboost._files import require_writable


def draw(
    model: ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .svg, .png, .pdf or .dot file. Without it, DOT text is printed.",
        ),
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(help="A trace of the model, to shade nodes by their time.")
    ] = None,
    inputs: InputsOption = None,
    dtype: DtypeOption = None,
    missing: MissingOption = None,
    categories: CategoriesOption = None,
) -> None:
    """Draw a model's graph: operators, types and shapes, subgraphs and forests."""
    from ortboost.plot import draw_model

    if output:
        require_writable(output, [*files_of_model(model), *filter(None, [profile])])
    source = open_model(model, convert_options(inputs, dtype, missing, categories))
    drawing = draw_model(source, output, profile=profile)
    if output is None:
        typer.echo(drawing.source.encode(), nl=False)  # DOT is UTF-8, whatever the console is.
