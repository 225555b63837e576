"""The engine that runs a job on this machine's threads."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from ortboost._errors import OrtboostError
from ortboost._jobs.job import WRITERS, Advance, Job
from ortboost._tables.sources import Source


def require_file_name(output: Path) -> None:
    if output.suffix.lower() not in WRITERS or output.is_dir():
        raise OrtboostError(f"the output {output} must be a file named .parquet or .csv")


def run(job: Job, sources: Sequence[Source], output: Path, threads: int, advance: Advance) -> None:
    """Each thread scores whole batches, while this one reads ahead and writes in order."""

    def submitted() -> Iterator[Future[pa.RecordBatch]]:
        ahead: deque[Future[pa.RecordBatch]] = deque()
        for source in sources:
            for first_row, batch in job.selection.batches(source):
                ahead.append(pool.submit(job.score, source, first_row, batch))
                if len(ahead) > threads:
                    yield ahead.popleft()
        yield from ahead

    def results() -> Iterator[pa.RecordBatch]:
        for future in submitted():
            yield future.result()
            advance(len(future.result()))

    pa.set_cpu_count(threads)
    with ThreadPoolExecutor(threads) as pool:
        job.write(output, results())
