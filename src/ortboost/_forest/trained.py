"""`Forest` for a trainer's own model. It needs neither onnx nor ONNX Runtime."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ortboost import _native
from ortboost._columns import listed
from ortboost._convert.conventions import Conventions, class_arrays, label_table
from ortboost._errors import OrtboostError
from ortboost._forest.gpu_arrays import as_gpu_array
from ortboost._forest.native_model import Array, NativeModel, Rows, as_rows, beside, on_host
from ortboost._forest.tables import TableReader, as_csr

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

Pairing = Callable[[Sequence[str]], _native.Model]
"""Reads a LightGBM model again, given the names of the columns that hold its categories."""


class TrainedModel:
    """Gives the trainer's answers, in its shapes.

    Args:
        models: By the name of a float type. Most models have one entry, which serves both types. A
            pipeline has two, because scikit-learn's steps round otherwise in float32.
        pairing: For a model whose categories are not paired with their columns yet.
    """

    def __init__(
        self, models: Mapping[str, _native.Model], threads: int, pairing: Pairing | None = None
    ) -> None:
        first_type, model = next(iter(models.items()))
        self.stored = {name: each.encode() for name, each in models.items()}
        self.names, self.width = model.column_names, model.column_count
        self._threads = threads
        self._conventions = conventions = Conventions.of(model)
        self._classes, self._label_table = class_arrays(model), label_table(model)
        self._score_columns = model.score_columns
        self._category_kinds = kinds = model.category_kinds
        is_number = np.ones(self.width, bool)
        is_number[list(kinds)] = False
        self._is_number = is_number.tobytes()
        self._tables = TableReader(self.names, self.width, conventions.trainer == "lightgbm")
        self._paired = pairing and lru_cache(maxsize=4)(partial(_pair, pairing, threads))

        # Most trainers round to float32, so that one packed model serves every input.
        self._depends_on_type = len(models) > 1 or model.keeps_float64_input
        dtype = np.dtype(first_type) if self._depends_on_type else FLOAT32
        self._packed = {dtype: self._pack(dtype, model)}

    def predict(self, x: Any, base_margin: ArrayLike | None) -> Any:
        native, rows = self._prepare(x)
        prediction = self._conventions.prediction
        if prediction == "scores":
            return native.scores(rows, base_margin)
        if prediction == "second_score":
            return native.scores(rows, base_margin)[:, 1]
        if prediction == "margins":
            return native.margins(rows, base_margin)
        labels = native.labels(rows, base_margin)
        if self._label_table is not None:
            labels = beside(rows, self._label_table[on_host(rows, labels)])
        return labels[:, None] if self._conventions.labels_are_column else labels

    def predict_proba(self, x: Any, base_margin: ArrayLike | None) -> Any:
        if not self._conventions.has_probabilities:
            raise OrtboostError("this model gives no class probabilities: use `predict`")
        native, rows = self._prepare(x)
        scores = native.scores(rows, base_margin)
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

    @property
    def classes(self) -> Array | list[Array] | None:
        if not self._classes or self._conventions.has_anomaly_scores:
            return None
        if len(self._classes) == 1:
            return self._classes[0]
        # With one probability for each output, the outputs are what trainers call the classes.
        is_multilabel = self._score_columns == len(self._classes)
        return np.arange(len(self._classes)) if is_multilabel else self._classes

    def _prepare(self, x: Any) -> tuple[NativeModel, Rows]:
        """Return the input as the kernels read it, and the model that is packed for its type."""
        if type(x) is np.ndarray and x.dtype.kind == "f":
            return self._prepare_matrix(x)
        if (table := self._tables.read(x)) is not None:
            return self._prepare_table(table)
        if (csr := as_csr(x)) is not None:
            as_rows(csr, self.width)
            absent = self._conventions.sparse_absent
            sparse = _native.SparseMatrix(csr.indptr, csr.indices, csr.data, absent)
            return self._native_for(self._float_type(csr.dtype)), sparse
        if (on_gpu := as_gpu_array(x)) is not None:
            on_gpu.array = as_rows(on_gpu.array, self.width)
            return self._native_for(self._float_type(on_gpu.dtype)), on_gpu

        matrix = _as_array(x)
        if matrix.dtype.kind not in "OUST":
            return self._prepare_matrix(matrix)
        table = _native.Table(list(as_rows(matrix, self.width).T))
        if table.category_columns(counts_text=True) or "hashed" in self._category_kinds.values():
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
        native = self._native_for(self._float_type(dtype))
        # The kernels round integers to float32 themselves, after large categories are looked up.
        is_whole = native.dtype == FLOAT32 and np.can_cast(dtype, np.int64)
        return native, np.require(matrix, np.int64 if is_whole else self._float_type(dtype), "A")

    def _prepare_table(self, table: _native.Table) -> tuple[NativeModel, Rows]:
        if self._paired:
            columns = table.category_columns(counts_text=True)
            names = tuple(self.names[i] if self.names else f"Column_{i}" for i in columns)
            return self._paired(names)._prepare_table(table)
        # scikit-learn reads the values of a category column. The others would read its codes.
        if (columns := table.category_columns()) and not self._conventions.is_scikit_learn:
            self._require_stored_categories(columns)
        is_float32 = not self._depends_on_type or table.joins_to_float32(self._is_number)
        return self._native_for(FLOAT32 if is_float32 else FLOAT64), table

    def _require_stored_categories(self, columns: list[int]) -> None:
        if unknown := [i for i in columns if i not in self._category_kinds]:
            names = listed([self.names[i] if self.names else str(i) for i in unknown])
            raise OrtboostError(
                f"the model stores no categories for {names}, so it cannot tell which codes it was "
                "trained on. Pass numbers there, and not a category column: the codes of the "
                "training data (.cat.codes, with NaN for missing), or plain values"
            )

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
        stored = self.stored.get(dtype.name) or next(iter(self.stored.values()))
        decode = partial(decode_model, stored)
        score_dtype = self._conventions.score_dtype
        return NativeModel(model or decode(), decode, dtype, score_dtype, self._threads)


def decode_model(stored: bytes) -> _native.Model:
    return _native.Model.decode(np.frombuffer(stored, np.uint8))


def _pair(pairing: Pairing, threads: int, columns: tuple[str, ...]) -> TrainedModel:
    try:
        model = pairing(columns)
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
