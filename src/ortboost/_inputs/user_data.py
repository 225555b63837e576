"""Fitting the arrays that a user gives to a model's inputs."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from ortboost._errors import OrtboostError
from ortboost._inputs.samples import Input, Samples, model_inputs
from ortboost._inputs.tables import TableReader
from ortboost._onnx.column_names import stored_columns
from ortboost._passes.encoded_columns import encoded_columns

UserData = str | os.PathLike[str] | ArrayLike | Mapping[str, ArrayLike]

# What NumPy lets through from a header or an archive that it cannot read.
_DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read_samples(model: ModelProto, data: UserData) -> Samples:
    """Take a .npy or .npz file, one array, arrays by input name, or a table."""
    inputs = model_inputs(model)
    given: Any = load_arrays(Path(data)) if isinstance(data, str | os.PathLike) else data
    required = [i for i in inputs if not i.is_optional] or inputs
    if not isinstance(given, Mapping):
        given = _arrays_by_name(given, model, required) or {"": given}
    if len(required) == len(given) == 1:
        given = {required[0].name: next(iter(given.values()))}
    if missing := [i.name for i in required if i.name not in given]:
        found = ", ".join(map(repr, given)) if "" not in given else "one array with no name"
        raise OrtboostError(
            f"the data has no array for the input{'s' * (len(missing) > 1)} "
            f"{', '.join(map(repr, missing))}: it holds {found or 'none'}"
        )

    arrays = {i.name: _fit(i, np.asarray(given[i.name])) for i in inputs if i.name in given}
    rows = {i.name: len(arrays[i.name]) for i in inputs if i.by_row and i.name in given}
    if len(set(rows.values())) > 1:
        raise OrtboostError(f"the inputs have different numbers of rows: {rows}")
    if 0 in rows.values():
        raise OrtboostError("the data has no rows")
    count = max(rows.values(), default=1)
    return Samples(
        inputs, {i.name: i.placeholder(count) for i in inputs if i.name not in given} | arrays
    )


def load_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    try:
        content = np.load(path)
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except _DAMAGE as error:
        if "Object arrays" in str(error):
            cause = "holds pickled objects: save numbers as floats, and text with astype(str)"
        else:
            cause = "is not a .npy or .npz file, or is cut short"
        raise OrtboostError(f"{path} {cause}") from error


def _arrays_by_name(
    given: Any, model: ModelProto, inputs: Sequence[Input]
) -> dict[str, NDArray[Any]] | None:
    """Return an array for each input, if this is a table and the model names all its columns."""
    names = stored_columns(model) or [i.name for i in inputs if len(inputs) > 1 or i.width == 1]
    places = [(i, column) for i in inputs for column in range(i.width or 1)]
    if not hasattr(given, "columns") or len(names) != len(places):
        return None
    if (found := TableReader(names, len(names), spaces_as_underscores=True).read(given)) is None:
        return None
    (table, labels), words = found, encoded_columns(model)
    columns = defaultdict(list)
    for place, (model_input, column) in enumerate(places):
        cells, takes_text = table.cells(place), model_input.dtype == object
        if not takes_text and any(isinstance(cell, str) for cell in cells):
            raise OrtboostError(
                f"column {labels[place]!r} holds text, but the model takes numbers there"
            )
        missing = words.get((model_input.name, column), "") if takes_text else np.nan
        filled = [missing if cell is None else cell for cell in cells]
        columns[model_input.name].append(np.array(filled, object if takes_text else None))
    return {name: np.column_stack(own) for name, own in columns.items()}


def _fit(model_input: Input, array: NDArray[Any]) -> NDArray[Any]:
    if model_input.keys and array.size and all(isinstance(row, Mapping) for row in array.flat):
        array = _vectorized(model_input.keys, array.ravel().tolist())
    array = _convert(model_input, array)
    if model_input.shape is None:
        # Trees take a vector as one row.
        return np.atleast_2d(array) if model_input.by_row else array
    if model_input.by_row and array.ndim == 1 and len(model_input.shape) == 2:
        array = array[:, None] if model_input.shape[1] == 1 else array[None]
    sizes = list(zip(model_input.shape, array.shape, strict=False))[model_input.by_row :]
    if array.ndim != len(model_input.shape) or any(isinstance(n, int) and n != m for n, m in sizes):
        declared = ", ".join(str(size or "?") for size in model_input.shape)
        raise OrtboostError(
            f"the input {model_input.name!r} has the shape [{declared}], "
            f"but the data has {list(array.shape)}"
        )
    return array


def _vectorized(keys: Sequence[Any], rows: Sequence[Mapping[Any, Any]]) -> NDArray[Any]:
    """Give each key a column, as DictVectorizer does. It too ignores keys that it does not know."""
    return np.array([[row.get(key, 0) for key in keys] for row in rows])


def _convert(model_input: Input, array: NDArray[Any]) -> NDArray[Any]:
    """Numbers may be rounded to a float type, but must fit any other exactly."""
    is_text = model_input.dtype == object
    if array.dtype.kind in ("OUS" if is_text else "biuf") or array.dtype == model_input.dtype:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = (array.astype(str) if is_text else array).astype(
                model_input.dtype, order="C"
            )
        if is_text or model_input.dtype.kind not in "biu" or (converted == array).all():
            return converted
    expected = "text" if is_text else model_input.dtype
    raise OrtboostError(
        f"the input {model_input.name!r} takes {expected}, but the data is {array.dtype}"
    )
