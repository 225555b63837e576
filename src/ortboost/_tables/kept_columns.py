"""One type for a kept column, although each file of a folder may have its own."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from ortboost._columns import ColumnNames
from ortboost._errors import OrtboostError
from ortboost._tables.casting import is_text
from ortboost._tables.sources import Source

_ROWS_PER_BATCH = 1 << 16


def common_types(sources: Sequence[Source], names: Sequence[str]) -> list[pa.DataType]:
    """Return, for each of these columns, a type that holds its values in every file."""
    by_file = []
    for source in sources:
        schema = source.schema
        by_file.append([schema.field(p).type for p in ColumnNames(schema.names).positions(names)])
    return [
        _common_type(name, list(zip(sources, kinds, strict=True)))
        for name, kinds in zip(names, zip(*by_file, strict=True), strict=True)
    ]


def as_type(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast a kept column to what `common_types` chose."""
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        return column.cast(kind)
    except pa.ArrowException as error:
        raise OrtboostError(
            f"column {name!r} is {column.type} here, and does not fit the {kind} that other "
            f"files need: {error}"
        ) from error


def _common_type(name: str, found: list[tuple[Source, pa.DataType]]) -> pa.DataType:
    if all(kind == found[0][1] for _, kind in found):
        return found[0][1]
    # A writer has to guess the type of a column without values: pandas says float64 or null.
    found = [(source, kind) for source, kind in found if _has_values(source, name)] or found[:1]
    first, common = found[0]
    for source, kind in found:
        if (wider := _holding_both(common, kind)) is None:
            raise OrtboostError(
                f"{source.file.path}: column {name!r} is {kind}, but {found[0][1]} in "
                f"{first.file.path}"
            )
        common = wider
    return common


def _has_values(source: Source, name: str) -> bool:
    for _, batch in source.batches([name], _ROWS_PER_BATCH):
        (position,) = ColumnNames(batch.schema.names).positions([name])
        if batch[position].null_count < len(batch):
            return True
    return False


def _holding_both(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Arrow widens numbers, times and the codes of categories. Whole numbers also become text."""
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (first, second)]
    for pair in ((first, second), plain):
        with suppress(pa.ArrowException):
            schemas = [pa.schema([("column", kind)]) for kind in pair]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    if any(map(is_text, plain)) and all(is_text(k) or pa.types.is_integer(k) for k in plain):
        return pa.large_string()
    return None
