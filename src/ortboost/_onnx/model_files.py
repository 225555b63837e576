"""Reading and writing models."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from google.protobuf.message import DecodeError, EncodeError
from onnx import GraphProto, ModelProto

from ortboost._errors import OrtboostError
from ortboost._files import replacing

ModelSource = str | os.PathLike[str] | bytes | ModelProto

_PROTOBUF_LIMIT = 2**31 - 1


def load_model(source: ModelSource) -> ModelProto:
    """Return a copy that the caller may edit, with a file's external data inside it."""
    if isinstance(source, ModelProto):
        return _copy(source)
    if isinstance(source, bytes):
        return parse_model(source)
    return parse_model(Path(source).read_bytes(), Path(source))


def parse_model(content: bytes, path: Path | None = None) -> ModelProto:
    """Parse the content of a file, whose external data is beside `path`."""
    name = path or "the model"
    if not content:
        raise OrtboostError(f"{name} is empty")
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError as error:
        raise OrtboostError(f"{name} is not an ONNX model, or is cut short") from error
    # Protobuf accepts a file that is cut between two fields. The opsets come after the graph.
    if not (model.ir_version and model.HasField("graph") and model.opset_import):
        raise OrtboostError(f"{name} is not an ONNX model, or is cut short")
    # Protobuf hands over as bytes a name that is not UTF-8, and refuses to write it again.
    if any(isinstance(text, bytes) for text in _names(model.graph)):
        raise OrtboostError(f"{name} is damaged: it has a name that is not UTF-8")
    if path:
        try:
            onnx.load_external_data_for_model(model, str(path.parent))
        except (onnx.checker.ValidationError, ValueError) as error:
            raise OrtboostError(f"cannot read the external data of {name}: {error}") from error
    return model


def save_model(model: ModelProto, path: str | os.PathLike[str]) -> None:
    """Write a whole file or none. From 2 GB on, the tensors go to `<path>.data`."""
    with replacing(path) as scratch:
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
    with TemporaryDirectory() as folder:
        _save_split(model, path := Path(folder, "model.onnx"))
        yield str(path)


def stored_size(model: ModelProto) -> int:
    """Return the bytes that `save_model` writes."""
    with as_ort_input(model) as stored:
        if isinstance(stored, bytes):
            return len(stored)
        return sum(file.stat().st_size for file in Path(stored).parent.iterdir())


def _names(graph: GraphProto) -> Iterator[str | bytes]:
    yield from (value.name for value in (*graph.input, *graph.output))
    for node in graph.node:
        yield from (node.name, *node.input, *node.output)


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
    location = f"{path.name}.data"
    onnx.save(_copy(model), path, "protobuf", save_as_external_data=True, location=location)
