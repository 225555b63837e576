"""What the two front ends' type stubs share. The stubs let editors complete operators."""

from collections.abc import Iterable
from pathlib import Path

_HEADER = """\
# Generated from the operator schemas when ortboost was built.
from collections.abc import Mapping
from typing import Any, overload

from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, SparseTensorProto, TensorProto, TypeProto
"""


def docstring_of(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{escaped}\n"""'


def write_stub(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([_HEADER, *lines, ""]), encoding="utf-8")
