"""What a user says about a table. This is apart from `_tables` because it needs no PyArrow."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    keep: Sequence[str] = ()
    """Columns to copy to the results. They are features only if something names them as such."""
    columns: Sequence[str] | None = None
    """The features, in the order of the model's inputs. They win over the model's own names."""
    na_values: Sequence[str] = ()
    """Texts that stand for a missing value in a feature, besides the empty one."""
    header: bool | None = None
    """Whether a CSV file starts with names. None lets DuckDB decide."""
    decimal_comma: bool = False
