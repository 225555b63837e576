"""The cases of tests/trainers/corpus, which tests/trainers/make_corpus.py writes and describes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from trainers.make_corpus import with_categories

FOLDER = Path(__file__).parent / "trainers" / "corpus"
INDEX = {entry["name"]: entry for entry in json.loads((FOLDER / "index.json").read_text())}

# What the files of these cases do not record.
OPTIONS = {
    "xgboost_missing_zero": {"missing": 0.0},
    "lightgbm_categories": {"categories": ["city", "plan", "shop", "town"]},
}


@dataclass(frozen=True)
class Case:
    name: str

    @property
    def trainer(self):
        return INDEX[self.name]["trainer"]

    @property
    def files(self):
        return [FOLDER / self.name / file for file in INDEX[self.name]["files"]]

    @property
    def options(self):
        return OPTIONS.get(self.name, {})

    @property
    def rows(self):
        """The rows with plain columns of numbers and strings."""
        return pd.read_parquet(FOLDER / self.name / "rows.parquet")

    @property
    def frame(self):
        """The rows as the trainer got them."""
        return self.rows if self.trainer == "catboost" else with_categories(self.rows)

    @property
    def expected(self):
        with np.load(FOLDER / self.name / "expected.npz") as arrays:
            return dict(arrays)


CASES = [Case(name) for name in INDEX]
FILES = [(case, file) for case in CASES for file in case.files]
