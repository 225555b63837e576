"""Live objects predict as their own class does, and files as the class that saved them."""

import json
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from trainer_corpus import Case
from trainers.answers import assert_close, assert_predicts_as, assert_same_margins

from ortboost import Forest, OrtboostError
from ortboost._convert.boosters import is_booster, read_booster, read_trainer_file

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)).round(1)
REAL = X[:, 0] + X[:, 1] + RNG.normal(size=len(X))
BINARY, CLASSES = (REAL > 0).astype(int), np.digitize(REAL, [-1, 1])
TWO_BINARIES = np.column_stack([BINARY, X[:, 2] > 0])
NAMES = np.array(["owl", "cat", "émeu"])

XGBOOST = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 3, "learning_rate": 0.5, "n_jobs": 1, "verbose": -1}
CATBOOST = {"iterations": 3, "depth": 2, "thread_count": 1, "allow_writing_files": False}
CATBOOST |= {"logging_level": "Silent"}


def read_saved(model, tmp_path, name="model.json", **options):
    model.save_model(str(tmp_path / name), **options)
    return Forest(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "y", "params"),
    [
        ("XGBClassifier", BINARY, {}),
        ("XGBClassifier", BINARY, {"objective": "binary:logitraw"}),
        ("XGBClassifier", BINARY, {"objective": "binary:hinge"}),
        ("XGBClassifier", BINARY, {"objective": "multi:softprob", "num_class": 2}),
        ("XGBClassifier", CLASSES, {}),
        ("XGBClassifier", CLASSES, {"objective": "multi:softmax"}),
        ("XGBClassifier", TWO_BINARIES, {}),
        ("XGBRFClassifier", CLASSES, {}),
        ("XGBRFRegressor", REAL, {}),
        ("XGBRegressor", BINARY, {"objective": "binary:logistic"}),
        ("XGBRegressor", REAL, {"objective": lambda y, p: (p - y, np.ones_like(p))}),
        ("XGBRegressor", REAL, {"n_estimators": 0}),
    ],
)
def test_xgboost_wrappers(kind, y, params, tmp_path):
    estimator = getattr(xgboost, kind)(**XGBOOST | params).fit(X, y)
    for forest in (Forest(estimator), read_saved(estimator, tmp_path)):
        assert not hasattr(forest, "feature_names_in_")
        assert_predicts_as(forest, estimator, X)
    booster = estimator.get_booster()
    expected = booster.predict(xgboost.DMatrix(X, nthread=1))
    assert_close(Forest(booster).predict(X), expected)


def test_an_xgboost_wrapper_tells_its_missing_value_unless_the_caller_does():
    estimator = xgboost.XGBRegressor(**XGBOOST, missing=0.1).fit(X, REAL + 9 * (X[:, 0] == 0.1))
    assert_same_margins(Forest(estimator), X, with_missing := estimator.predict(X))
    without = estimator.get_booster().inplace_predict(X)
    assert_same_margins(Forest(estimator, missing=np.nan), X, without)
    assert (with_missing != without).any()


@pytest.mark.parametrize("has_round_bounds", [True, False])
def test_only_xgboosts_wrappers_stop_at_the_best_round(has_round_bounds, tmp_path):
    params = {"n_estimators": 30, "early_stopping_rounds": 2, "learning_rate": 1}
    estimator = xgboost.XGBClassifier(**XGBOOST | params, num_parallel_tree=2)
    estimator.fit(X[:100], CLASSES[:100], eval_set=[(X[100:], CLASSES[100:])], verbose=False)
    estimator.save_model(path := tmp_path / "model.json")
    document = json.loads(path.read_bytes())
    if not has_round_bounds:
        del document["learner"]["gradient_booster"]["model"]["iteration_indptr"]
    content = json.dumps(document).encode()
    for source in (content, estimator):
        assert_predicts_as(Forest(source), estimator, X)
    trees = read_trainer_file(content, name="").trees
    assert trees == 6 * (estimator.best_iteration + 1)
    assert read_booster(xgboost.Booster(model_file=path)).trees == trees + 2 * 6


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_xgboosts_integer_categories(dtype):
    limits = np.iinfo(np.int32 if dtype == "int64" else dtype)
    values = pd.Index(np.array([limits.max, 7, limits.min], dtype))
    frame = pd.DataFrame({"shop": pd.Categorical.from_codes(CLASSES, values)})
    estimator = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True).fit(frame, REAL)
    from_json = Forest(estimator.get_booster().save_raw("json"))
    for forest in (Forest(estimator), from_json):
        assert_same_margins(forest, frame.astype(dtype), estimator.predict(frame))


