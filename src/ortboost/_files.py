"""Writing output files. Every command writes through `replacing`, so that nothing is lost."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ortboost._errors import OrtboostError

# A write that fails for one of these reasons raises an error that names no file.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SCRATCH_PREFIX = ".ortboost-"


def require_writable(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of `inputs` under any name.

    Commands call this before their long work starts.
    """
    folder = behind_link(path).parent
    if not folder.is_dir():
        raise OrtboostError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise OrtboostError(f"cannot write {path}: the folder {folder} is read-only")
    if not path.exists():
        return
    if not (path.is_file() or path.is_dir()):
        raise OrtboostError(f"cannot write {path}: a file would replace this device or pipe")
    for source in inputs:
        if is_same_file(path, source):
            raise OrtboostError(f"the output {path} would overwrite the input {source}")
    if not os.access(path, os.W_OK):
        raise OrtboostError(f"cannot write {path}: it is read-only")


def is_same_file(first: Path, second: Path) -> bool:
    """Whether both paths exist and lead to one file, through links or in another letter case."""
    return first.exists() and second.exists() and first.samefile(second)


@contextmanager
def replacing(path: str | os.PathLike[str], inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a scratch path with the same name, which replaces `path` only if the block succeeds.

    The new file gets the old one's permissions. If `path` is a symbolic link, the link stays and
    its target is replaced. Files written beside the scratch path move beside `path`, before it.
    None of them may replace one of `inputs`.
    """
    require_writable(output := Path(path), inputs)
    # A rename is atomic only within one file system.
    parent = behind_link(output).parent
    with _blaming(output), tempfile.TemporaryDirectory("", _SCRATCH_PREFIX, parent) as folder:
        scratch = Path(folder, output.name)
        yield scratch
        companions = [file for file in Path(folder).iterdir() if file != scratch]
        for file in companions:
            require_writable(output.with_name(file.name), inputs)
        for file in (*companions, scratch):
            move_into_place(file, output.with_name(file.name))


def move_into_place(written: Path, output: Path) -> None:
    """Make a finished file the output, or a finished folder if the output is absent or empty."""
    target = behind_link(output)
    if written.is_file():
        # Otherwise a crash soon after the rename could leave neither the old file nor the new one.
        with written.open("rb+") as file:
            os.fsync(file.fileno())
    if target.exists():
        _copy_permissions(target, written)
        if target.is_dir() and written.is_dir():
            target.rmdir()  # Windows replaces no folder, not even an empty one.
    written.replace(target)


def behind_link(path: Path) -> Path:
    """Return the target of a symbolic link, which need not exist, and any other path as it is."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _copy_permissions(old: Path, new: Path) -> None:
    if hasattr(os, "chown"):  # Windows has none.
        status = old.stat()
        with suppress(OSError):  # Only root may give a file away, so the group goes first.
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)


@contextmanager
def _blaming(output: Path) -> Iterator[None]:
    """Make the errors of writing name the output, and not a scratch path that is gone."""
    try:
        yield
    except OSError as error:
        is_ours = error.errno in _NO_ROOM or _SCRATCH_PREFIX in str(error.filename)
        if error.errno is None or not is_ours:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(output)) from error
