"""Writing output files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ortboost._errors import OrtboostError


def require_writable(path: Path) -> None:
    """Refuse a path that cannot be replaced. Commands ask before their long work starts."""
    if not path.parent.is_dir():
        raise OrtboostError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise OrtboostError(f"cannot write {path}: the folder {path.parent} is read-only")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise OrtboostError(f"cannot write {path}: a file would replace this device or pipe")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, which replaces `path` only if the block succeeds.

    Files written beside the scratch path move along with it, before it.
    """
    require_writable(final := Path(path))
    with tempfile.TemporaryDirectory(dir=final.parent, prefix=".ortboost-") as folder:
        scratch = Path(folder, final.name)
        yield scratch
        for written in sorted(scratch.parent.iterdir(), key=lambda file: file == scratch):
            written.replace(final.with_name(written.name))
