"""Folding per-column preprocessing into forests. docs/internals/folding.md explains the method.

A reader of some kind of pipeline starts from `Folder.inputs`, and follows each step with the
functions here, which give new features. It hands the last features to the `Folder` with the trees
or the coefficients that read them. Nothing here knows whose pipeline it is.
"""

from ortboost._fold._curves import Floats, Monotone, find_crossings
from ortboost._fold._features import (
    CategoryFeature,
    Feature,
    NumberFeature,
    TextColumn,
    around,
    blank_zeros,
    freeze,
    in_common_cells,
    just_below,
    one_hot,
    replace_value,
    split_at_value,
    transform,
)
from ortboost._fold._folder import Folder
from ortboost._fold._rewriter import PendingForest

__all__ = [
    "CategoryFeature",
    "Feature",
    "Floats",
    "Folder",
    "Monotone",
    "NumberFeature",
    "PendingForest",
    "TextColumn",
    "around",
    "blank_zeros",
    "find_crossings",
    "freeze",
    "in_common_cells",
    "just_below",
    "one_hot",
    "replace_value",
    "split_at_value",
    "transform",
]
