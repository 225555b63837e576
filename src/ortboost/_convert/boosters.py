"""Reading the models of XGBoost, LightGBM and CatBoost, from their files and from live objects.

A live object is asked for the bytes of its file, so both take the same path. No trainer is
imported: classes are known by their names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ortboost import _native
from ortboost._errors import OrtboostError
from ortboost._native import Wrapper

_TELLING_BYTES = 1024
_BASE_CLASSES = {
    "xgboost.Booster",
    "xgboost.XGBModel",
    "lightgbm.Booster",
    "lightgbm.LGBMModel",
    "catboost.CatBoost",
}


@dataclass(frozen=True)
class SavedBooster:
    """A model's file, and what decides its answers besides."""

    content: bytes
    wrapper: Wrapper
    missing: float | None = None
    classes: list[Any] | None = None


def is_trainer_file(content: bytes) -> bool:
    """Whether a file is for `read_trainer_file`. Its first 1,024 bytes are enough to tell.

    That includes the files for which it has advice, such as a pickle.
    """
    return _native.is_trainer_file(bytes(content[:_TELLING_BYTES]))


def read_trainer_file(
    content: bytes,
    *,
    name: str,
    missing: float | None = None,
    categories: Sequence[str] | None = None,
) -> _native.Model:
    """Reads a file that XGBoost, LightGBM or CatBoost saved.

    Args:
        content: The whole file.
        name: What errors call it.
        missing: The value that XGBoost is to read as missing, besides NaN.
        categories: The columns that LightGBM's lists of categories belong to, in any order.
    """
    return read_saved(SavedBooster(content, Wrapper.AS_FILE_SAYS), name, missing, categories)


def is_booster(obj: object) -> bool:
    """Whether this is a model of XGBoost, LightGBM or CatBoost, or of a subclass of theirs."""
    return not _BASE_CLASSES.isdisjoint(_ancestors(obj))


def read_booster(
    obj: Any, *, missing: float | None = None, categories: Sequence[str] | None = None
) -> _native.Model:
    """Reads an object for which `is_booster` holds. `missing` overrides an XGBoost wrapper's."""
    return read_saved(save_booster(obj), f"the {type(obj).__name__}", missing, categories)


def save_booster(obj: Any) -> SavedBooster:
    """Returns all that `read_saved` needs of an object for which `is_booster` holds."""
    name = f"the {type(obj).__name__}"
    ancestors = _ancestors(obj)
    trainer = next((base.partition(".")[0] for base in _BASE_CLASSES & ancestors), None)
    if trainer is None:
        raise OrtboostError(f"{name} is not a model of XGBoost, LightGBM or CatBoost")
    save = {"xgboost": _save_xgboost, "lightgbm": _save_lightgbm, "catboost": _save_catboost}
    try:
        _refuse_own_predict(obj, trainer)
        return save[trainer](obj, ancestors)
    except OrtboostError as error:
        raise OrtboostError(f"cannot read {name}: {error}") from None


def read_saved(
    saved: SavedBooster, name: str, missing: float | None, categories: Sequence[str] | None
) -> _native.Model:
    if isinstance(categories, str):
        categories = [categories]
    try:
        return _native.read_trainer_file(
            bytes(saved.content),
            saved.wrapper,
            saved.missing if missing is None else float(missing),
            None if categories is None else [str(column) for column in categories],
            saved.classes,
        )
    except OrtboostError as error:
        raise OrtboostError(f"cannot read {name}: {error}") from None


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _ancestors(obj: object) -> set[str]:
    """The names of an object's classes, such as "xgboost.XGBModel"."""
    return {f"{_package(cls)}.{cls.__name__}" for cls in type(obj).__mro__}


def _refuse_own_predict(obj: object, trainer: str) -> None:
    for method in ("predict", "predict_proba"):
        owner = next((cls for cls in type(obj).__mro__ if method in vars(cls)), None)
        if owner is not None and _package(owner) != trainer:
            raise OrtboostError(
                f"{owner.__name__} has a {method} of its own, which cannot be converted. To "
                "convert the trees alone, save them with save_model and pass the file"
            )


def _require_fitted(is_fitted: bool) -> None:
    if not is_fitted:
        raise OrtboostError("it has not been fitted")


def _save_xgboost(model: Any, ancestors: set[str]) -> SavedBooster:
    if "xgboost.Booster" in ancestors:
        try:
            return SavedBooster(model.save_raw("ubj"), Wrapper.BOOSTER)
        except ValueError as error:  # XGBoost's message ends in a stack trace.
            raise OrtboostError(f"XGBoost cannot save it: {str(error).splitlines()[0]}") from None
    _require_fitted(model.__sklearn_is_fitted__())
    wrapper = Wrapper.CLASSIFIER if hasattr(model, "n_classes_") else Wrapper.REGRESSOR
    missing = None if model.missing is None else float(model.missing)
    return SavedBooster(model.get_booster().save_raw("ubj"), wrapper, missing)


def _save_lightgbm(model: Any, ancestors: set[str]) -> SavedBooster:
    if "lightgbm.Booster" in ancestors:
        return SavedBooster(model.model_to_string().encode(), Wrapper.BOOSTER)
    _require_fitted(model.__sklearn_is_fitted__())
    if model.get_params().get("pred_early_stop"):
        raise OrtboostError("pred_early_stop skips trees from row to row, which is not supported")
    content = model.booster_.model_to_string().encode()
    # With a custom objective, even a classifier predicts raw scores.
    if "lightgbm.LGBMClassifier" not in ancestors or callable(model.objective_):
        return SavedBooster(content, Wrapper.REGRESSOR)
    return SavedBooster(content, Wrapper.CLASSIFIER, classes=_plain_labels(model.classes_))


def _plain_labels(classes: Any) -> list[Any]:
    # An array of objects can hold NumPy's scalars.
    labels = [label.item() if hasattr(label, "item") else label for label in classes]
    kinds = {type(label) for label in labels}
    if kinds not in ({bool}, {int}, {float}, {str}):
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise OrtboostError(f"its labels are of type {names}, not numbers, booleans or strings")
    return labels


def _save_catboost(model: Any, ancestors: set[str]) -> SavedBooster:
    _require_fitted(model.is_fitted())
    wrapper = Wrapper.BOOSTER
    if "catboost.CatBoostClassifier" in ancestors:
        wrapper = Wrapper.CLASSIFIER
    elif "catboost.CatBoostRegressor" in ancestors:
        wrapper = Wrapper.REGRESSOR
    # This is what pickling calls. The public save_model writes only to a path.
    return SavedBooster(model._serialize_model(), wrapper)
