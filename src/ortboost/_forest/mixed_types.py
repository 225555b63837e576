"""Choosing a pipeline's model for a table whose columns are of different types.

A step of scikit-learn computes in float32 only if all of its own columns fit that type. So where
float32 columns are scaled and an int64 column is passed through, the answers are those of neither a
float32 table nor a float64 one, and the pipeline is converted again for just those types.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

_FLOAT32, _MISSING = "f", "-"


class TypeChooser:
    """Tells which model gives a table scikit-learn's answers.

    Args:
        groups: The columns of each step that rounds otherwise in float32.
        numbers: The columns that the trees read as numbers.
    """

    def __init__(self, groups: Sequence[Sequence[int]], numbers: Sequence[int]) -> None:
        self._choose = lru_cache(maxsize=64)(partial(_choose, groups, numbers))

    def choose(self, types: str) -> str:
        """Return "float32", "float64", or else NumPy's letter for the type of each column.

        `types` has those letters too, or "-" for a column that holds nothing.
        """
        return self._choose(types) if _FLOAT32 in types else "float64"


def _choose(groups: Sequence[Sequence[int]], numbers: Sequence[int], types: str) -> str:
    types = types.replace(_MISSING, _FLOAT32)
    in_float32 = [np.result_type(*{types[i] for i in group}) == np.float32 for group in groups]
    if not any(in_float32):
        return "float64"
    is_narrow = all(np.can_cast(types[i], np.float32) for i in numbers)
    return "float32" if all(in_float32) and is_narrow else types
