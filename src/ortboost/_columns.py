"""Matching the names that a model or a user wants to the names that a table has.

This needs neither PyArrow nor onnx, and takes time in proportion to the number of names.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from ortboost._errors import OrtboostError

# What pandas (0, 1), Spark (_c0, _c1) and our CSV reader (column1) call columns without names.
_MADE_UP_NAME = re.compile(r"(_c|column)?\d+")
_NAMES_SHOWN = 8


class ColumnNames:
    """A table's names, ready for looking up.

    Letter case, spaces around a name and the Unicode form of its accents count only where they
    tell two columns apart. So "age" finds " Age", unless there is also a column called "age".
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._alike: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._exact[name].append(position)
            self._alike[_plain(name)].append(position)

    def __contains__(self, wanted: str) -> bool:
        return _plain(wanted) in self._alike

    def positions(self, wanted: Sequence[str], *, strict: bool = False) -> list[int]:
        """Return where each wanted column is. Other columns are ignored.

        Args:
            strict: Names that are spelt differently, such as "t" and "T", need a column each.

        Raises:
            OrtboostError: Some are missing, and it names them all, or one is ambiguous.
        """
        if missing := [name for name in dict.fromkeys(wanted) if name not in self]:
            absent = "is no column" if len(missing) == 1 else "are no columns"
            raise OrtboostError(
                f"there {absent} {listed(missing, len(missing))}; "
                f"the columns are {listed(self.names)}"
            )
        positions: list[int] = []
        taken_by: dict[int, str] = {}
        for name in wanted:
            found = self._exact.get(name) or self._alike[_plain(name)]
            if len(found) > 1:
                raise OrtboostError(f"{len(found)} columns are called {name!r}")
            other = taken_by.setdefault(found[0], name)
            if strict and other != name:
                raise OrtboostError(f"{other!r} and {name!r} are two columns, but the data has one")
            positions += found
        return positions

    def with_spaces(self, stored: Sequence[str]) -> list[str]:
        """Spell LightGBM's names as the table does. LightGBM stores "a b" as "a_b"."""
        spellings = {_plain(name.replace(" ", "_")): name for name in self.names}
        return [name if name in self else spellings.get(_plain(name), name) for name in stored]

    def has_any(self, wanted: Sequence[str]) -> bool:
        """Whether to match a model's names. If not, columns go by position."""
        return any(name in self for name in wanted)


def are_made_up(names: Sequence[str]) -> bool:
    """Whether these are only the numbers that a library gives to columns without names."""
    return all(map(_MADE_UP_NAME.fullmatch, names))


def position_warning(stored: Sequence[str], fed: Sequence[str]) -> str | None:
    """Say that a model's names went unused. Columns that have no names need no warning."""
    if are_made_up(fed):
        return None
    return (
        f"the data has none of the model's columns ({listed(stored)}), so these are fed by "
        f"position: {listed(fed)}"
    )


def codes_warning(columns: Sequence[str]) -> str:
    """Say that an ONNX export gets the values of these category columns."""
    return (
        f"the category column{'s' * (len(columns) > 1)} {listed(columns, len(columns))} "
        "will be fed by value. LightGBM and XGBoost train on a category's code instead, "
        "which an ONNX export does not record. If this model is theirs, use the trainer's "
        "own model file, or feed the codes (.cat.codes)"
    )


def no_categories_error(columns: Sequence[str]) -> OrtboostError:
    """Refuse category columns for which a booster's file has no categories."""
    return OrtboostError(
        f"the model stores no categories for {listed(columns, len(columns))}, so it cannot tell "
        "which codes it was trained on. Pass numbers there, and not a category column: the codes "
        "of the training data (.cat.codes, with NaN for missing), or plain values. XGBoost stores "
        "categories from 3.1 on, and those with letters outside ASCII from 3.4 on"
    )


def listed(names: Sequence[str], most: int = _NAMES_SHOWN) -> str:
    """Quote names for a message. If there are more than `most`, some in the middle are left out."""
    shown = [repr(name) for name in names]
    if len(shown) > most:
        shown[most - 2 : -2] = ["..."]
    return ", ".join(shown) or "none"


def _plain(name: str) -> str:
    # `np.savetxt` writes a comment sign before the first name.
    return unicodedata.normalize("NFC", name).removeprefix("# ").strip().casefold()
