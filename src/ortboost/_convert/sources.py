"""Telling a trainer's file or fitted object from an ONNX model, and reading it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ortboost import _native
from ortboost._convert import boosters
from ortboost._errors import OrtboostError

_TELLING_BYTES = 1024


@dataclass(frozen=True)
class ConvertOptions:
    """The arguments of `ortboost.convert`."""

    inputs: str | None = None
    dtype: DTypeLike | None = None
    missing: float | None = None
    categories: Sequence[str] | None = None


@dataclass(frozen=True)
class TrainedSource:
    """A model as its trainer gave it. Whatever takes a model also takes one of these."""

    name: str
    """What errors call it."""
    options: ConvertOptions
    saved: boosters.SavedBooster | None
    """The file of XGBoost, LightGBM or CatBoost. It is None for scikit-learn."""
    fitted: Any = None
    """The live object, unless the source is a file."""

    def read(
        self, dtype: DTypeLike | list[DTypeLike] = np.float64, is_polars: bool = False
    ) -> _native.Model:
        """Return the model for this type, or a type for each column. Only pipelines differ."""
        if self.saved is None:
            from ortboost._convert.sklearn import read_estimator

            return read_estimator(self.fitted, dtype=dtype, is_polars=is_polars)
        options = self.options
        return boosters.read_saved(self.saved, self.name, options.missing, options.categories)

    def with_categories(self, categories: Sequence[str]) -> "TrainedSource":
        return replace(self, options=replace(self.options, categories=categories))


def is_trainer_file(path: Path) -> bool:
    with path.open("rb") as file:
        return boosters.is_trainer_file(file.read(_TELLING_BYTES))


def identify(source: Any, options: ConvertOptions | None = None) -> Any:
    """Return a `TrainedSource`, or else the path, the bytes or the `ModelProto` of an ONNX model.

    A pipe can be read only once, so its bytes are returned.
    """
    if isinstance(source, TrainedSource):
        return source
    options = options or ConvertOptions()
    found = _identify(source, options)
    given = [name for name, value in vars(options).items() if value is not None]
    if given and not isinstance(found, TrainedSource):
        raise OrtboostError(
            f"{given[0]!r} is for a trainer's own file or fitted model, and this is neither"
        )
    return found


def _identify(source: Any, options: ConvertOptions) -> Any:
    if isinstance(source, bytes | bytearray | memoryview):
        return _of_content(bytes(source), "the model", options)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.is_file() and not is_trainer_file(path):
            return source
        return _of_content(path.read_bytes(), str(path), options)
    if hasattr(source, "SerializeToString"):
        return source

    # Imported here, so that opening a file does not pay for it.
    from ortboost._convert.sklearn import is_estimator, unwrapped

    if is_estimator(source):
        source = unwrapped(source)  # Such as the booster in a grid search.
    name = f"the {type(source).__name__}"
    if boosters.is_booster(source):
        return TrainedSource(name, options, boosters.save_booster(source), source)
    if is_estimator(source):
        for option in ("missing", "categories"):
            if getattr(options, option) is not None:
                raise OrtboostError(f"{option!r} is for a booster, and {name} knows its own")
        return TrainedSource(name, options, None, source)
    raise OrtboostError(
        "a model is a path, the bytes of a file, an ONNX ModelProto, or a fitted model of XGBoost, "
        f"LightGBM, CatBoost or scikit-learn, and not of the type {type(source).__name__}"
    )


def _of_content(content: bytes, name: str, options: ConvertOptions) -> TrainedSource | bytes:
    if not boosters.is_trainer_file(content):
        return content
    saved = boosters.SavedBooster(content, _native.Wrapper.AS_FILE_SAYS)
    return TrainedSource(name, options, saved)
