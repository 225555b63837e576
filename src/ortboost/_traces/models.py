"""Running models under ONNX Runtime's profiler, on the inputs that `optimize` would use."""

import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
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
from ortboost._onnx.model_files import ModelSource, as_ort_input, load_model
from ortboost._onnx.providers import provider_of
from ortboost._onnx.runtime import Feeds, one_line_errors, session_options
from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees.replace import TreeDecision
from ortboost._traces.events import is_cut_off
from ortboost._traces.graph_names import traced_nodes
from ortboost._traces.labels import count
from ortboost._traces.profile import FOREST_OPERATORS, CallTimes, Profile
from ortboost._traces.summary import Node, Summary, Typical, summarize
from ortboost._verify.measure import POOL_SPIN_SECONDS, fresh_batches

_SECONDS_PER_SESSION = 0.75
_SECONDS_PER_TURN = 0.02
_MIN_TURNS, _MAX_TURNS = 5, 20
_MAX_RUNS_PER_TURN = 10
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


def profile_models(
    paths: Sequence[Path], settings: Settings, sources: Sequence[ModelSource] = ()
) -> list[Profile]:
    """Profile models side by side. They take turns, so that a busy machine slows them alike.

    Args:
        sources: What the files hold, if the caller has opened them.
    """
    with TemporaryDirectory() as folder, ExitStack() as stack:
        subjects: list[_Subject] = []
        for number, (path, source) in enumerate(zip(paths, sources or paths, strict=True)):
            earlier = subjects[-1].samples if subjects else None
            trace_prefix = Path(folder, f"trace{number}")
            subjects.append(_Subject(path, load_model(source), settings, earlier, trace_prefix))
            # Windows cannot remove the folder while a trace in it is open.
            stack.callback(subjects[-1].close)
        _take_turns(subjects, settings)
        return [subject.finish() for subject in subjects]


class _Session:
    """A session that goes round its batches, and remembers how long each call took."""

    def __init__(
        self, model: ModelProto, path: Path, settings: Settings, trace_prefix: Path | None = None
    ) -> None:
        options = session_options(settings.threads)
        if trace_prefix:
            options.enable_profiling = True
            options.profile_file_prefix = str(trace_prefix)
        with as_ort_input(model) as stored, one_line_errors(f"ONNX Runtime cannot open {path}"):
            self.session = onnxruntime.InferenceSession(stored, options, ["CPUExecutionProvider"])
        inputs = "these inputs" if settings.data else "drawn inputs, so pass --data or --shape"
        self._failure = f"{path} fails on {inputs}"
        self.microseconds: list[float] = []

    def run(self, batches: Sequence[Feeds]) -> None:
        feeds = batches[len(self.microseconds) % len(batches)]
        with one_line_errors(self._failure):
            start = time.perf_counter()
            self.session.run(None, feeds)
            self.microseconds.append((time.perf_counter() - start) * 1e6)


class _Subject:
    """One model in two sessions, of which only one has the profiler on.

    Args:
        earlier: Another model's inputs. They are used if they fit, so that the times compare.
    """

    def __init__(
        self,
        path: Path,
        model: ModelProto,
        settings: Settings,
        earlier: Samples | None,
        trace_prefix: Path,
    ) -> None:
        self._path, self._settings = path, settings
        self._model = model
        self._rewritten = load_model(self._model)
        everything = _passes.Options(fuse_for=provider_of("cpu"))
        self._decisions = _passes.apply(self._rewritten, everything)
        _require_runnable(path, self._decisions)
        self.samples = _samples_for(self._rewritten, settings, earlier)
        rows = self.samples.fixed_rows or min(settings.rows, self.samples.rows)
        self.batches = fresh_batches(self.samples, rows)
        self.plain = _Session(self._model, path, settings)
        self.profiled = _Session(self._model, path, settings, trace_prefix)
        self._trace: Path | None = None

    def close(self) -> Path:
        """End the trace, and return its path."""
        self._trace = self._trace or Path(self.profiled.session.end_profiling())
        return self._trace

    def finish(self) -> Profile:
        trace, settings = self.close(), self._settings
        if is_cut_off(trace):  # ONNX Runtime reports no failed write.
            raise OrtboostError(
                f"ONNX Runtime could not write the whole trace to {trace.parent.parent}: "
                "is that disk full?"
            )
        summary = summarize(trace, settings.warmup)
        if settings.keep_trace:
            with replacing(settings.keep_trace) as scratch:
                shutil.move(trace, scratch)
        calls = CallTimes(
            plain=Typical.of(self.plain.microseconds[settings.warmup :]),
            profiled_microseconds=statistics.fmean(self.profiled.microseconds[settings.warmup :]),
        )
        replaceable = _replaceable(summary, self._model, self._rewritten, self._decisions)
        return Profile(
            self._path, summary, replaceable, _describe(self.batches[0], settings), calls
        )


def _samples_for(model: ModelProto, settings: Settings, earlier: Samples | None) -> Samples:
    if settings.data:
        return read_samples(model, settings.inputs or settings.data)
    if earlier and earlier.inputs == model_inputs(model):
        return earlier
    return draw_samples(model, max(settings.rows, _DRAWN_ROWS), settings.sizes, typical=True)


def _take_turns(subjects: Sequence[_Subject], settings: Settings) -> None:
    """Warm every session up, then run each a few times in turn until the time is up."""
    sessions = [
        (s, subject.batches) for subject in subjects for s in (subject.profiled, subject.plain)
    ]
    for session, batches in sessions:
        for _ in range(settings.warmup):
            session.run(batches)
    deadline = time.perf_counter() + _SECONDS_PER_SESSION * len(sessions)
    for turn in range(_MAX_TURNS):
        if turn >= _MIN_TURNS and time.perf_counter() > deadline:
            return
        for session, batches in sessions:
            time.sleep(POOL_SPIN_SECONDS if settings.threads > 1 else 0)
            end_of_turn = time.perf_counter() + _SECONDS_PER_TURN
            for _ in range(_MAX_RUNS_PER_TURN):
                session.run(batches)
                if time.perf_counter() > end_of_turn:
                    break


def _require_runnable(path: Path, decisions: Sequence[Decision]) -> None:
    for decision in decisions:
        if isinstance(decision, TreeDecision) and decision.stock_cannot_run:
            raise OrtboostError(
                f"ONNX Runtime cannot run {decision.op_type} {decision.node!r} of {path}: "
                f"{decision.stock_cannot_run}. Profile what `ortboost optimize` writes instead"
            )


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
    shapes = [
        f"{name}[{count(len(x), 'key') if isinstance(x, dict) else ','.join(map(str, x.shape))}]"
        for name, x in feeds.items()
    ]
    if len(shapes) > _INPUTS_DESCRIBED + 1:
        shapes[_INPUTS_DESCRIBED:] = [f"{len(shapes) - _INPUTS_DESCRIBED} more"]
    inputs = f"{settings.data or 'drawn inputs'} ({', '.join(shapes)})" if shapes else "no inputs"
    return f"{inputs} with {count(settings.threads, 'thread')}"
