"""Print docs/reference/python-api.md, from the docstrings: python docs/write_python_api.py"""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

MODULES = (
    "",
    ".batch",
    ".bench",
    ".builder.algebra",
    ".builder.light",
    ".demo",
    ".ortops",
    ".ortops.cpu",
    ".ortops.cuda",
    ".plot",
    ".profiling",
    ".reference",
)
HEADER = """\
# Python names

These are all the public names, and they keep working in every later release. A fault in a model,
its data or an argument raises an `OrtboostError` of one line. `docs/write_python_api.py` writes
this page from the docstrings. For the builders' operators and tensor types, see
[builders](../guide/builders.md).
"""
# Those made from ONNX's schemas, and the tensor types.
_REPETITIVE = re.compile(r"Onnx(?!Operator|Graph)|\w+TensorType")
# Classes that users get from ortboost, and never construct.
_ONLY_RECEIVED = ("OrtboostError", "Report")


def signature(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def markdown(docstring: str) -> str:
    """Turn the indented entries of Google-style sections into lists."""
    listed = re.sub(r"(?m)^    (\*{0,2}\w+): ", r"- `\1`: ", docstring)
    return re.sub(r"(?m)^ {4,}", "  ", listed)


def entries(name: str, value: Any) -> Iterator[str]:
    if not callable(value):
        yield f"### `{name}`\n\nA `{type(value).__name__.removeprefix('Posix')}`.\n"
        return
    has_no_arguments = hasattr(value, "__members__") or name in _ONLY_RECEIVED
    yield f"### `{name if has_no_arguments else signature(name, value)}`\n"
    yield f"{markdown(inspect.cleandoc(value.__doc__))}\n"
    classes = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith("ortboost")]
    members = {name: item for c in reversed(classes) for name, item in vars(c).items()}.items()
    methods = [
        f"- `{signature(member, method)}`: {method.__doc__.splitlines()[0]}"
        for member, method in members
        if inspect.isfunction(method) and method.__doc__ and re.match("[a-z]", member)
    ]
    if methods:
        yield "Methods:\n" + "\n".join(methods) + "\n"


def page() -> str:
    parts = [HEADER]
    for suffix in MODULES:
        module = import_module(f"ortboost{suffix}")
        parts.append(f"## `{module.__name__}`\n")
        for name in module.__all__:
            if not _REPETITIVE.match(name):
                parts += entries(name, getattr(module, name))
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
