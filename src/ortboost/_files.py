"""Writing output files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ortboost._errors import OrtboostError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, which replaces `path` only if the block succeeds.

    Files written beside the scratch path move along with it, before it.
    """
    final = Path(path)
    if not final.parent.is_dir():
        raise OrtboostError(f"cannot write {final}: there is no folder {final.parent}")
    with tempfile.TemporaryDirectory(dir=final.parent, prefix=".ortboost-") as folder:
        scratch = Path(folder, final.name)
        yield scratch
        for written in sorted(scratch.parent.iterdir(), key=lambda file: file == scratch):
            written.replace(final.with_name(written.name))
