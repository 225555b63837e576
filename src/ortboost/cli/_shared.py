"""Options and consoles that several commands use."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from ortboost._files import require_writable


def _check_picture(path: Path | None) -> Path | None:
    if path:
        if path.suffix.lower() not in (".png", ".svg"):
            raise typer.BadParameter("name a .png or .svg file")
        require_writable(path)
    return path


ModelArgument = Annotated[Path, typer.Argument(help="An ONNX model.", show_default=False)]
DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data",
        help="Inputs, as .npy or .npz. By default they are drawn from the model's thresholds.",
        show_default=False,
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
