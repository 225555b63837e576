"""`ortboost predict` from start to end: check the files, plan the job and run it on an engine."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ortboost._convert.sources import ConvertOptions, identify
from ortboost._errors import OrtboostError
from ortboost._files import is_same_file, require_writable
from ortboost._inputs.table_options import TableOptions
from ortboost._jobs import local_engine, ray_engine
from ortboost._jobs.job import Advance, Job
from ortboost._onnx.model_files import external_files, load_model
from ortboost._platform import available_cores
from ortboost._tables.dataset import Dataset, open_dataset


@dataclass(frozen=True)
class RayOptions:
    address: str | None = None
    workers: int | None = None
    resume: bool = False


@dataclass(frozen=True)
class Request:
    model: Path
    data: Path
    output: Path
    table: TableOptions
    corrections: bool = True
    threads: int | None = None
    """The cores for the whole job. None takes all."""
    ray: RayOptions | None = None
    """None runs the job in this process."""
    convert: ConvertOptions | None = None
    explain: int = 0
    """How many of each row's strongest features to add."""


@dataclass(frozen=True)
class Outcome:
    dataset: Dataset
    columns: list[str]
    """The columns of the output."""
    scoring_seconds: float
    """The time to read, score and write, without the start and the checks before it."""
    resumed_rows: int = 0
    """The rows that an earlier run had scored."""


def predict(request: Request, start_progress: Callable[[Dataset], Advance]) -> Outcome:
    """Run a job. `start_progress` is called once the data has passed its checks."""
    model_files = [request.model, *external_files(request.model)]
    _require_apart(request.output, [request.data, *model_files])
    if request.ray:
        ray_engine.require_folders(request.data, request.output)
    else:
        local_engine.require_file_name(request.output)
    model = load_model(identify(request.model, request.convert))
    dataset = open_dataset(model, request.data, request.table)
    # A folder may hold links to files elsewhere.
    _require_apart(request.output, [source.file.path for source in dataset.sources])
    cores = request.threads or available_cores()

    if not request.ray:
        job = Job.plan(model, dataset, request.table, 1, request.corrections, request.explain)
        advance, start = start_progress(dataset), time.perf_counter()
        local_engine.run(job, dataset.sources, request.output, cores, advance)
        return Outcome(dataset, job.schema.names, time.perf_counter() - start)

    with ray_engine.connected(request.ray.address, max(cores, request.ray.workers or 1)):
        workers, threads = ray_engine.share_cores(request.threads, request.ray.workers)
        job = Job.plan(model, dataset, request.table, threads, request.corrections, request.explain)
        advance, start = start_progress(dataset), time.perf_counter()
        resumed_rows = ray_engine.run(
            job,
            dataset.sources,
            request.output,
            recipe=_recipe(request, model_files, dataset, job),
            resume=request.ray.resume,
            workers=workers,
            threads=threads,
            advance=advance,
        )
        return Outcome(dataset, job.schema.names, time.perf_counter() - start, resumed_rows)


def _require_apart(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse an output that would replace an input, or be read as one by the next job."""
    require_writable(output, inputs)
    for path in inputs:
        if path.is_dir() and any(is_same_file(path, above) for above in output.resolve().parents):
            raise OrtboostError(f"the output {output} is inside the input {path}")


def _recipe(request: Request, model_files: Sequence[Path], dataset: Dataset, job: Job) -> str:
    """Return a hash of all that decides the results, other than the rows themselves."""
    columns = [(field.name, str(field.type)) for field in job.schema]
    settings = request.table, request.convert, request.corrections, dataset.features, columns
    digest = hashlib.sha256(repr((metadata.version("ortboost"), settings)).encode())
    for path in model_files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
