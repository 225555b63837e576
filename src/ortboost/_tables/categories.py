"""What a model's encoders say about the columns that feed them."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

import pyarrow as pa
from onnx import ModelProto

from ortboost._columns import codes_warning, no_categories_error
from ortboost._inputs.samples import Input
from ortboost._passes.encoded_columns import encoded_columns


class Categories:
    def __init__(self, model: ModelProto, inputs: Sequence[Input]) -> None:
        self._has_trees = any(model_input.by_row for model_input in inputs)
        self._encoded = encoded_columns(model)
        self._missing_texts: dict[str, dict[int, str]] = defaultdict(dict)
        for (name, column), word in self._encoded.items():
            self._missing_texts[name][column] = word

    def missing_texts(self, model_input: Input) -> Mapping[int, str]:
        """Return the model's spelling of a missing text, for the input's encoded columns."""
        return self._missing_texts.get(model_input.name, {})

    def warnings(self, feeds: Mapping[Input, Sequence[int]], schema: pa.Schema) -> Iterator[str]:
        """Warn of category columns that go to the trees as numbers, with no encoder in between.

        A column of the categories 101, 205 and 310 is 0, 1 and 2 to LightGBM and XGBoost. Their
        ONNX exports hold only those codes.
        """
        if not self._has_trees:
            return
        suspects = [
            field.name
            for model_input, column, field in _category_fields(feeds, schema)
            if model_input.dtype != object and not model_input.is_optional
            if (model_input.name, column) not in self._encoded
        ]
        if suspects:
            yield codes_warning(suspects)


def require_stored_categories(
    feeds: Mapping[Input, Sequence[int]], schema: pa.Schema, stored: Container[int]
) -> None:
    """Refuse a category column at a place for which a booster has no categories."""
    suspects = {field.name for _, _, field in _category_fields(feeds, schema)}
    fed = [schema.field(position).name for positions in feeds.values() for position in positions]
    if unknown := [name for i, name in enumerate(fed) if name in suspects and i not in stored]:
        raise no_categories_error(unknown)


def _category_fields(
    feeds: Mapping[Input, Sequence[int]], schema: pa.Schema
) -> Iterator[tuple[Input, int, pa.Field]]:
    """Yield each category column, after the input that it feeds and its place in that."""
    # Parquet gives back a category column of numbers as plain numbers.
    described = (schema.pandas_metadata or {}).get("columns", ())
    marked = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
    for model_input, positions in feeds.items():
        for column, field in enumerate(map(schema.field, positions)):
            if field.name in marked or pa.types.is_dictionary(field.type):
                yield model_input, column, field
