"""Which columns of a table feed which inputs of a model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from onnx import ModelProto

from ortboost._columns import ColumnNames, are_made_up, listed, position_warning
from ortboost._convert.conventions import Conventions
from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input, model_inputs
from ortboost._inputs.table_options import TableOptions
from ortboost._onnx.column_names import stored_columns
from ortboost._onnx.converted import converted_model
from ortboost._tables import casting
from ortboost._tables.categories import Categories, require_stored_categories
from ortboost._tables.vectors import is_vector

BY_NAME_ONLY = {b"ortboost": b"by name only"}
"""Metadata for a field that is left out when columns are taken by position."""

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Match:
    """How the tables of one schema feed a model. Columns are given by their positions."""

    feeds: dict[Input, list[int]]
    """The columns of each input. An optional input that the table lacks is left out."""
    features: list[str]
    """The names that, given as `columns`, would make this match again."""
    kept: list[int]
    by_position: bool
    warnings: Sequence[str] = ()

    @property
    def fed(self) -> list[int]:
        return [position for positions in self.feeds.values() for position in positions]


class Feeder:
    """Finds a model's columns in tables, and casts them to the types of its inputs."""

    def __init__(self, model: ModelProto, options: TableOptions) -> None:
        self.inputs = _row_inputs(model)
        self.options = options
        self._required = [i for i in self.inputs if not i.is_optional] or self.inputs
        self._stored = stored_columns(model)
        self._categories = Categories(model, self.inputs)
        converted = converted_model(model)
        self._conventions = converted and Conventions.of(converted)
        kinds = converted.category_kinds if converted else {}
        self._category_places = set(kinds)
        self.hashes_categories = "hashed" in kinds.values()

    @property
    def cells_per_row(self) -> int:
        return sum(model_input.width or 1 for model_input in self.inputs)

    def match(self, schema: pa.Schema) -> Match:
        """Match once for each schema, and not for each batch: a table may have 100,000 columns."""
        names = ColumnNames(schema.names)
        wanted = self._wanted_names(schema, names)
        found = names.positions([*self.options.keep, *(wanted or ())])
        kept, features = found[: len(self.options.keep)], found[len(self.options.keep) :]
        optional = {
            model_input: names.positions([model_input.name])
            for model_input in self.inputs
            if model_input.is_optional and model_input.name in names
        }
        if wanted is None:
            features = features_by_position(schema, {*kept, *(p for (p,) in optional.values())})

        feature_names = [names.names[position] for position in features]
        # The names may cover the optional inputs too.
        shares = _share_out(self._required, features, schema)
        if sum(shares.values()) != len(features) and wanted is not None:
            everything = _share_out(self.inputs, features, schema)
            shares = everything if sum(everything.values()) == len(features) else shares
        if (needed := sum(shares.values())) != len(features):
            raise OrtboostError(
                f"the model takes {needed} column{'s' * (needed != 1)}, but {len(features)} would "
                f"feed it: {listed(feature_names)}. Set others aside with --keep, or list the "
                "features with --columns"
            )
        remaining = iter(features)
        feeds = {i: [next(remaining) for _ in range(count)] for i, count in shares.items()}
        feeds |= {i: positions for i, positions in optional.items() if i not in feeds}
        if self._conventions and not self._conventions.is_scikit_learn:
            require_stored_categories(feeds, schema, self._category_places)
        match = Match(feeds, feature_names, kept, by_position=wanted is None)
        return replace(match, warnings=list(self._warnings(match, schema)))

    def convert(self, match: Match, batch: pa.RecordBatch) -> dict[Input, pa.RecordBatch]:
        """Return the columns of each input, checked and cast to its type."""
        return {
            model_input: casting.convert(
                model_input,
                batch.select(positions),
                self.options.na_values,
                self._categories.missing_texts(model_input),
            )
            for model_input, positions in match.feeds.items()
        }

    def _wanted_names(self, schema: pa.Schema, names: ColumnNames) -> Sequence[str] | None:
        """Return the names of the features, or None if they are to be taken by position."""
        if self.options.columns is not None:
            return self.options.columns
        stored = self._stored
        if stored and self._conventions and self._conventions.spaces_as_underscores:
            stored = names.with_spaces(stored)
        if stored and names.has_any(stored):
            names.positions([*self.options.keep, *stored])  # One error names all that are missing.
            names.positions(stored, strict=True)
            return stored
        own = [model_input.name for model_input in self._required]
        if len(own) > 1:
            may_go_by_position = stored or self._conventions or are_made_up(names.names)
            return None if may_go_by_position and not names.has_any(own) else own
        # One input takes the column of its name only if a single column can fill it.
        if own[0] in names:
            (position,) = names.positions(own)
            if self._required[0].width == 1 or is_vector(schema.field(position).type):
                return own
        return None

    def _warnings(self, match: Match, schema: pa.Schema) -> Iterator[str]:
        if match.by_position and self._stored:
            yield from filter(None, [position_warning(self._stored, match.features)])
        if not self._conventions:
            yield from self._categories.warnings(match.feeds, schema)


def _row_inputs(model: ModelProto) -> list[Input]:
    """Return a model's inputs, whose first axes are taken to count rows."""
    if not (inputs := model_inputs(model)):
        raise OrtboostError("the model has no inputs, so rows cannot feed it")
    for model_input in inputs:
        if model_input.shape == () or model_input.keys:
            kind = "dictionary" if model_input.keys else "scalar"
            raise OrtboostError(
                f"the input {model_input.name!r} is a {kind}, so rows cannot feed it"
            )
    return inputs


def features_by_position(schema: pa.Schema, set_aside: set[int]) -> list[int]:
    # pandas describes a RangeIndex there too, with a dictionary, but that has no column.
    described = (schema.pandas_metadata or {}).get("index_columns", ())
    index = {name for name in described if isinstance(name, str)}
    return [
        position
        for position, field in enumerate(schema)
        if position not in set_aside
        and field.name not in index
        and field.metadata != BY_NAME_ONLY
        and not _PANDAS_INDEX.fullmatch(field.name)
    ]


def _share_out(
    inputs: Sequence[Input], features: Sequence[int], schema: pa.Schema
) -> dict[Input, int]:
    """Return how many of the features each input takes, when they take them in turn.

    An input takes as many as it is wide, or one if that one holds vectors. An input that does not
    say how wide it is takes one, or all if it is the only input.
    """
    shares, taken = {}, 0
    for model_input in inputs:
        count = model_input.width or (max(len(features), 1) if len(inputs) == 1 else 1)
        if taken < len(features) and is_vector(schema.field(features[taken]).type):
            count = 1
        shares[model_input] = count
        taken += count
    return shares
