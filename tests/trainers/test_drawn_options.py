"""Every objective, with other options drawn from a seed, on rows at and next to each threshold."""

import numpy as np
import pytest
from trainers import drawn as draws
from trainers.answers import assert_close, assert_predicts_as, assert_same_margins
from trainers.make_corpus import version

from ortboost import Forest
from ortboost._convert.boosters import read_booster, read_trainer_file

SEEDS = range(2)


def rows_for(drawn):
    features, thresholds = read_booster(drawn.model, **drawn.options).thresholds()
    return draws.rows_around(zip(features, thresholds, strict=True), drawn)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("objective", draws.XGBOOST_OBJECTIVES)
def test_xgboost(objective, seed):
    if version("xgboost") < draws.XGBOOST_OBJECTIVES[objective][2]:
        pytest.skip("the installed XGBoost lacks this objective, so only the corpus covers it")
    drawn = draws.draw_xgboost(objective, seed)
    from_json = read_trainer_file(drawn.model.save_raw("json"), name="", **drawn.options)
    assert from_json.encode() == read_booster(drawn.model, **drawn.options).encode()

    forest, rows = Forest(drawn.model, **drawn.options), rows_for(drawn)
    matrix = draws.xgboost_matrix(rows, **drawn.options)
    margins = drawn.model.predict(matrix, output_margin=True)
    assert_close(forest.predict(rows), drawn.model.predict(matrix))
    assert_same_margins(forest, rows, margins)

    offsets = np.random.default_rng(seed).normal(size=margins.shape).astype(np.float32)
    matrix = draws.xgboost_matrix(rows, **drawn.options, base_margin=offsets)
    margins = drawn.model.predict(matrix, output_margin=True)
    assert_same_margins(forest, rows, margins, base_margin=offsets)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("objective", draws.LIGHTGBM_OBJECTIVES)
def test_lightgbm(objective, seed):
    drawn = draws.draw_lightgbm(objective, seed)
    forest, rows = Forest(drawn.model, **drawn.options), rows_for(drawn)
    assert_predicts_as(forest, drawn.model, rows)
    assert_same_margins(forest, rows, drawn.model.predict(rows, raw_score=True))

    narrow = rows.astype(dict.fromkeys(rows.select_dtypes(float), np.float32))
    assert_same_margins(forest, narrow, drawn.model.predict(narrow, raw_score=True))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("loss", draws.CATBOOST_LOSSES)
def test_catboost(loss, seed, tmp_path):
    drawn = draws.draw_catboost(loss, seed)
    forests = [Forest(drawn.model)]
    has_targets = draws.CATBOOST_LOSSES[loss].startswith("two_")  # JSON can lose their CTRs.
    for form in ["cbm"] if has_targets else ["cbm", "json"]:
        drawn.model.save_model(tmp_path / form, format=form)
        forests.append(Forest(tmp_path / form))

    rows = rows_for(drawn)
    raw = {} if loss == "YetiRank" else {"prediction_type": "RawFormulaVal"}
    margins = drawn.model.predict(rows, **raw)
    for forest in forests:
        assert_predicts_as(forest, drawn.model, rows)
        assert_same_margins(forest, rows, margins)
