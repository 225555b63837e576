"""`Forest` for a trainer's own model. It needs neither onnx nor ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ortboost import _native
from ortboost._columns import listed, no_categories_error
from ortboost._convert.boosters import SavedBooster
from ortboost._convert.conventions import (
    Conventions,
    class_arrays,
    columns_to_feed,
    for_each_column,
    label_table,
)
from ortboost._convert.sources import ConvertOptions, TrainedSource
from ortboost._errors import OrtboostError
from ortboost._forest.gpu_arrays import as_gpu_array
from ortboost._forest.mixed_types import FLOAT16, POLARS, TypeChooser
from ortboost._forest.native_model import Array, NativeModel, Rows, as_rows, beside, on_host
from ortboost._inputs.tables import TableReader, as_csr

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_FLOAT_TYPES: dict[str, np.dtype[Any]] = {"float32": FLOAT32, "float64": FLOAT64}


class TrainedModel:
    """Gives the trainer's answers, in its shapes.

    Args:
        models: By the name of the float type that each is for. Most have one entry, and the other
            type is converted to it. A pipeline has two, because its steps round otherwise in each.
        unpaired: The source of a LightGBM model that does not tell which columns its categories
            are for. It is read again once a table tells.
        pipeline: The source of a pipeline, which is read again for a table of mixed types. Such a
            model's name among `models` is a letter for each column's type.
        names: Those of the columns, in the place of the model's own.
    """

    def __init__(
        self,
        models: Mapping[str, _native.Model],
        threads: int,
        unpaired: TrainedSource | None = None,
        pipeline: TrainedSource | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        first_type, model = next(iter(models.items()))
        self._stored = {name: each.encode() for name, each in models.items()}
        self.names, self.width = list(names or model.column_names), model.column_count
        self._threads = threads
        self._conventions = conventions = Conventions.of(model)
        self._classes, self._label_table = class_arrays(model), label_table(model)
        self._score_columns = model.score_columns
        self.category_kinds = kinds = model.category_kinds
        is_number = np.ones(self.width, bool)
        is_number[list(kinds)] = False
        self._is_number = is_number.tobytes()
        self.fed = fed = columns_to_feed(model)
        wanted = self.names and [self.names[column] for column in fed]
        if conventions.trainer == "catboost" and "" in wanted:
            # It forgets the names of the features that it drops. Any column will do for those.
            used, other = set(model.used_columns()), next(filter(None, wanted))
            wanted = [name if name or i in used else other for i, name in enumerate(wanted)]
        self._tables = TableReader(wanted, self.width, conventions.spaces_as_underscores)
        self._pipeline, self._mixed = pipeline, dict[str, NativeModel]()
        self._type_chooser = None
        if conventions.float32_groups and len(models) > 1:
            numbers = [column for column in fed if column not in kinds]
            self._type_chooser = TypeChooser(conventions, numbers, self._tables)
        self._unpaired = unpaired
        self._paired = unpaired and lru_cache(maxsize=4)(partial(_pair, unpaired, threads))

        # Most trainers round to float32, so that one packed model serves every input.
        keeps_float64 = first_type == "float64" and model.keeps_float64_input
        self._depends_on_type = len(models) > 1 or keeps_float64
        dtype = np.dtype(first_type) if self._depends_on_type else FLOAT32
        self._packed = {dtype: self._pack(dtype, model)}

    @classmethod
    def of_source(cls, source: TrainedSource, threads: int) -> Self:
        model = source.read(FLOAT64)
        conventions = Conventions.of(model)
        models = {conventions.default_dtype.name: model}
        if conventions.is_scikit_learn and conventions.default_dtype == FLOAT64:
            models["float32"] = source.read(FLOAT32)
        unpaired = replace(source, fitted=None) if conventions.has_unpaired_categories else None
        return cls(models, threads, unpaired, source if conventions.float32_groups else None)

    @classmethod
    def of_state(cls, state: dict[str, Any], threads: int) -> Self:
        if "lightgbm" in state:
            content, wrapper, classes = state["lightgbm"]
            saved = SavedBooster(content, _native.Wrapper[wrapper], classes=classes)
            return cls.of_source(TrainedSource("the model", ConvertOptions(), saved), threads)
        models = {dtype: _decode(stored) for dtype, stored in state["forests"].items()}
        return cls(models, threads, names=state["names"])

    def state(self) -> dict[str, Any]:
        if saved := self._unpaired and self._unpaired.saved:
            return {"lightgbm": (bytes(saved.content), saved.wrapper.name, saved.classes)}
        return {"forests": self._stored, "names": self.names}

    def predict(self, x: Any, base_margin: ArrayLike | None) -> Any:
        native, rows = self._prepare(x)
        prediction = self._conventions.prediction
        if prediction == "scores":
            return native.scores(rows, base_margin)
        if prediction == "second_score":
            return native.scores(rows, base_margin)[:, 1]
        if prediction == "margins":
            return native.margins(rows, base_margin)
        return self._as_classes(rows, native.labels(rows, base_margin))

    def named_outputs(self, x: Any) -> dict[str, Array]:
        """Return the outputs of the converted graph, from one pass through the trees."""
        names = self._conventions.output_names
        if len(names) == 1:
            return {names[0]: self.predict(x, None)}
        native, rows = self._prepare(x)
        labels, scores = native.outputs(rows)
        return dict(zip(names, (self._as_classes(rows, labels), scores), strict=True))

    def predict_proba(self, x: Any, base_margin: ArrayLike | None) -> Any:
        if not self._conventions.has_probabilities:
            raise OrtboostError("this model gives no class probabilities: use `predict`")
        native, rows = self._prepare(x)
        scores = native.scores(rows, base_margin)
        if self._conventions.lists_outputs:
            return [scores]
        if len(self._classes) == 1 or self._score_columns == len(self._classes):
            return scores
        # As in scikit-learn, several outputs that each score all their classes give a list.
        ends = np.cumsum([len(classes) for classes in self._classes]).tolist()
        return [scores[:, start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def predict_margin(self, x: Any, base_margin: ArrayLike | None) -> Any:
        native, rows = self._prepare(x)
        return native.margins(rows, base_margin)

    def score_samples(self, x: Any) -> Any:
        if not self._conventions.has_anomaly_scores:
            raise OrtboostError("only an isolation forest has `score_samples`")
        native, rows = self._prepare(x)
        return native.scores(rows)

    def shap_values(self, x: Any) -> Any:
        native, rows = self._prepare(x)
        if isinstance(rows, _native.SparseMatrix):
            # The values are dense, so a dense input takes no more memory than they do.
            entries = as_csr(x).tocoo()
            rows = np.full(entries.shape, self._conventions.sparse_absent, native.dtype)
            rows[entries.row, entries.col] = entries.data
        return native.shap_values(rows)

    def apply(self, x: Any) -> Any:
        native, rows = self._prepare(x)
        return native.leaves(rows)

    @cached_property
    def explained_outputs(self) -> int:
        """How many outputs `shap_values` has. It raises the reason if there are none."""
        return int(_native.count_explained_outputs(_decode(next(iter(self._stored.values())))))

    def name_columns(self, features: Sequence[str]) -> dict[int, str]:
        """Name each column that is not ignored: as the data's features are, if each feeds one."""
        columns = sorted(set(self.fed))
        if len(features) in (self.width, len(columns)):
            names = for_each_column(self.fed, features)
        else:
            names = self.names or [""] * self.width
        return {column: names[column] or f"x{column}" for column in columns}

    @property
    def classes(self) -> Array | list[Array] | None:
        if not self._classes or self._conventions.has_anomaly_scores:
            return None
        if len(self._classes) == 1:
            return self._classes if self._conventions.lists_outputs else self._classes[0]
        # With one probability for each output, the outputs are what trainers call the classes.
        is_multilabel = self._score_columns == len(self._classes)
        return np.arange(len(self._classes)) if is_multilabel else self._classes

    def _as_classes(self, rows: Rows, labels: Any) -> Any:
        if self._label_table is not None:
            labels = beside(rows, self._label_table[on_host(rows, labels)])
        return labels[:, None] if self._conventions.labels_are_column else labels

    def _prepare(self, x: Any) -> tuple[NativeModel, Rows]:
        """Return the input as the kernels read it, and the model that is packed for its type."""
        if type(x) is np.ndarray and x.dtype.kind == "f":
            return self._prepare_matrix(x)
        if found := self._tables.read(x):
            return self._prepare_table(found[0], x)
        if isinstance(x, _native.Table):
            return self._prepare_table(x)
        if (csr := as_csr(x)) is not None:
            as_rows(csr, self.width)
            if (absent := self._conventions.sparse_absent) is None:
                raise OrtboostError(
                    "this model cannot take a sparse matrix, because its steps change the numbers "
                    "or its members disagree on what an absent entry means. Pass a dense one"
                )
            sparse = _native.SparseMatrix(csr.indptr, csr.indices, csr.data, absent)
            return self._native_for(self._float_type(csr.dtype)), sparse
        if (on_gpu := as_gpu_array(x)) is not None:
            on_gpu.array = as_rows(on_gpu.array, self.width)
            return self._native_for(self._float_type(on_gpu.dtype)), on_gpu

        matrix = _as_array(x)
        if self._type_chooser and isinstance(x, list | tuple) and matrix.dtype.kind == "f":
            matrix = matrix.astype(FLOAT64)  # scikit-learn does not look at a list's types.
        if matrix.dtype.kind not in "OUST":
            return self._prepare_matrix(matrix)
        table = _native.Table(list(as_rows(matrix, self.width).T))
        if table.category_columns(counts_text=True) or "hashed" in self.category_kinds.values():
            return self._prepare_table(table)
        # Objects that are all numbers are a bare matrix like any other.
        table.copy_numbers(numbers := np.empty((len(table), self.width), order="F"))
        return self._prepare_matrix(numbers)

    def _prepare_matrix(self, matrix: Array) -> tuple[NativeModel, Rows]:
        if matrix.ndim != 2 or matrix.shape[1] != self.width:
            matrix = as_rows(matrix, self.width)
        dtype = matrix.dtype
        if (dtype is FLOAT32 or dtype is FLOAT64) and matrix.flags.aligned:
            return self._native_for(dtype), matrix
        if dtype == np.float16 and self._type_chooser:
            return self._for_mixed(FLOAT16 * self.width), matrix.astype(FLOAT64)
        native = self._native_for(self._float_type(dtype))
        # The kernels round integers to float32 themselves, after large categories are looked up.
        is_whole = native.dtype == FLOAT32 and np.can_cast(dtype, np.int64)
        return native, np.require(matrix, np.int64 if is_whole else self._float_type(dtype), "A")

    def _prepare_table(self, table: _native.Table, x: Any = None) -> tuple[NativeModel, Rows]:
        if self._paired:
            columns = table.category_columns(counts_text=True)
            names = tuple(self.names[i] if self.names else f"Column_{i}" for i in columns)
            return self._paired(names)._prepare_table(table)
        # scikit-learn reads the values of a category column. The others would read its codes.
        if (columns := table.category_columns()) and not self._conventions.is_scikit_learn:
            self._require_stored_categories(columns)
        if self._type_chooser:
            name = self._type_chooser.choose(table.type_letters(), x)
            if name in _FLOAT_TYPES:
                return self._native_for(_FLOAT_TYPES[name]), table
            return self._for_mixed(name), table
        is_float32 = not self._depends_on_type or table.joins_to_float32(self._is_number)
        return self._native_for(FLOAT32 if is_float32 else FLOAT64), table

    def _for_mixed(self, types: str) -> NativeModel:
        if types in self._mixed:
            return self._mixed[types]
        if types not in self._stored:
            # The estimator is the user's own, and may have been fitted again since.
            if not self._pipeline or self._pipeline.read().encode() != self._stored["float64"]:
                raise OrtboostError(
                    "the table mixes float32 with other types of number, holds float16, or is a "
                    "polars frame with float32. For that the pipeline must be converted anew, and "
                    "this Forest no longer has it. Predict on such a table before you pickle or "
                    "refit"
                )
            letters = types.removeprefix(POLARS)
            self._stored[types] = self._pipeline.read(list(letters), letters != types).encode()
        decode = partial(_decode, self._stored[types])
        score_dtype = self._conventions.score_dtype
        self._mixed[types] = NativeModel(decode(), decode, FLOAT64, score_dtype, self._threads)
        return self._mixed[types]

    def _require_stored_categories(self, columns: list[int]) -> None:
        if unknown := [i for i in columns if i not in self.category_kinds]:
            raise no_categories_error([self.names[i] if self.names else str(i) for i in unknown])

    def _float_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the type that the trainer converts a matrix to."""
        if dtype.kind not in "biuf":
            raise OrtboostError(f"the model takes numbers, not {dtype}")
        if dtype.kind == "f":
            return FLOAT32 if dtype.itemsize <= 4 else FLOAT64
        return FLOAT32 if self._conventions.trainer == "lightgbm" else FLOAT64

    def _native_for(self, dtype: np.dtype[Any]) -> NativeModel:
        if not self._depends_on_type:
            dtype = FLOAT32
        if dtype not in self._packed:
            self._packed[dtype] = self._pack(dtype)
        return self._packed[dtype]

    def _pack(self, dtype: np.dtype[Any], model: _native.Model | None = None) -> NativeModel:
        stored = self._stored.get(dtype.name) or next(iter(self._stored.values()))
        decode = partial(_decode, stored)
        score_dtype = self._conventions.score_dtype
        return NativeModel(model or decode(), decode, dtype, score_dtype, self._threads)


def _decode(stored: bytes) -> _native.Model:
    return _native.Model.decode(np.frombuffer(stored, np.uint8))


def _pair(source: TrainedSource, threads: int, columns: tuple[str, ...]) -> TrainedModel:
    try:
        model = source.with_categories(columns).read()
    except OrtboostError as error:
        raise OrtboostError(
            f"the data's category columns ({listed(columns)}) are not those that the model was "
            f"trained with. Give them that type, or name them with categories=: {error}"
        ) from None
    return TrainedModel({"float64": model}, threads)


def _as_array(x: Any) -> Array:
    if isinstance(x, np.ma.MaskedArray):
        x = x.tolist()  # This gives None for a masked cell.
    try:
        matrix = np.asarray(x)
    except ValueError:
        raise OrtboostError("the rows are not all of the same length") from None
    # NumPy would write the numbers in a list of mixed rows as text.
    is_mixed = matrix.dtype.kind in "US" and not isinstance(x, np.ndarray)
    return np.array(x, object) if is_mixed else matrix
