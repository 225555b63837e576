"""The engine that runs a job on Ray.

Each piece of the input is one task. Its worker reads it, scores it and writes one part, so no
features cross the network, and a piece that runs twice still appears once.
"""

import logging
import os
import secrets
import site
import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from ortboost._errors import OrtboostError
from ortboost._extras import needs_extra
from ortboost._jobs.job import Advance, Job
from ortboost._jobs.parts import PartsFolder, Piece
from ortboost._onnx.runtime import one_line_errors
from ortboost._tables.folders import find_files
from ortboost._tables.sources import Source

_MOST_ROWS_PER_PIECE = 1_000_000
_PIECES_PER_WORKER = 4
_MOST_ATTEMPTS = 3
_QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


def require_folders(data: Path, output: Path) -> None:
    if find_files(data).format == "csv":
        raise OrtboostError(f"Ray reads Parquet, and {data} is CSV: leave out --engine ray")
    if output.suffix.lower() == ".csv":
        raise OrtboostError(f"Ray writes a folder of Parquet files, so it cannot write {output}")
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise OrtboostError(f"the output {output} exists: name a new folder or an empty one")


@contextmanager
def connected(address: str | None, cores: int) -> Iterator[None]:
    """Join the cluster at `address`, or start a Ray that only this machine can reach."""
    # Ray prints when a worker dies, which would spoil a JSON report.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        stack.enter_context(_environment(RAY_USAGE_STATS_ENABLED="0"))
        if address is None:
            stack.enter_context(_kept_on_this_machine())
        with needs_extra("ray"):
            import ray

        stack.callback(ray.shutdown)
        if address is None:
            with one_line_errors("cannot start Ray"):
                ray.init("local", num_cpus=cores, num_gpus=0, include_dashboard=False, **_QUIET)
        else:
            with one_line_errors(f"cannot reach Ray at {address}"):
                ray.init(address, **_QUIET)
        yield


@contextmanager
def _kept_on_this_machine() -> Iterator[None]:
    """Set up the environment in which a new Ray neither listens to nor calls any other machine.

    Even with usage reports off, Ray asks the clouds' metadata services where it runs, unless the
    home folder describes a cluster. So it gets a home folder with an empty description. A release
    that ignores these settings still runs the job, in its usual way.
    """
    with TemporaryDirectory(prefix="ortboost-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
        with _environment(
            HOME=home,
            USERPROFILE=home,
            # Workers must still find the packages that are installed in the real home folder.
            PYTHONUSERBASE=site.getuserbase(),
            # Ray would make up an access token too, but announce it on every run.
            RAY_AUTH_TOKEN=secrets.token_hex(),
            # Ray reads this on import. Without it, even 127.0.0.1 becomes the public address.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        ):
            yield


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(earlier)


def share_cores(threads: int | None, workers: int | None) -> tuple[int, int]:
    """Return the number of workers and the threads of each. By default, each core is a worker."""
    import ray

    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    threads = threads or sum(cores) or workers or 1
    workers = workers or threads
    return workers, max(min(threads // workers, max(cores)), 1)


def run(
    job: Job,
    sources: Sequence[Source],
    output: Path,
    *,
    recipe: str,
    resume: bool,
    workers: int,
    threads: int,
    advance: Advance,
) -> int:
    """Write a folder of parts, and return how many of its rows an earlier run had scored."""
    rows = sum(source.file.rows for source in sources)
    least_rows = min(rows // (workers * _PIECES_PER_WORKER) + 1, _MOST_ROWS_PER_PIECE)
    folder = PartsFolder(output)
    with folder.collecting(resume):
        pieces = folder.cut(sources, least_rows, recipe)
        left = [piece for piece in pieces if not piece.is_done()]
        resumed_rows = rows - sum(piece.rows for piece in left)
        advance(resumed_rows)
        for piece in _score_on_workers(job, left, workers, threads):
            advance(piece.rows)
        if lost := next((piece for piece in left if not piece.is_done()), None):
            raise OrtboostError(
                f"the results for {lost} did not arrive: every node must see "
                f"{folder.path.parent} as the same folder"
            )
        parts = [piece.part for piece in pieces]
        if not parts:  # One file without rows still tells a reader the columns.
            parts = [folder.path / "empty.parquet"]
            job.write(parts[0], [])
        folder.finish(parts)
    return resumed_rows


def _score_on_workers(
    job: Job, pieces: Sequence[Piece], workers: int, threads: int
) -> Iterator[Piece]:
    """Yield each piece when it is done. After a failure, only those that have started finish.

    Ray's own retries are off, because it never counts a task that it killed for lack of memory.
    """
    import ray

    task = ray.remote(num_cpus=threads, max_retries=0)(_score)
    shared_job = ray.put(job)
    waiting = deque(pieces)
    running: dict[Any, Piece] = {}
    deaths: Counter[Path] = Counter()
    faults: list[str] = []
    while running or (waiting and not faults):
        while waiting and not faults and len(running) < workers:
            piece = waiting.popleft()
            running[task.remote(shared_job, piece, threads)] = piece
        (ready,), _ = ray.wait(list(running))
        piece = running.pop(ready)
        try:
            fault = ray.get(ready)
        except ray.exceptions.RayTaskError as error:
            fault = f"cannot score {piece}: {error.cause!r}"
        except ray.exceptions.RayError as error:
            deaths[piece.part] += 1
            if deaths[piece.part] < _MOST_ATTEMPTS:
                waiting.appendleft(piece)
                continue
            fault = (
                f"{_MOST_ATTEMPTS} workers died on {piece} ({type(error).__name__}). If they ran "
                "out of memory, try fewer --workers"
            )
        if fault:
            faults.append(fault)
        else:
            yield piece
    if faults:
        raise OrtboostError(faults[0])


def _score(job: Job, piece: Piece, threads: int) -> str | None:
    """Run on a worker. A fault in the data is returned, since Ray would wrap it in a traceback."""
    pa.set_cpu_count(threads)
    try:
        job.write(piece.part, job.score_all(piece.source))
    except (OrtboostError, OSError) as error:
        return str(error)
    return None
