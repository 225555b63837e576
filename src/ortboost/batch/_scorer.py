"""The scorer that every engine calls."""

import warnings
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ortboost._convert.explanations import SHAP_VALUES, export_error
from ortboost._convert.sources import TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._forest.exported import open_converted
from ortboost._forest.trained import TrainedModel
from ortboost._inputs.table_options import TableOptions
from ortboost._onnx.converted import explaining_outputs
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._passes.zipmap import drop_zipmaps
from ortboost._tables import results
from ortboost._tables.feeding import Feeder, Match
from ortboost._tables.sources import named_ranges, with_implied
from ortboost.batch._explaining import Explanations
from ortboost.batch._exported import ExportedPredictor
from ortboost.batch._trained import TrainedPredictor


class Scorer:
    """A function from an Arrow batch to the same rows' predictions, for any engine.

    It can be pickled, with the model inside, and called from several threads. Each process opens
    the model once, on first use: an ONNX model as `ortboost.InferenceSession` does, and a trainer's
    own model as `ortboost.Forest` does.

    Args:
        model: Whatever `convert` takes, or an ONNX model as a path, bytes or a `ModelProto`.
        keep: Columns to carry through. They are features only if `columns` or an input names them.
        columns: The features, in the order of the model's inputs. By default they are the names
            that the model stores, or those of its inputs. A single matrix without stored names
            takes all the columns that are not kept.
        na_values: Texts that stand for a missing value in a feature, such as "NA".
        threads: The model's threads, which should be the worker's share of the cores.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        explain: Add this many of each row's strongest features, as `reason_1`, `reason_2` and so
            on, with their SHAP values as `reason_1_shap`. An ONNX export has none.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        keep: str | Sequence[str] = (),
        columns: Sequence[str] | None = None,
        na_values: str | Sequence[str] = (),
        threads: int = 1,
        corrections: bool = True,
        explain: int = 0,
    ) -> None:
        if explain < 0:
            raise OrtboostError(f"explain must be at least 0, not {explain}")
        loaded = load_model(source := identify(model))
        self._classes = results.output_classes(loaded)
        drop_zipmaps(loaded)
        self._keep = _as_list(keep)
        features = None if columns is None else list(columns)
        self._feeder = Feeder(loaded, TableOptions(self._keep, features, _as_list(na_values)))
        self._predictor: TrainedPredictor | ExportedPredictor
        if isinstance(source, TrainedSource):
            trained: TrainedModel | None = TrainedModel.of_source(source, threads)
        else:
            trained = open_converted(loaded, threads)
        if trained:
            explanations = Explanations(explaining_outputs(loaded), explain)
            self._predictor = TrainedPredictor(trained, self._feeder, threads, explanations)
        elif explain:
            raise export_error(SHAP_VALUES)
        else:
            self._predictor = ExportedPredictor(loaded, self._feeder, threads, corrections)
        self._latest_match: tuple[pa.Schema, Match] | None = None

    def __call__(self, batch: Any) -> pa.RecordBatch | pa.Table:
        """Return the kept columns, then the model's outputs: a batch for a batch, else a table.

        It takes an Arrow batch, or whatever `pyarrow.table` takes, such as a DataFrame.
        """
        if not isinstance(batch, pa.RecordBatch):
            return pa.table(self(_as_one_batch(batch)))
        ranges = named_ranges(batch.schema, len(batch))
        batch = with_implied(
            batch, {n: r for n, r in ranges.items() if n not in batch.schema.names}
        )
        match = self._match(batch.schema)
        columns = {name: batch[p] for name, p in zip(self._keep, match.kept, strict=True)}
        kept = {name.casefold() for name in self._keep}
        outputs = self._predictor.predict(match, batch)
        for output, values in outputs.items():
            for name, column in results.to_columns(output, values, self._classes.get(output, [])):
                while name.casefold() in kept or name in columns:
                    name = f"predicted_{name}"
                columns[name] = column
        return pa.record_batch(columns)

    def _match(self, schema: pa.Schema) -> Match:
        latest = self._latest_match
        if latest and latest[0].equals(schema, check_metadata=True):
            return latest[1]
        match = self._feeder.match(schema)
        for warning in match.warnings:
            warnings.warn(warning, stacklevel=3)
        self._latest_match = schema, match
        return match


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _as_one_batch(data: Any) -> pa.RecordBatch:
    try:
        table = data if isinstance(data, pa.Table) else pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise OrtboostError(
            f"cannot make a table of this {type(data).__name__}: {cause}"
        ) from error
    columns = list(map(_as_one_array, table.columns))
    fields = [field.with_type(c.type) for field, c in zip(table.schema, columns, strict=True)]
    return pa.record_batch(columns, pa.schema(fields, table.schema.metadata))


def _as_one_array(column: pa.ChunkedArray) -> pa.Array:
    try:
        return column.combine_chunks()
    except pa.ArrowInvalid:
        if not pa.types.is_dictionary(column.type):
            raise
    # The chunks together have more categories than their codes can number.
    return column.cast(pa.dictionary(pa.int32(), column.type.value_type)).combine_chunks()