@pytest.mark.parametrize(
    ("kind", "y", "params"),
    [
        ("LGBMClassifier", BINARY > 0, {}),
        ("LGBMClassifier", BINARY * 2.0 - 1, {}),
        ("LGBMClassifier", CLASSES * 10 - 5, {}),
        ("LGBMClassifier", NAMES[CLASSES].astype(object), {}),
        ("LGBMClassifier", BINARY, {"objective": "cross_entropy"}),
        ("LGBMClassifier", BINARY, {"objective": "multiclass", "num_class": 2}),
        ("LGBMRegressor", BINARY, {"objective": "binary"}),
        ("LGBMRegressor", CLASSES, {"objective": "multiclass", "num_class": 3}),
        ("LGBMRegressor", REAL, {"linear_tree": True, "min_child_samples": 500}),
    ],
)
def test_lightgbm_wrappers(kind, y, params):
    estimator = getattr(lightgbm, kind)(**LIGHTGBM | params).fit(X, y)
    forest = Forest(estimator)
    assert not hasattr(forest, "feature_names_in_")
    assert_predicts_as(forest, estimator, X)
    assert forest.predict(X).dtype.kind == estimator.predict(X).dtype.kind


def test_a_lightgbm_classifier_with_a_custom_objective_predicts_raw_scores():
    estimator = lightgbm.LGBMClassifier(**LIGHTGBM, objective=lambda y, p: (p - y, p * 0 + 1))
    forest = Forest(estimator.fit(X, BINARY))
    assert_close(forest.predict(X), estimator.predict(X))


def test_lightgbm_stops_at_the_best_round():
    data = lightgbm.Dataset(X[:100], REAL[:100])
    booster = lightgbm.train(
        {"learning_rate": 1, "min_data_in_leaf": 2, "num_threads": 1, "verbose": -1},
        data,
        valid_sets=[data.create_valid(X[100:], REAL[100:])],
        callbacks=[lightgbm.early_stopping(2, verbose=False)],
        keep_training_booster=True,
    )
    assert read_booster(booster).trees < booster.num_trees()
    assert_same_margins(Forest(booster), X, booster.predict(X))


def test_lightgbm_with_both_plain_and_linear_trees():
    plain = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, REAL)
    both = lightgbm.LGBMRegressor(**LIGHTGBM, linear_tree=True).fit(X, REAL, init_model=plain)
    assert_same_margins(Forest(both), X, both.predict(X))


def category(values, codes=CLASSES, **options):
    return pd.Categorical.from_codes(codes, values, **options)


@pytest.mark.parametrize(
    ("columns", "declared", "is_paired"),
    [
        ({"a b": category(NAMES), "flag": BINARY, "c": category([True, False], BINARY)}, 0, True),
        ({"same": category(["x"], CLASSES * 0), "size": category([0.5, 1.5, 2.5])}, 0, True),
        ({"size": category([9, 5, 7], ordered=True), "city": category(NAMES)}, 0, False),
        # One list and one feature with sets, which are not the same column.
        ({"code": CLASSES * 2, "size": category([9, 5, 7], ordered=True)}, ["code"], False),
        ({"code": BINARY, "size": category([9, 5, 7], ordered=True)}, ["code"], False),
    ],
)
def test_pairing_lightgbms_categories_with_columns(columns, declared, is_paired):
    frame = pd.DataFrame({"x": X[:, 2]} | columns)
    estimator = lightgbm.LGBMRegressor(**LIGHTGBM, min_data_per_group=5)
    estimator.fit(frame, REAL, categorical_feature=declared or "auto")
    names = list(frame.select_dtypes("category"))[::-1]
    assert_same_margins(Forest(estimator, categories=names), frame, estimator.predict(frame))
    inferred = read_booster(estimator)
    if is_paired:
        assert inferred.encode() == read_booster(estimator, categories=names).encode()
    else:
        assert (inferred.notes["unpaired_categories"], inferred.category_kinds) == ("1", {})


@pytest.mark.parametrize("values", [[2**53, 2**53 + 1, 5], ["a", 1, "b"]])
def test_categories_that_cannot_be_looked_up_are_taken_as_codes(values):
    frame = pd.DataFrame({"x": X[:, 2], "id": category(values)})
    estimator = lightgbm.LGBMRegressor(**LIGHTGBM, min_data_per_group=5).fit(frame, REAL)
    assert read_booster(estimator).category_kinds == {}
    assert_same_margins(
        Forest(estimator), np.column_stack([X[:, 2], CLASSES]), estimator.predict(frame)
    )


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (BINARY > 0, {}),
        (BINARY * 1.5, {}),
        (BINARY * 2 - 1, {}),
        (NAMES[BINARY], {"class_names": ["owl", "cat"]}),
        (REAL, {"target_border": 0.5}),
        (BINARY, {"loss_function": "MultiClass"}),
        (CLASSES * 0.1, {"loss_function": "MultiClass"}),
        (CLASSES * 2, {"loss_function": "MultiClass", "classes_count": 6}),
        (CLASSES * 2, {"loss_function": "MultiClassOneVsAll", "classes_count": 6}),
        (NAMES[CLASSES], {"class_names": ["émeu", "yak", "cat", "owl"]}),
        (TWO_BINARIES, {"loss_function": "MultiLogloss", "class_names": ["tall", "wide"]}),
        (BINARY, {"depth": 0}),
    ],
)
def test_catboost_classes(y, params, tmp_path):
    estimator = catboost.CatBoostClassifier(**CATBOOST | params).fit(X, y)
    for forest in (Forest(estimator), read_saved(estimator, tmp_path, format="json")):
        assert not hasattr(forest, "feature_names_in_")
        assert_predicts_as(forest, estimator, X)
        assert forest.predict(X).dtype == estimator.predict(X).dtype
        assert_same_margins(forest, X, estimator.predict(X, prediction_type="RawFormulaVal"))


