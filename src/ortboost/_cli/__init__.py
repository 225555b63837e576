"""The `ortboost` command. Each subcommand's module parses arguments and prints, nothing more.

Those modules import their heavy dependencies inside the command, so that `--help` is quick.
"""

import io
import signal
import sys
import warnings

import typer

from ortboost._cli import bench, draw, explain, info, optimize, predict, profile
from ortboost._errors import OrtboostError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(optimize.optimize)
app.command()(optimize.restore)
app.command()(predict.predict)
app.command()(explain.explain)
app.command()(info.info)
app.command()(bench.bench)
app.command()(profile.profile)
app.command()(draw.draw)


@app.callback()
def _overview() -> None:
    """Make trained models run faster on stock ONNX Runtime."""


def main() -> None:
    """Run the command line. Exit 0 when done, 1 on failure and 2 on misuse."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    # A request to stop becomes an exception, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Reports hold users' names, which the console's encoding may lack.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="ortboost")
    except OrtboostError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
