"""The engine that runs a job on Ray Data.

A row of the dataset is a piece of the input. A worker reads it, scores it and writes one file that
is named after it, so no features cross the network and a piece that Ray retries appears once.
"""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from ortboost._errors import OrtboostError
from ortboost._extras import needs_extra
from ortboost._files import replacing
from ortboost._jobs.scoring import Advance, Job
from ortboost._onnx.runtime import one_line_errors
from ortboost._tables.parquet_files import ParquetRows
from ortboost._tables.sources import Source, is_csv

_MOST_ROWS_PER_PIECE = 1_000_000
_PIECES_PER_WORKER = 4
_QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


def require_folders(data: Path, output: Path) -> None:
    if is_csv(data):
        raise OrtboostError(f"Ray reads Parquet, and {data} is CSV: leave out --engine ray")
    if output.suffix.lower() == ".csv":
        raise OrtboostError(f"Ray writes a folder of Parquet files, so it cannot write {output}")
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise OrtboostError(f"the output {output} exists: name a new folder or an empty one")


@contextmanager
def connected(address: str | None, cores: int) -> Iterator[None]:
    """Join the cluster at `address`, or start a Ray that only this machine can reach."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        # Ray reads this on import. Without it, even 127.0.0.1 is swapped for the public address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with needs_extra("ray"):
        import ray
        import ray.data

    # Ray prints when a worker dies, which would spoil a JSON report.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        stack.callback(ray.shutdown)
        if address is None:
            # With the dashboard and usage reports both off, Ray still starts their process, which
            # asks the clouds' metadata services where it is. No option prevents that.
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
            with one_line_errors("cannot start Ray"):
                ray.init("local", num_cpus=cores, num_gpus=0, include_dashboard=False, **_QUIET)
        else:
            with one_line_errors(f"cannot reach Ray at {address}"):
                ray.init(address, **_QUIET)
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield


def share_cores(threads: int | None, workers: int | None) -> tuple[int, int]:
    """Return the number of workers and the threads of each. By default, each core is a worker."""
    import ray

    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    threads = threads or sum(cores) or workers or 1
    workers = workers or threads
    return workers, max(min(threads // workers, max(cores)), 1)


def run_on_ray(
    job: Job, sources: list[Source], output: Path, workers: int, threads: int, advance: Advance
) -> None:
    import ray.data

    rows = sum(source.rows for source in sources)
    least_rows = min(rows // (workers * _PIECES_PER_WORKER) + 1, _MOST_ROWS_PER_PIECE)
    pieces = [
        replace(piece, path=piece.path.absolute())
        for source in sources
        if isinstance(source, ParquetRows)
        for piece in source.split(least_rows)
    ]
    with replacing(output) as folder:
        folder.mkdir()
        if not pieces:
            job.write(_part(folder, 0), [])
            return
        numbers = ray.data.from_items(list(range(len(pieces))), override_num_blocks=len(pieces))
        reports = numbers.map_batches(
            _Worker,
            fn_constructor_args=(job, pieces, folder.absolute()),
            compute=ray.data.ActorPoolStrategy(size=min(workers, len(pieces))),
            batch_size=None,
            num_cpus=threads,
        )
        for report in _finished(reports):
            if report["fault"]:
                raise OrtboostError(report["fault"])
            advance(int(report["rows"]))
        for leftover in folder.glob(".*"):  # The scratch folders of workers that died.
            shutil.rmtree(leftover)
        if (written := sum(pq.read_metadata(file).num_rows for file in folder.iterdir())) != rows:
            raise OrtboostError(
                f"{written:,} of {rows:,} rows arrived: every node must see {output.parent} as the "
                "same folder"
            )


def _finished(reports: Any) -> Iterator[dict[str, Any]]:
    with one_line_errors("the job failed on Ray"):
        yield from reports.iter_rows()


def _part(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.parquet"


class _Worker:
    def __init__(self, job: Job, pieces: list[ParquetRows], folder: Path) -> None:
        import ray

        self._job, self._pieces, self._folder = job, pieces, folder
        pa.set_cpu_count(int(ray.get_runtime_context().get_assigned_resources()["CPU"]))

    def __call__(self, numbers: dict[str, Any]) -> dict[str, list[Any]]:
        reports = [self._score(int(number)) for number in numbers["item"]]
        return {"rows": [rows for rows, _ in reports], "fault": [fault for _, fault in reports]}

    def _score(self, number: int) -> tuple[int, str]:
        """A fault in the data is returned, since Ray would wrap it in a traceback."""
        job, piece = self._job, self._pieces[number]
        results = (job.score(piece.path, *found) for found in job.selection.batches(piece))
        try:
            job.write(_part(self._folder, number), results)
        except (OrtboostError, OSError) as error:
            return 0, str(error)
        return piece.rows, ""