@pytest.mark.parametrize("loss", ["Poisson", "Logloss", "MultiClass"])
def test_the_plain_catboost_class_predicts_margins(loss, tmp_path):
    plain = catboost.CatBoost(CATBOOST | {"loss_function": loss}).fit(X, BINARY)
    kind = catboost.CatBoostRegressor if loss == "Poisson" else catboost.CatBoostClassifier
    for estimator in (plain, catboost.sum_models([plain, plain], weights=[0.3, 0.5])):
        assert_predicts_as(Forest(estimator), estimator, X)
        from_file = read_saved(estimator, tmp_path, "model.cbm")
        assert_predicts_as(from_file, kind().load_model(tmp_path / "model.cbm"), X)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (np.column_stack([REAL, CLASSES % 2]), {"loss_function": "MultiRMSE"}),
        (REAL, {"simple_ctr": ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=4"]}),
    ],
)
def test_json_that_has_lost_tables_of_ctrs_is_refused(y, params, tmp_path):
    frame = pd.DataFrame({"shop": (REAL * 2).astype(int)})
    estimator = catboost.CatBoostRegressor(**CATBOOST | {"iterations": 20} | params)
    estimator.fit(frame, y, cat_features=["shop"])
    assert_predicts_as(Forest(estimator), estimator, frame)
    with pytest.raises(OrtboostError, match=r"Save the model as \.cbm"):
        read_saved(estimator, tmp_path, format="json")


def test_catboost_without_its_unused_features():
    frame = pd.DataFrame({"unused": 1.0, "x": X[:, 0], "city": NAMES[CLASSES]})
    estimator = catboost.CatBoostRegressor(**CATBOOST).fit(frame, REAL, cat_features=["city"])
    expected = estimator.predict(frame)
    estimator.drop_unused_features()
    assert_same_margins(Forest(estimator), frame, expected)


def test_subclasses_are_read_unless_they_predict_in_their_own_way():
    class Mine(xgboost.XGBRegressor):
        pass

    class Clipped(Mine):
        def predict(self, x):
            return super().predict(x).clip(0)

    estimator = Mine(**XGBOOST).fit(X, REAL)
    assert is_booster(estimator)
    assert_predicts_as(Forest(estimator), estimator, X)
    with pytest.raises(OrtboostError, match="Clipped has a predict of its own"):
        read_booster(Clipped(**XGBOOST).fit(X, REAL))


def test_other_objects_are_not_boosters():
    others = [None, "model.json", xgboost.XGBRegressor, xgboost.DMatrix(X), lightgbm.CVBooster()]
    assert not any(map(is_booster, others))


def with_embeddings():
    frame = pd.DataFrame({"x": X[:, 0], "vector": list(X)})
    return catboost.CatBoostClassifier(**CATBOOST).fit(frame, BINARY, embedding_features=["vector"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (xgboost.XGBRegressor, "cannot read the XGBRegressor: it has not been fitted"),
        (lightgbm.LGBMClassifier, "it has not been fitted"),
        (catboost.CatBoostRanker, "it has not been fitted"),
        (xgboost.Booster, "XGBoost cannot save it"),
        (lambda: xgboost.XGBRegressor(booster="gblinear", n_jobs=1).fit(X, REAL), "'gblinear'"),
        (
            lambda: lightgbm.LGBMClassifier(**LIGHTGBM, pred_early_stop=True).fit(X, BINARY),
            "pred_early_stop",
        ),
        (with_embeddings, "text and embedding features are not supported"),
    ],
)
def test_objects_that_are_refused(make, message):
    with pytest.raises(OrtboostError, match=message) as refusal:
        read_booster(make())
    assert "\n" not in str(refusal.value)


def test_reading_a_file_imports_no_trainer():
    files = [str(Case(f"{name}_binary").files[0]) for name in ("xgboost", "lightgbm", "catboost")]
    program = f"""
import sys
from ortboost._convert.boosters import read_trainer_file
for file in {files}:
    assert read_trainer_file(open(file, "rb").read(), name=file).notes["trainer"] not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
