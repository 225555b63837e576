"""Reading and writing Parquet and CSV files, and fitting their columns to a model."""

from ortboost._extras import needs_extra

with needs_extra("batch"):
    import pyarrow  # noqa: F401
