"""Following the steps of a pipeline, from one table to the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ortboost._convert.sklearn._encoders import encode
from ortboost._convert.sklearn._fitted import RefusalError, changed, own_name, reading, takes_nan
from ortboost._convert.sklearn._imputer import impute
from ortboost._convert.sklearn._numbers import binarize, discretize, scale, weigh
from ortboost._convert.sklearn._table import Table


def follow(step: Any, table: Table) -> Table:
    """What a fitted transformer makes of a table."""
    if step is None or step == "passthrough":
        return table
    if own_name(step) not in _STEPS:
        raise RefusalError(
            step,
            "it is none of the steps that ortboost can fold into trees. Apply it yourself, and "
            "convert the steps after it",
        )
    if own_name(step) not in _CONTAINERS:
        table.record_use()
    with reading(step):
        if own_name(step) in _HOLDERS:
            return _STEPS[own_name(step)](step, table)
        table.require_names(getattr(step, "feature_names_in_", ()))
        result = _STEPS[own_name(step)](step, table)
        if not _gives_frames(step):
            return result
        is_polars = _output_of(step) == "polars"
        return replace(result, names=_names_given(step), is_polars=is_polars)


def _output_of(step: Any) -> str:
    from sklearn import get_config

    chosen = getattr(step, "_sklearn_output_config", {}).get("transform")
    return str(chosen or get_config()["transform_output"])


def _gives_frames(step: Any) -> bool:
    """Whether its output is a DataFrame, in which each column keeps its own type."""
    return _output_of(step) != "default"


def _names_given(step: Any) -> list[str] | None:
    try:
        return list(step.get_feature_names_out())
    except (AttributeError, ValueError):  # A part of it does not say, or two parts clash.
        return None


def _follow_pipeline(pipeline: Any, table: Table) -> Table:
    for _, step in pipeline.steps:
        table = follow(step, table)
    return table


def _follow_column_transformer(columns: Any, table: Table) -> Table:
    table.require_width(columns.n_features_in_)
    blocks = []
    for name, step, _ in columns.transformers_:
        positions = columns._transformer_to_input_indices[name]
        if step == "drop" or not len(positions):
            continue
        block = _weighted(columns, name, follow(step, table.take(positions)))
        fitted = columns.output_indices_[name]
        if len(block) != fitted.stop - fitted.start:
            raise changed(columns, f"its part {name!r} is not as wide as ortboost expects")
        blocks.append(block.as_sparse() if columns.sparse_output_ else block.as_dense())
    return _joined(columns, blocks, table)


def _follow_union(union: Any, table: Table) -> Table:
    parts = [(name, step) for name, step in union.transformer_list if step != "drop"]
    blocks = [_weighted(union, name, follow(step, table)) for name, step in parts]
    return _joined(union, blocks, table)


def _weighted(whole: Any, name: str, block: Table) -> Table:
    weight = (whole.transformer_weights or {}).get(name)
    return block if weight is None or not len(block) else weigh(block.as_array(), weight)


def _joined(whole: Any, blocks: list[Table], table: Table) -> Table:
    if _gives_frames(whole):
        return table.stack(blocks)
    return table.stack([block.as_block() for block in blocks]).as_array()


def _select(selector: Any, table: Table) -> Table:
    support = selector.get_support()
    table.require_width(len(support))
    if table.is_polars or not _gives_frames(selector):
        table = table.as_array()
    if not (_gives_frames(selector) or takes_nan(selector)):
        table.refuse_missing(selector)
    return table.take(np.flatnonzero(support))


def _pass_through(step: Any, table: Table) -> Table:
    if step.func is not None:
        function = getattr(step.func, "__name__", "its function")
        raise RefusalError(step, f"ortboost cannot know what {function} does")
    if table.names and callable(step.feature_names_out):
        table = replace(table, names=_names_given(step))
    if step.validate:
        table.refuse_missing(step)
    return table.as_array() if step.validate else table


_HOLDERS = ("FrozenEstimator", "Pipeline")  # These hand on whatever their steps give.
_CONTAINERS = ("ColumnTransformer", "FeatureUnion", *_HOLDERS)
_SELECTORS = (
    "GenericUnivariateSelect",
    "RFE",
    "RFECV",
    "SelectFdr",
    "SelectFpr",
    "SelectFromModel",
    "SelectFwe",
    "SelectKBest",
    "SelectPercentile",
    "SequentialFeatureSelector",
    "VarianceThreshold",
)

_STEPS: dict[str, Callable[[Any, Table], Table]] = {
    "Binarizer": binarize,
    "ColumnTransformer": _follow_column_transformer,
    "FeatureUnion": _follow_union,
    "FrozenEstimator": lambda frozen, table: follow(frozen.estimator, table),
    "FunctionTransformer": _pass_through,
    "KBinsDiscretizer": discretize,
    "MaxAbsScaler": scale,
    "MinMaxScaler": scale,
    "OneHotEncoder": encode,
    "OrdinalEncoder": encode,
    "Pipeline": _follow_pipeline,
    "RobustScaler": scale,
    "SimpleImputer": impute,
    "StandardScaler": scale,
    "TargetEncoder": encode,
    **dict.fromkeys(_SELECTORS, _select),
}
