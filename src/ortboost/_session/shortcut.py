"""Planning the shortcut, by which `run` calls a graph's one kernel without ONNX Runtime.

The graph must be one of our tree operators on the graph's inputs. After it may come the nodes with
which exporters present a result: label tables, casts and a ZipMap. cpp/python/shortcut.cc runs it.
"""

import mmap
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
import onnxruntime

from ortboost._onnx.outline import DTYPES, Node, Outline
from ortboost._operators.library import DOMAIN, config_entry, library_path
from ortboost._platform import available_cores

Shortcut = Callable[[Any, Any], list[Any] | None]
"""Takes the names of the outputs and the feeds. None leaves the call to ONNX Runtime."""

_OUR_TREES = re.compile(r"(Forest|Table)(Regressor|Classifier)(Double)?")
_AFTER_TREES = ("Identity", "Cast", "Mul", "Gather", "Unsqueeze", "ZipMap")
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_TYPE_NAMES = {1: "float", 2: "uint8", 6: "int32", 7: "int64", 8: "string", 9: "bool", 11: "double"}
_ELEMENT_TYPES = {f"tensor({name})": number for number, name in _TYPE_NAMES.items()}
_CPU_PROVIDERS = {"CPUExecutionProvider", "AzureExecutionProvider"}
# These set up ONNX Runtime's threads, which the shortcut does not use.
_THREAD_ENTRIES = ("session.intra_op_thread_affinities", "session.set_denormal_as_zero")
_WARNING_LEVEL = 2
_UNREADABLE = (ValueError, LookupError, TypeError, OSError)


def no_shortcut(output_names: Any, feeds: Any) -> None:
    return None


def is_on_cpu(session: onnxruntime.InferenceSession) -> bool:
    return set(session.get_providers()) <= _CPU_PROVIDERS


def open_with_shortcut(
    session: onnxruntime.InferenceSession, model: Any, open_session: Callable[[], None]
) -> Shortcut:
    """Call `open_session`, which gives the session this model, and return its shortcut."""
    try:
        outline = Outline(_content_of(model))
        nodes = _simple_nodes(outline)
    except _UNREADABLE:
        nodes = []
    if not nodes:
        open_session()
        return no_shortcut

    from ortboost import _native

    kernels = _native.kernels_created_by(open_session, str(library_path()))
    options = session.get_session_options()
    if len(kernels) != 1 or not is_on_cpu(session) or _concern_the_runtime(options):
        return no_shortcut
    try:
        inputs, arguments, outputs = _connect(session, outline, nodes)
    except _UNREADABLE:
        return no_shortcut
    threads = options.intra_op_num_threads or available_cores()
    return _native.Shortcut(kernels[0], inputs, arguments, outputs, max(threads, 1)).run


def _content_of(model: Any) -> memoryview:
    if isinstance(model, bytes):
        return memoryview(model)
    with open(model, "rb") as file:  # noqa: PTH123
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _is_ours(node: Node) -> bool:
    return node.domain == DOMAIN and bool(_OUR_TREES.fullmatch(node.op_type))


def _simple_nodes(outline: Outline) -> list[Node]:
    """Return the nodes if a shortcut may be possible. Reading stops at one that forbids it."""
    nodes = []
    for node in outline.nodes():
        if not (
            _is_ours(node) or (node.op_type in _AFTER_TREES and node.domain in _STANDARD_DOMAINS)
        ):
            return []
        nodes.append(node)
    return nodes if sum(map(_is_ours, nodes)) == 1 else []


def _concern_the_runtime(options: onnxruntime.SessionOptions) -> bool:
    return (
        options.enable_profiling
        or 0 <= options.log_severity_level < _WARNING_LEVEL
        or not getattr(options, "use_per_session_threads", True)
        or config_entry(options, "ortboost.device") == "cuda"
        or any(config_entry(options, key) is not None for key in _THREAD_ENTRIES)
    )


@dataclass(frozen=True)
class _Result:
    """A value of the graph: one of our node's outputs, and then some functions of it."""

    node_output: int
    dtype: np.dtype[Any]
    steps: tuple[Callable[[Any], Any], ...] = ()

    def then(self, step: Callable[[Any], Any], dtype: np.dtype[Any] | None = None) -> "_Result":
        return replace(self, dtype=dtype or self.dtype, steps=(*self.steps, step))


def _connect(
    session: onnxruntime.InferenceSession, outline: Outline, nodes: list[Node]
) -> tuple[list[Any], list[int | None], list[Any]]:
    """Return what `_native.Shortcut` takes, or raise if the graph is none that it can run."""
    inputs = [
        (i.name, _ELEMENT_TYPES[i.type], [s if isinstance(s, int) else -1 for s in i.shape])
        for i in session.get_inputs()
    ]
    positions = {name: position for position, (name, _, _) in enumerate(inputs)}
    arguments: list[int | None] = []
    results: dict[str, _Result] = {}
    for node in nodes:
        if _is_ours(node):
            stored = 0 if node.op_type.startswith("Table") else 1
            arguments = [None if i == stored else positions[n] for i, n in enumerate(node.inputs)]
            *labels, scores = node.outputs
            score_dtype = np.dtype(np.float64 if node.op_type.endswith("Double") else np.float32)
            results = dict.fromkeys(labels, _Result(0, np.dtype(np.int64)))
            results[scores] = _Result(len(labels), score_dtype)
        elif node.op_type == "Identity" and node.inputs[0] in positions:
            positions[node.outputs[0]] = positions[node.inputs[0]]
        else:
            results[node.outputs[0]] = _follow(node, results, outline)

    outputs, given = [], set()
    for output in session.get_outputs():
        result = results[output.name]
        if result in given:  # No two outputs may be the same array.
            result = result.then(methodcaller("copy"))
        given.add(result)
        outputs.append((output.name, result.node_output, result.steps))
    return inputs, arguments, outputs


def _follow(node: Node, results: dict[str, _Result], outline: Outline) -> _Result:
    if node.op_type == "Gather" and node.inputs[1] in results:
        table, axis = outline.initializer(node.inputs[0]), [*node.integers("axis"), 0][0]
        if table.ndim == 1 and axis == 0:
            return results[node.inputs[1]].then(table.take, table.dtype)

    source = results[node.inputs[0]]
    constants = [outline.initializer(name) for name in node.inputs[1:]]
    match node.op_type, [constant.tolist() for constant in constants]:
        case ("Identity", []) | ("Mul", [1 | [1]]):
            return source
        case "Cast", []:
            dtype = DTYPES[node.integers("to")[0]]
            if dtype == source.dtype:
                return source
            if dtype.kind == "f" and source.dtype.kind in "if":
                return source.then(methodcaller("astype", dtype), dtype)
        case "Gather", [int(column)] if node.integers("axis") == [1]:
            return source.then(methodcaller("take", column, 1))
        case "Unsqueeze", [[1]]:
            return source.then(itemgetter(np.s_[:, None])).then(methodcaller("copy"))
        case "ZipMap", []:
            return source.then(_zip_map(node))
    raise ValueError(f"the shortcut has no such {node.op_type}")


def _zip_map(node: Node) -> Callable[[Any], Any]:
    from ortboost import _native

    keys: list[Any] = node.integers("classlabels_int64s") or node.texts("classlabels_strings")
    if len(set(keys)) != len(keys):
        raise ValueError("a ZipMap has a key twice")
    # ONNX Runtime's dictionaries are sorted by their keys.
    return _native.ZipMap(sorted((key, column) for column, key in enumerate(keys))).run
