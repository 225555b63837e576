"""Running models under ONNX Runtime's profiler, on the inputs that `optimize` would use."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime
from onnx import GraphProto, ModelProto

from ortboost import _passes
from ortboost._errors import OrtboostError
from ortboost._files import replacing
from ortboost._inputs.random_rows import draw_samples
from ortboost._inputs.samples import Samples, model_inputs
from ortboost._inputs.sizes import Sizes
from ortboost._inputs.user_data import read_samples
from ortboost._onnx.graphs import subgraphs
from ortboost._onnx.model_files import as_ort_input, load_model
from ortboost._onnx.providers import provider_of
from ortboost._onnx.runtime import Feeds, one_line_errors, session_options
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees.replace import TreeDecision
from ortboost._traces.graph_names import traced_nodes
from ortboost._traces.labels import count
from ortboost._traces.report import FOREST_OPERATORS, Report
from ortboost._traces.summary import Node, Summary, summarize
from ortboost._verify.measure import fresh_batches

_SECONDS = 1.0
_MIN_RUNS, _MAX_RUNS = 5, 200
_DRAWN_ROWS = 10_000
_INPUTS_DESCRIBED = 3

_NodeKey = tuple[tuple[str, ...], str]
"""A node's path in a trace, and its operator type."""


@dataclass(frozen=True)
class Settings:
    data: Path | None
    rows: int
    """The most rows in a batch, for a model that has rows."""
    threads: int
    warmup: int
    keep_trace: Path | None = None
    inputs: Path | Feeds | None = None
    """What `data` holds, if the caller has read it."""
    sizes: Sizes | None = None


class ModelProfiler:
    """Profiles models in turn. Those with the same inputs get the same values, to be compared."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._samples: Samples | None = None

    def profile(self, path: Path) -> Report:
        settings = self._settings
        model = load_model(path)
        rewritten = load_model(model)
        decisions = _passes.apply(rewritten, _passes.Options(fuse_for=provider_of("cpu")))
        _require_runnable(path, decisions)

        samples = self._samples_for(rewritten)
        batches = fresh_batches(samples, samples.fixed_rows or min(settings.rows, samples.rows))
        with TemporaryDirectory() as folder:
            trace = _record(model, path, batches, settings, Path(folder))
            summary = summarize(trace, settings.warmup)
            if settings.keep_trace:
                with replacing(settings.keep_trace) as scratch:
                    shutil.move(trace, scratch)
        replaceable = _replaceable(summary, model, rewritten, decisions)
        return Report(path, summary, replaceable, _describe(batches[0], settings))

    def _samples_for(self, model: ModelProto) -> Samples:
        if self._settings.data:
            return read_samples(model, self._settings.inputs or self._settings.data)
        if self._samples is None or self._samples.inputs != model_inputs(model):
            rows = max(self._settings.rows, _DRAWN_ROWS)
            self._samples = draw_samples(model, rows, self._settings.sizes, typical=True)
        return self._samples


def _require_runnable(path: Path, decisions: Sequence[Decision]) -> None:
    for decision in decisions:
        if isinstance(decision, TreeDecision) and decision.stock_cannot_run:
            raise OrtboostError(
                f"ONNX Runtime cannot run {decision.op_type} {decision.node!r} of {path}: "
                f"{decision.stock_cannot_run}. Profile what `ortboost optimize` writes instead"
            )


def _record(
    model: ModelProto, path: Path, batches: Sequence[Feeds], settings: Settings, folder: Path
) -> Path:
    options = session_options(settings.threads)
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")
    with as_ort_input(model) as stored, one_line_errors(f"ONNX Runtime cannot open {path}"):
        session = onnxruntime.InferenceSession(stored, options, ["CPUExecutionProvider"])
    inputs = "these inputs" if settings.data else "drawn inputs, so pass --data or --shape"
    try:
        with one_line_errors(f"{path} fails on {inputs}"):
            for run in _runs(settings.warmup):
                session.run(None, batches[run % len(batches)])
    finally:
        trace = Path(session.end_profiling())
    return trace


def _runs(warmup: int) -> Iterator[int]:
    """Number the runs: the warm-up, and then as many as fit in the time."""
    yield from range(warmup)
    deadline = time.perf_counter() + _SECONDS
    for measured in range(_MAX_RUNS):
        if measured >= _MIN_RUNS and time.perf_counter() > deadline:
            return
        yield warmup + measured


def _replaceable(
    summary: Summary, model: ModelProto, rewritten: ModelProto, decisions: Sequence[Decision]
) -> frozenset[Node]:
    """The nodes of the trace that the rewrite takes out, whichever pass does so."""
    kept = {identity for _, identity in _walk(rewritten.graph)}
    gone = {key for key, identity in _walk(model.graph) if identity not in kept}
    # ONNX Runtime makes up names for the nodes of functions, so trees also go by their type.
    left = {decision.op_type for decision in decisions if decision.outcome == Outcome.LEFT}
    replaced_types = set(FOREST_OPERATORS) - left
    return frozenset(
        node
        for node in summary.nodes
        if (node.path, node.op_type) in gone or node.op_type in replaced_types
    )


def _walk(
    graph: GraphProto, path: tuple[str, ...] = (), scope: object = None
) -> Iterator[tuple[_NodeKey, object]]:
    """Yield each node's key, and what identifies it even if the nodes before it are replaced."""
    for name, node in traced_nodes(graph):
        identity = (scope, node.domain, node.op_type, *node.output)
        yield ((*path, name), node.op_type), identity
        for position, subgraph in enumerate(subgraphs(node)):
            yield from _walk(subgraph, (*path, name), (identity, position))


def _describe(feeds: Feeds, settings: Settings) -> str:
    shapes = [f"{name}[{','.join(map(str, array.shape))}]" for name, array in feeds.items()]
    if len(shapes) > _INPUTS_DESCRIBED + 1:
        shapes[_INPUTS_DESCRIBED:] = [f"{len(shapes) - _INPUTS_DESCRIBED} more"]
    inputs = f"{settings.data or 'drawn inputs'} ({', '.join(shapes)})" if shapes else "no inputs"
    return f"{inputs} with {count(settings.threads, 'thread')}"
