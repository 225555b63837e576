"""Writes `_methods.pyi`, which lists the operator methods. The build runs this module."""

import sys
from collections.abc import Iterator
from inspect import Signature
from pathlib import Path
from textwrap import indent

from ortboost.builder._catalog import BY_NAME
from ortboost.builder._help import documentation
from ortboost.builder._stubs import docstring_of, write_stub
from ortboost.builder.light._calls import Method


def _lines() -> Iterator[str]:
    yield "from ortboost.builder.light._chain import Var, Vars\n"
    yield "class OperatorMethods:"
    for name, operator in sorted(BY_NAME.items()):
        method = Method(operator)
        parameters = method.signature()
        result = "Var" if method.usual_output_count(operator.newest) == 1 else "Vars"
        docstring = indent(docstring_of(documentation(operator.newest)), " " * 8)
        if operator.newest.has_variadic_outputs:
            yield f"    def {name}{parameters} -> Any:\n{docstring}"
        elif "n_outputs" in parameters.parameters:
            *others, n_outputs = parameters.parameters.values()
            required = n_outputs.replace(default=n_outputs.empty, annotation=int)
            yield f"    @overload\n    def {name}{Signature(others)} -> {result}:\n{docstring}"
            yield f"    @overload\n    def {name}{Signature([*others, required])} -> Any: ..."
        else:
            yield f"    def {name}{parameters} -> {result}:\n{docstring}"


if __name__ == "__main__":
    write_stub(Path(sys.argv[1], "_methods.pyi"), _lines())
