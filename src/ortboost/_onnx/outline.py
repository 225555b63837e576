"""Reading a small graph straight from protobuf's wire format.

Importing `onnx` takes longer than opening most models, and parsing would copy every tensor. This
reads only what is asked for. The numbers of the fields are those of onnx.proto.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_GRAPH_OF_MODEL, _NODE_OF_GRAPH, _INITIALIZER_OF_GRAPH = 7, 1, 5

DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(letter)
    for number, letter in {1: "f", 2: "B", 6: "i", 7: "i8", 8: "O", 9: "?", 11: "d"}.items()
}
"""NumPy's types for those of ONNX that the tree operators take and give."""


class _Message:
    def __init__(self, content: memoryview) -> None:
        self._fields: dict[int, list[Any]] = defaultdict(list)
        for number, value in _fields(content):
            self._fields[number].append(value)

    def parts(self, number: int) -> list[memoryview]:
        return self._fields[number]

    def texts(self, number: int) -> list[str]:
        return [str(part, "utf-8") for part in self._fields[number]]

    def text(self, number: int) -> str:
        return ["", *self.texts(number)][-1]

    def integers(self, number: int) -> list[int]:
        """A writer may list them one by one, or pack them."""
        found: list[int] = []
        for value in self._fields[number]:
            found += [value] if isinstance(value, int) else _packed_integers(value)
        return [value - (1 << 64) if value >> 63 else value for value in found]


@dataclass(frozen=True)
class Node:
    op_type: str
    domain: str
    inputs: list[str]
    outputs: list[str]
    _attributes: dict[str, _Message]

    def integers(self, attribute: str) -> list[int]:
        """Return an attribute's one integer or its list of them. An absent one has none."""
        found = self._attributes.get(attribute)
        return found.integers(3) + found.integers(8) if found else []

    def texts(self, attribute: str) -> list[str]:
        found = self._attributes.get(attribute)
        return found.texts(9) if found else []


class Outline:
    """A model's graph. Its methods raise ValueError or LookupError for what they cannot read."""

    def __init__(self, content: memoryview) -> None:
        [self._graph] = _Message(content).parts(_GRAPH_OF_MODEL)

    def nodes(self) -> Iterator[Node]:
        for node in self._each(_NODE_OF_GRAPH):
            attributes = {each.text(1): each for each in map(_Message, node.parts(5))}
            yield Node(node.text(4), node.text(7), node.texts(1), node.texts(2), attributes)

    def initializer(self, name: str) -> NDArray[Any]:
        [tensor] = [each for each in self._each(_INITIALIZER_OF_GRAPH) if each.text(8) == name]
        [element_type], shape = tensor.integers(2), tensor.integers(1)
        dtype = DTYPES[element_type]
        if content := tensor.parts(9) or tensor.parts(4):  # `raw_data`, or `float_data`.
            return np.frombuffer(b"".join(content), dtype).reshape(shape)
        return np.array(tensor.texts(6) or tensor.integers(7), dtype).reshape(shape)

    def _each(self, wanted: int) -> Iterator[_Message]:
        return (_Message(value) for number, value in _fields(self._graph) if number == wanted)


def _fields(content: memoryview) -> Iterator[tuple[int, Any]]:
    """Yield each field's number, and its value: an integer, or a view of its bytes."""
    place = 0
    while place < len(content):
        key, place = _integer_at(content, place)
        number, form = divmod(key, 8)
        if form in (_VARINT, _BYTES):
            size, place = _integer_at(content, place)
        else:
            size = {_FIXED32: 4, _FIXED64: 8}[form]
        if form == _VARINT:
            yield number, size
        else:
            yield number, content[place : place + size]
            place += size


def _packed_integers(content: memoryview) -> Iterator[int]:
    place = 0
    while place < len(content):
        value, place = _integer_at(content, place)
        yield value


def _integer_at(content: memoryview, place: int) -> tuple[int, int]:
    """Return a varint, which has 7 bits in each of at most 10 bytes, and the place after it."""
    value = 0
    for i, byte in enumerate(content[place : place + 10]):
        value |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return value, place + i + 1
    raise ValueError("an integer does not end")
