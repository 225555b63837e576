"""Tensors that a model keeps in files beside it.

ONNX's own loader refuses links, of which a Hugging Face cache is made. This module follows ONNX
Runtime's rule instead: a file may lie in the model's folder or, if the model is itself a link, in
the folder of the file behind it.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto, TensorProto, helper

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs


@dataclass(frozen=True)
class DataFolder:
    """Where a model's external data is looked for."""

    folder: Path
    model: Path | None = None

    @classmethod
    def beside(cls, model: Path) -> "DataFolder":
        return cls(model.parent, model)

    def place_of(self, location: str) -> Path:
        """Return the path that a model means. It may not name one outside its folder."""
        allowed = [_real(self.folder), *([_real(self.model).parent] if self.model else [])]
        file = self.folder / location
        if Path(location).anchor or not any(map(_real(file).is_relative_to, allowed)):
            raise OrtboostError(f"{location!r} leads outside the model's folder")
        return file

    def find(self, location: str) -> Path:
        file = self.place_of(location)
        if not file.is_file():
            raise OrtboostError(f"there is no file {file}")
        return file

    def load(self, tensors: Iterable[TensorProto]) -> None:
        """Move the data of these tensors into them."""
        for tensor in tensors:
            try:
                tensor.raw_data = self._read(tensor)
            except (ValueError, KeyError) as error:
                name = self.model or "the model"
                raise OrtboostError(f"cannot read the external data of {name}: {error}") from error
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")

    def _read(self, tensor: TensorProto) -> bytes:
        file, entries = self.find(location_of(tensor)), _entries(tensor)
        size = file.stat().st_size
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or _size_in_bytes(tensor)
        if min(offset, length) < 0 or offset + length > size:
            raise OrtboostError(f"{file} is cut short: it does not hold all of {tensor.name!r}")
        with file.open("rb") as opened:
            opened.seek(offset)
            return opened.read(length)


def is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)


def location_of(tensor: TensorProto) -> str:
    """Return the path of a tensor's file, relative to the model's folder."""
    return _entries(tensor).get("location", "")


def external_tensors(model: ModelProto) -> list[TensorProto]:
    return [*filter(is_external, model.graph.initializer), *inner_external_tensors(model)]


def inner_external_tensors(model: ModelProto) -> list[TensorProto]:
    """Return the external tensors other than the main graph's dense initializers."""
    return list(filter(is_external, _inner_tensors(model)))


def _inner_tensors(model: ModelProto) -> Iterator[TensorProto]:
    sparse = list(model.graph.sparse_initializer)
    for node in graphs.all_nodes(model):
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
        for subgraph in graphs.subgraphs(node):
            yield from subgraph.initializer
            sparse += subgraph.sparse_initializer
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _size_in_bytes(tensor: TensorProto) -> int:
    """The length may be left out, since the type and the shape give it."""
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    # NumPy spends a byte on the types that ONNX packs more tightly, and has their bits in the name.
    narrow = re.match(r"(?:u?int|float)([246])(?!\d)", dtype.name)
    bits = int(narrow[1]) if narrow else 8 * dtype.itemsize
    return math.ceil(math.prod(tensor.dims) * bits / 8)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
