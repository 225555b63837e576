"""Writes `__init__.pyi`, which lists the operator classes. The build runs this module."""

import sys
from collections.abc import Iterator
from inspect import signature
from pathlib import Path
from textwrap import indent

from ortboost.builder._stubs import docstring_of, write_stub
from ortboost.builder.algebra._classes import CLASS_SOURCES, operator_class
from ortboost.builder.algebra._namespace import HAND_WRITTEN


def _lines() -> Iterator[str]:
    for name, item in HAND_WRITTEN.items():
        yield f"from {item.__module__} import {name} as {name}"
    for name, (_, schema) in CLASS_SOURCES.items():
        made = operator_class(name)
        text = str(made.__doc__)
        yield f"\nclass {name}(OnnxOperator):"
        yield indent(docstring_of(text.partition("\n")[0] if schema else text), " " * 4)
        parameters = str(signature(made)).replace("*inputs", "self, *inputs: Any")
        yield f"    def __init__{parameters} -> None: ..."


if __name__ == "__main__":
    write_stub(Path(sys.argv[1], "__init__.pyi"), _lines())
