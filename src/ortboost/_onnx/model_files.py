"""Reading and writing models."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from google.protobuf.message import DecodeError, EncodeError
from onnx import GraphProto, ModelProto, numpy_helper
from onnx.external_data_helper import set_external_data

from ortboost._convert.sources import TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._files import replacing
from ortboost._onnx import graphs, ort_format
from ortboost._onnx.converted import to_onnx
from ortboost._onnx.external_data import DataFolder, external_tensors, is_external, location_of

ModelSource = str | os.PathLike[str] | bytes | ModelProto | Any
"""An ONNX model, a trainer's file, or a fitted model."""

_PROTOBUF_LIMIT = 2**31 - 1
_LEAST_EXTERNAL_BYTES = 1024
_MOST_ELEMENTS_CHECKED = 1 << 16


def load_model(source: ModelSource) -> ModelProto:
    """Return a copy that the caller may edit, with a file's external data inside it.

    A trainer's model is converted.
    """
    if isinstance(source, ModelProto):
        return _copy(source)
    if isinstance(source := identify(source), TrainedSource):
        return to_onnx(source)
    path = None if isinstance(source, bytes) else Path(source)
    model = parse_model(source if isinstance(source, bytes) else Path(source).read_bytes(), path)
    if path:
        DataFolder.beside(path).load(external_tensors(model))
    if damage := next(_damage(model.graph), None):
        raise OrtboostError(f"{path or 'the model'} is damaged: {damage}")
    return model


def parse_model(content: bytes, path: Path | None = None) -> ModelProto:
    """Parse the content of a file, which errors call `path`. No external data is read."""
    name = path or "the model"
    if not content:
        raise OrtboostError(f"{name} is empty")
    if ort_format.is_ort_format(content):
        raise OrtboostError(f"{name} {ort_format.CANNOT_REWRITE}")
    fault = f"{name} is not an ONNX model, or is cut short"
    if not content.startswith(ort_format.ONNX_START):
        fault += ". Nor is it a file that XGBoost, LightGBM or CatBoost saves with save_model"
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError as error:
        raise OrtboostError(fault) from error
    # Protobuf accepts a file that is cut between two fields. The opsets come after the graph.
    if not (model.ir_version and model.HasField("graph") and model.opset_import):
        raise OrtboostError(fault)
    # Protobuf hands over as bytes a name that is not UTF-8, and refuses to write it again.
    if any(isinstance(text, bytes) for text in _names(model)):
        raise OrtboostError(f"{name} is damaged: it has a name that is not UTF-8")
    return model


def external_files(path: Path) -> list[Path]:
    """Return the files that a model file names as its external data. A damaged one names none."""
    content = path.read_bytes()
    if b"location" not in content:  # The key of every reference to such a file.
        return []
    try:
        tensors = external_tensors(parse_model(content, path))
    except OrtboostError:
        return []
    return [path.parent / location for location in sorted(set(map(location_of, tensors)))]


def save_model(model: ModelProto, path: Path, inputs: Sequence[Path] = ()) -> None:
    """Write a whole file or none, and never over one of `inputs`.

    From 2 GB on, the tensors go to `<path>.data`.
    """
    with replacing(path, inputs) as scratch:
        if content := _serialize(model):
            scratch.write_bytes(content)
        else:
            _save_split(model, scratch)


@contextmanager
def as_ort_input(model: ModelProto) -> Iterator[bytes | str]:
    """Yield what ONNX Runtime can open: bytes, or from 2 GB on the path of a temporary file."""
    if content := _serialize(model):
        yield content
        return
    # Windows cannot remove a file that a session still has mapped.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _save_split(model, path := Path(folder, "model.onnx"))
        yield str(path)


def stored_size(model: ModelProto) -> int:
    """Return the bytes that `save_model` writes."""
    with as_ort_input(model) as stored:
        if isinstance(stored, bytes):
            return len(stored)
        return sum(file.stat().st_size for file in Path(stored).parent.iterdir())


def _damage(graph: GraphProto) -> Iterator[str]:
    """Describe what parses, but would trip the passes before ONNX Runtime could refuse it."""
    made = {value.name for value in (*graph.input, *graph.initializer)}
    made.update(tensor.values.name for tensor in graph.sparse_initializer)
    made.update(output for node in graph.node for output in node.output)
    for output in graph.output:
        if output.name not in made:
            yield f"no node makes its output {output.name!r}"
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _MOST_ELEMENTS_CHECKED and not is_external(tensor):
            try:
                numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError):
                yield f"the data of {tensor.name!r} does not fit its type and shape"


def _names(model: ModelProto) -> Iterator[str | bytes]:
    yield from (entry.domain for entry in model.opset_import)
    for graph in graphs.graphs_in(model.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            yield value.name
            yield from (size.dim_param for size in value.type.tensor_type.shape.dim)
        yield from (tensor.name for tensor in graph.initializer)
        for node in graph.node:
            yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
            yield from (attribute.name for attribute in node.attribute)


def _copy(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def _serialize(model: ModelProto) -> bytes | None:
    try:
        content: bytes = model.SerializeToString()
    except EncodeError:
        return None
    return content if len(content) <= _PROTOBUF_LIMIT else None


def _save_split(model: ModelProto, path: Path) -> None:
    """`onnx.save` would refuse to if the working folder had a file of the data's name."""
    split = _copy(model)
    for graph in graphs.graphs_in(split.graph):
        for tensor in graph.initializer:
            if len(tensor.raw_data) >= _LEAST_EXTERNAL_BYTES:
                set_external_data(tensor, f"{path.name}.data")
    onnx.save(split, path, "protobuf")
