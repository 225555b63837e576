"""Live scikit-learn estimators and pipelines as models."""

from ortboost._convert.sklearn._read import is_estimator, read_estimator, unwrapped

__all__ = ["is_estimator", "read_estimator", "unwrapped"]
