"""The operator reference, written from the specs.

`python -m ortboost._operators.documentation > docs/reference/operators.md` renews the page.
"""

import re
from collections.abc import Iterator

from onnx import AttributeProto

from ortboost._operators.catalog import SPECS
from ortboost._operators.spec import PROVIDERS, Attribute, OperatorSpec, Parameter, type_name

_INTRODUCTION = """\
# Operators

<!-- Written by: python -m ortboost._operators.documentation > docs/reference/operators.md -->

Every operator in `libortboost.so`. Import each domain at version 1, and register the library:

```python
options = ortboost.register(onnxruntime.SessionOptions())
session = onnxruntime.InferenceSession("model.onnx", options)
```

- Code written for yaourt or onnx-extended finds the same library as `SPARSE_CPU_LIB_PATH` and
  `FUSED_KERNEL_CUDA_LIB_PATH` in `ortboost.ortops`, or with `get_ort_ext_libs()` in
  `ortboost.ortops.cpu` and `ortboost.ortops.cuda`.
- float16 and bfloat16 are computed in float32 and rounded once.
- *Exact* means the bits of the same computation in standard ONNX in float32, the sign of zero and
  NaN payloads aside.
- Attributes that an operator does not know are ignored.
- An output may have at most 2^40 elements.
- The CUDA kernels exist where the library was [built with them](../guide/cuda.md).

See also their [speed](../benchmarks/operators.md), and
[how to add one](../internals/adding-an-operator.md).
"""


def _describe_attribute(attribute: Attribute) -> str:
    kind = AttributeProto.AttributeType.Name(attribute.type).lower()
    if attribute.required:
        kind += ", required"
    elif attribute.default is not None:
        kind += f", default `{attribute.default}`"
    return f"`{attribute.name}` ({kind}): {attribute.description}"


def _describe_parameter(parameter: Parameter) -> str:
    kind = parameter.type if isinstance(parameter.type, str) else type_name(parameter.type)
    if parameter.presence != "required":
        kind += f", {parameter.presence}"
    return f"`{parameter.name}` ({kind}): {parameter.description}".removesuffix(": ")


def _constraints(spec: OperatorSpec) -> Iterator[str]:
    yield f"T: {', '.join(map(type_name, spec.types))}" if spec.types else "The types are fixed"
    if spec.tolerance is not None:
        relative, absolute = spec.tolerance
        yield f"Within {relative:g} relative plus {absolute:g} absolute" if relative else "Exact"


def _sections(spec: OperatorSpec) -> dict[str, list[str]]:
    sections = {
        "Provider": list(PROVIDERS if spec.has_cuda_kernel else PROVIDERS[:1]),
        "Attributes": list(map(_describe_attribute, spec.attributes)),
        "Inputs": list(map(_describe_parameter, spec.inputs)),
        "Outputs": list(map(_describe_parameter, spec.outputs)),
        "Constraints": list(_constraints(spec)),
    }
    return {heading: items for heading, items in sections.items() if items}


def _restructured_block(spec: OperatorSpec, domain: str) -> str:
    title = f"{domain}.{spec.name}"
    paragraphs = [f"{title}\n{'~' * len(title)}", spec.description]
    for heading, items in _sections(spec).items():
        paragraphs += [f"**{heading}**", "\n".join(f"* {item}" for item in items)]
    # The specs are in Markdown, of which they use code spans and links.
    unlinked = re.sub(r"\[([^][]+)\]\([\w-]+\.md\)", r"\1", "\n\n".join(paragraphs))
    return unlinked.replace("`", "``") + "\n"


def restructured_blocks(domain: str) -> list[str]:
    """One block of reStructuredText for each operator of a domain."""
    return [_restructured_block(spec, domain) for spec in SPECS if domain in spec.domains]


def _markdown_section(spec: OperatorSpec) -> str:
    rows = {"Domains": [f"`{domain}`" for domain in spec.domains], **_sections(spec)}
    table = "".join(f"| {heading} | {'<br>'.join(items)} |\n" for heading, items in rows.items())
    return f"## {spec.name}\n\n{spec.description}\n\n| | |\n|---|---|\n{table}"


def markdown_page() -> str:
    """The text of docs/reference/operators.md."""
    index = ", ".join(f"[{spec.name}](#{spec.name.lower()})" for spec in SPECS) + "\n"
    return "\n".join([_INTRODUCTION, index, *map(_markdown_section, SPECS)])


if __name__ == "__main__":
    print(markdown_page(), end="")
