"""Giving sizes to the free dimensions of a model's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input

Sizes = Mapping[str, int | Sequence[int]]
"""The size of each named dimension, or the whole shape of each named input."""

_MAX_ELEMENTS = 2**30
_TYPICAL_SIZE = 64
_TYPICAL_ELEMENTS = 2**18


def with_sizes(inputs: list[Input], sizes: Sizes) -> list[Input]:
    by_name = {i.name: i for i in inputs}
    symbols = sorted({d for i in inputs for d in i.shape or () if isinstance(d, str) and d})
    fixed: dict[int | str, int] = {}
    shapes: dict[str, tuple[int | str, ...]] = {}
    for name, value in sizes.items():
        given = tuple(np.atleast_1d(value).tolist())
        if not all(isinstance(size, int) and size > 0 for size in given):
            raise OrtboostError(f"the size of {name!r} must be a whole number from 1, not {value}")
        if name in symbols and len(given) == 1:
            fixed[name] = given[0]
        elif name in by_name:
            shapes[name] = given
            fixed |= _symbols_in(by_name[name], given)
        else:
            raise OrtboostError(
                f"{name!r} is not a free dimension ({', '.join(symbols) or 'there is none'}) "
                f"with one size, or an input ({', '.join(by_name)})"
            )
    for i in inputs:
        if i.shape is not None:
            shapes.setdefault(i.name, tuple(fixed.get(d, d) for d in i.shape))
        if sizes and (count := _count(shapes.get(i.name))) > _MAX_ELEMENTS:
            raise OrtboostError(f"{i.name!r} would have {count:,} elements, over {_MAX_ELEMENTS:,}")
    return [replace(i, shape=shapes.get(i.name)) for i in inputs]


def with_typical_sizes(inputs: list[Input]) -> list[Input]:
    """Give every free dimension one modest size. A batch of sequences or images holds one."""
    free = [i.shape for i in inputs if i.shape and any(isinstance(d, str) for d in i.shape[1:])]
    batches = {shape[0] for shape in free}

    def sized(i: Input, size: int) -> Input:
        dims = enumerate(("", "") if i.shape is None else i.shape)
        shape = (
            d if isinstance(d, int) else 1 if d in batches and not k else size for k, d in dims
        )
        return replace(i, shape=tuple(shape))

    size = _TYPICAL_SIZE
    while size > 1 and any(
        _count(i.shape) < _count(sized(i, size).shape) > _TYPICAL_ELEMENTS for i in inputs
    ):
        size //= 2
    return [sized(i, size) for i in inputs]


def _symbols_in(model_input: Input, given: tuple[int, ...]) -> dict[int | str, int]:
    """The sizes that a whole shape gives to an input's named dimensions."""
    if model_input.shape is None:
        return {}
    pairs = list(zip(model_input.shape, given, strict=False))
    if len(given) != len(model_input.shape) or any(isinstance(d, int) and d != n for d, n in pairs):
        declared = ", ".join(str(size or "?") for size in model_input.shape)
        raise OrtboostError(
            f"the input {model_input.name!r} has the shape [{declared}], not {list(given)}"
        )
    return {d: n for d, n in pairs if isinstance(d, str) and d}


def _count(shape: tuple[int | str, ...] | None) -> int:
    return prod(d for d in shape or () if isinstance(d, int))
