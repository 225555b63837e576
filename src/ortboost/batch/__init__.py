"""Scoring tables: Arrow batches, and the Parquet and CSV files behind `ortboost predict`."""

from ortboost._extras import needs_extra

with needs_extra("batch"):
    from ortboost.batch._scorer import Scorer

__all__ = ["Scorer"]
