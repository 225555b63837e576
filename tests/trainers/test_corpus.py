"""Each file of the corpus gives the answers that its trainer gave."""

import numpy as np
import pytest
from trainer_corpus import FILES, Case
from trainers.answers import as_codes, assert_close, assert_same_margins

import ortboost
from ortboost._convert.boosters import is_trainer_file, read_trainer_file

# LightGBM's files hold no labels, so they give the positions of these.
WRAPPER_CLASSES = {"lightgbm_binary": np.array(["cat", "owl"])}


def read(name):
    return read_trainer_file(Case(name).files[0].read_bytes(), name=name)


@pytest.mark.parametrize(
    ("case", "file"), FILES, ids=[f"{case.name}{file.suffix}" for case, file in FILES]
)
def test_answers(case, file):
    content, x, expected = file.read_bytes(), case.frame, case.expected
    assert is_trainer_file(content[:1024])
    model = read_trainer_file(content, name=file.name, **case.options)
    assert model.notes["trainer"] == case.trainer
    assert model.column_names == list(x.columns)
    if case.name == "xgboost_unicode":  # Its names are garbled, so it takes only codes.
        assert model.category_kinds == {}
        x = as_codes(x)

    forest = ortboost.Forest(file, **case.options)
    assert_same_margins(forest, x, expected["margin"])
    if "label" in expected:
        assert_close(forest.predict_proba(x), expected["prediction"])
        labels = forest.predict(x)
        if case.name in WRAPPER_CLASSES:
            labels = WRAPPER_CLASSES[case.name][labels]
        assert_close(labels, expected["label"])
    else:
        assert_close(forest.predict(x), expected["prediction"])


def test_xgboost_refuses_a_category_that_it_has_not_seen():
    case = Case("xgboost_categories")
    with pytest.raises(ortboost.OrtboostError, match="'Atlantis', which is none of"):
        ortboost.Forest(case.files[0]).predict(case.rows.assign(city="Atlantis"))


@pytest.mark.parametrize(
    ("name", "notes"),
    [
        ("xgboost_dart", "xgboost 3.2.0 scores 1 float32 float32 missing"),
        ("xgboost_binary", "xgboost 3.2.0 labels 1 float32 float32 missing"),
        ("xgboost_codes_1.6.2", "xgboost 1.6.2 scores 0 float32 float32 missing"),
        ("lightgbm_binary", "lightgbm v4 labels 1 float64 float64 zero"),
        ("catboost_poisson", "catboost 1.2.10 scores 0 float32 float64 zero"),
    ],
)
def test_notes(name, notes):
    keys = "trainer version predict probabilities default_dtype score_dtype sparse_absent"
    assert " ".join(read(name).notes[key] for key in keys.split()) == notes


@pytest.mark.parametrize("name", ["xgboost_binary", "lightgbm_sqrt", "catboost_scaled"])
def test_a_plain_split_has_one_threshold(name):
    model = read(name)
    assert len(model.thresholds()[0]) == model.splits
