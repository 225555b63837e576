"""Writes the type stubs that let editors complete operators. The build runs this module."""

import sys
from collections.abc import Iterator
from inspect import Signature, signature
from pathlib import Path
from textwrap import indent

from ortboost.builder._catalog import BY_NAME
from ortboost.builder._help import documentation
from ortboost.builder.algebra._classes import CLASS_SOURCES, operator_class
from ortboost.builder.algebra._namespace import HAND_WRITTEN
from ortboost.builder.light._calls import Method

_HEADER = """\
# Generated from the operator schemas when ortboost was built.
from collections.abc import Mapping
from typing import Any, overload

from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, SparseTensorProto, TensorProto, TypeProto
"""


def _docstring(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{escaped}\n"""'


def _light() -> Iterator[str]:
    yield "from ortboost.builder.light._variables import Var, Vars\n"
    yield "class OperatorMethods:"
    for name, operator in sorted(BY_NAME.items()):
        method = Method(operator)
        parameters = method.signature()
        result = "Var" if method.usual_output_count(operator.newest) == 1 else "Vars"
        docstring = indent(_docstring(documentation(operator.newest)), " " * 8)
        if operator.newest.has_variadic_outputs:
            yield f"    def {name}{parameters} -> Any:\n{docstring}"
        elif "n_outputs" in parameters.parameters:
            *others, n_outputs = parameters.parameters.values()
            required = n_outputs.replace(default=n_outputs.empty, annotation=int)
            yield f"    @overload\n    def {name}{Signature(others)} -> {result}:\n{docstring}"
            yield f"    @overload\n    def {name}{Signature([*others, required])} -> Any: ..."
        else:
            yield f"    def {name}{parameters} -> {result}:\n{docstring}"


def _algebra() -> Iterator[str]:
    for name, item in HAND_WRITTEN.items():
        yield f"from {item.__module__} import {name} as {name}"
    for name, (_, schema) in CLASS_SOURCES.items():
        made = operator_class(name)
        text = str(made.__doc__)
        yield f"\nclass {name}(OnnxOperator):"
        yield indent(_docstring(text.partition("\n")[0] if schema else text), " " * 4)
        parameters = str(signature(made)).replace("*inputs", "self, *inputs: Any")
        yield f"    def __init__{parameters} -> None: ..."


def write_stubs(folder: Path) -> None:
    for path, lines in {"light/_methods.pyi": _light(), "algebra/__init__.pyi": _algebra()}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("\n".join([_HEADER, *lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    write_stubs(Path(sys.argv[1]))
