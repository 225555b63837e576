"""Writing the pictures of the commands."""

import warnings
from pathlib import Path

from ortboost._extras import needs_extra
from ortboost._files import replacing

with needs_extra("plot"):
    import matplotlib
    from matplotlib.figure import Figure


def save_figure(figure: Figure, path: Path) -> None:
    """Write a whole file or none, in the format that the suffix names. An SVG keeps its text."""
    with (
        replacing(path) as scratch,
        matplotlib.rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # One for each letter of a name.
        figure.savefig(scratch)
