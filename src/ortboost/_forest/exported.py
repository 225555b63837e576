"""`Forest` for a model that an exporter wrote as ONNX."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, TensorProto

from ortboost import _native, _passes
from ortboost._columns import codes_warning
from ortboost._convert.conventions import Conventions, columns_to_feed, for_each_column
from ortboost._convert.explanations import LEAVES, SHAP_VALUES, export_error
from ortboost._errors import OrtboostError
from ortboost._forest.gpu_arrays import as_gpu_array
from ortboost._forest.graph_plan import GraphPlan, Output
from ortboost._forest.native_model import Array, Rows, as_rows
from ortboost._forest.trained import TrainedModel
from ortboost._inputs.tables import CALLER_OF_FOREST, TableReader, as_csr
from ortboost._onnx.column_names import stored_columns
from ortboost._onnx.converted import converted_model
from ortboost._onnx.model_files import load_model
from ortboost._passes.encoded_columns import encoded_columns
from ortboost._passes.tracing import find_encoders
from ortboost._passes.zipmap import zipmap_keys

_USE_THE_TRAINERS = "Give Forest the trainer's own file or the fitted model"


def open_converted(model: ModelProto, threads: int) -> TrainedModel | None:
    """Return a graph that `convert` wrote as if it were its source. Return None for any other."""
    if (converted := converted_model(model)) is None:
        return None
    conventions = Conventions.of(converted)
    dtype = conventions.default_dtype.name
    # A pipeline that was converted for float32 inputs holds no model for any other.
    types = {value.type.tensor_type.elem_type for value in model.graph.input}
    if conventions.is_scikit_learn and TensorProto.FLOAT in types:
        dtype = "float32"
    names, fed = converted.column_names, columns_to_feed(converted)
    if (stored := stored_columns(model)) and len(stored) in (len(fed), len(set(fed))):
        # `optimize --columns` may have stored other names.
        given = for_each_column(fed, stored)
        names = [names[i] if i in conventions.ignored_columns else n for i, n in enumerate(given)]
    return TrainedModel({dtype: converted}, threads, names=names)


class ExportedModel:
    """Gives the graph's outputs, in its shapes. It takes the model over, and rewrites it."""

    def __init__(self, model: ModelProto, threads: int) -> None:
        keys = next(iter(zipmap_keys(model).values()), None)
        _passes.apply(model, _passes.Options(drop_zipmap=True))
        # Protobuf frees the replaced nodes only with their model, so a copy is kept.
        self._model = load_model(model)
        plan = GraphPlan(self._model, threads)
        names = plan.output_names[:2]
        # ML.NET gives its probability after the label and the raw score.
        if probabilities := [n for n in plan.output_names[2:] if n.startswith("Probability")]:
            names[1] = probabilities[0]
        self._outputs = [plan.function_of(name) for name in names]
        self._margins = plan.margins_of(names[-1])
        self._dtype, self._reads_tables = plan.input_dtype, plan.reads_tables
        self.width = plan.input_columns
        # The stored names count only if each stands for one value, and none for a vector.
        stored = stored_columns(model) or []
        self.names = stored if self.width in (0, len(stored)) else []
        self._takes_columns = plan.columns is not None
        if plan.columns and not self.names:
            self.names = plan.columns.names
        self._encoded = {column for _, column, _, _ in find_encoders(self._model)}
        self._encoded |= plan.encoded_columns
        self.classes = plan.classes_of(names[0])
        if self.classes is None and keys:
            self.classes = np.array(keys, object if isinstance(keys[0], str) else None)
        words = plan.columns.missing_texts(encoded_columns(model)) if plan.columns else {}
        self._tables = TableReader(
            self.names, self.width, spaces_as_underscores=False, missing_texts=words
        )

    def state(self) -> dict[str, Any]:
        return {"onnx": self._model.SerializeToString()}

    def predict(self, x: Any, base_margin: ArrayLike | None) -> Any:
        return self._run(self._outputs[0], x, base_margin)

    def predict_proba(self, x: Any, base_margin: ArrayLike | None) -> Any:
        if len(self._outputs) < 2:
            raise OrtboostError("this model has one output, which `predict` returns")
        return self._run(self._outputs[1], x, base_margin)

    def predict_margin(self, x: Any, base_margin: ArrayLike | None) -> Any:
        if self._margins is None:
            raise OrtboostError(
                f"this ONNX graph does not tell which value is the margin. {_USE_THE_TRAINERS}"
            )
        return self._run(self._margins, x, base_margin)

    def score_samples(self, x: Any) -> Any:
        raise OrtboostError(f"an ONNX export has no `score_samples`. {_USE_THE_TRAINERS}")

    def shap_values(self, x: Any) -> Any:
        raise export_error(SHAP_VALUES)

    def apply(self, x: Any) -> Any:
        raise export_error(LEAVES)

    def _run(self, output: Output, x: Any, base_margin: ArrayLike | None) -> Any:
        if base_margin is not None:
            raise OrtboostError(
                f"an ONNX export does not record what base_margin replaces. {_USE_THE_TRAINERS}"
            )
        if self._takes_columns:
            found = self._tables.read(x)
            return output(found[0] if found else self._as_table(x))
        if type(x) is np.ndarray and x.dtype is self._dtype:
            return output(self._matrix(x))
        if self._dtype.kind != "O" and (found := self._tables.read(x)):
            return output(self._table(*found))
        if as_csr(x) is not None:
            raise OrtboostError(
                "an ONNX export does not record whether the entries that a sparse matrix lacks are "
                f"0 or missing. {_USE_THE_TRAINERS}, or pass a dense matrix"
            )
        if (on_gpu := as_gpu_array(x)) is None:
            return output(self._matrix(np.asarray(x)))
        self._require_castable(on_gpu.dtype)
        with on_gpu.on_its_device():
            on_gpu.array = as_rows(on_gpu.cast(on_gpu.array, self._dtype), self.width)
            return output(on_gpu)

    def _as_table(self, x: Any) -> _native.Table:
        if as_csr(x) is not None or as_gpu_array(x) is not None:
            raise OrtboostError("a model with an input for each column takes a table or a matrix")
        matrix = x if isinstance(x, np.ndarray) else np.array(x, object)
        return self._tables.of_columns(list(as_rows(matrix, self.width).T))

    def _table(self, table: _native.Table, names: Sequence[str]) -> Rows:
        if columns := [i for i in table.category_columns() if i not in self._encoded]:
            warnings.warn(codes_warning([names[i] for i in columns]), stacklevel=CALLER_OF_FOREST)
        if self._reads_tables:
            return table
        table.copy_numbers(numbers := np.empty((len(table), table.width), order="F"))
        with np.errstate(invalid="ignore"):
            matrix = numbers.astype(self._dtype)
        if self._dtype.kind != "f" and (matrix != numbers).any():
            raise OrtboostError(f"the model takes {self._dtype}, but the table holds other numbers")
        return matrix

    def _matrix(self, matrix: Array) -> Any:
        if matrix.dtype != self._dtype or not matrix.flags.aligned:
            self._require_castable(matrix.dtype)
            given, matrix = matrix, matrix.astype(self._dtype)
            if self._dtype.kind in "iu" and (matrix != given).any():
                raise OrtboostError(f"the model takes {self._dtype}, which cannot hold all values")
        return as_rows(matrix, self.width)

    def _require_castable(self, dtype: np.dtype[Any]) -> None:
        if not np.can_cast(dtype, self._dtype, "same_kind"):
            raise OrtboostError(f"the model takes {self._dtype}, not {dtype}")
