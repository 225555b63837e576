"""Preprocessing that is folded into trees gives scikit-learn's own answers."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostRegressor
from estimators.checks import (
    FLOAT_TYPES,
    NUMBERS,
    TEXTS,
    assert_close,
    assert_same_answers,
    check,
    fitted,
    hard_rows,
    table,
    target,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from scipy.sparse import csr_array
from sklearn import feature_selection, preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeRegressor
from tree_corpus import ours
from xgboost import XGBClassifier, XGBRegressor

import ortboost
from ortboost import _native
from ortboost._convert.sklearn import read_estimator

CATEGORIES = [*TEXTS, "shop"]
both_types = pytest.mark.parametrize("dtype", FLOAT_TYPES)


def xgboost():
    return XGBRegressor(n_estimators=6, max_depth=5, n_jobs=1)


def lightgbm(**options):
    return LGBMRegressor(n_estimators=6, min_child_samples=3, n_jobs=1, verbose=-1, **options)


def catboost(**options):
    options |= {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return CatBoostRegressor(iterations=8, depth=4, **options)


def hist():
    return HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=3)


def extra_trees():
    return ExtraTreesRegressor(3, max_depth=7, random_state=0)


def one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def ordinal(unknown=-1, **options):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=unknown, **options)


def columns(numbers, categories, **options):
    return make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES), **options)


IMPUTERS = [
    SimpleImputer(),
    SimpleImputer(strategy="median", add_indicator=True),
    SimpleImputer(strategy="most_frequent"),
    SimpleImputer(strategy="constant", fill_value=0),
]
SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    MinMaxScaler(),
    MinMaxScaler((-1, 2), clip=True),
    MaxAbsScaler(),
    RobustScaler(),
]
NUMBER_STEPS = [
    *SCALERS,
    "passthrough",
    KBinsDiscretizer(4, strategy="uniform"),
    KBinsDiscretizer(6, strategy="uniform", encode="ordinal", dtype=np.float32),
    KBinsDiscretizer(3, strategy="kmeans", encode="onehot-dense"),
    preprocessing.Binarizer(threshold=0.7),
    SimpleImputer(missing_values=0, add_indicator=True),
]
ENCODERS = [
    one_hot(),
    one_hot(dtype=np.float32, sparse_output=False),
    one_hot(drop="first"),
    one_hot(drop="if_binary", dtype=np.int8),
    one_hot(min_frequency=20),
    one_hot(max_categories=3, handle_unknown="infrequent_if_exist", drop="first"),
    ordinal(),
    ordinal(np.nan, dtype=np.float32),
    ordinal(99, encoded_missing_value=-2, min_frequency=20),
    TargetEncoder(target_type="continuous"),
]
TEXT_IMPUTERS = [
    SimpleImputer(strategy="most_frequent", add_indicator=False),
    SimpleImputer(strategy="constant", fill_value="none"),
]


@settings(max_examples=20)
@given(data=st.data())
def test_drawn_pipelines_give_the_same_answers(data):
    def draw(choices):
        choice = data.draw(st.sampled_from(choices))
        return choice if isinstance(choice, str) else clone(choice)

    model = draw([xgboost(), xgboost(), lightgbm(), hist(), extra_trees()])
    takes_sparse = isinstance(model, XGBRegressor | LGBMRegressor)
    numbers = make_pipeline(draw(["passthrough", *SCALERS]), draw(IMPUTERS), draw(NUMBER_STEPS))
    categories = make_pipeline(draw(["passthrough", *TEXT_IMPUTERS]), draw(ENCODERS))
    prepare = ColumnTransformer(
        [("numbers", numbers, NUMBERS), ("categories", categories, CATEGORIES)],
        sparse_threshold=data.draw(st.sampled_from([0, 1])) if takes_sparse else 0,
        transformer_weights=data.draw(st.sampled_from([None, {"numbers": -0.3, "categories": 2}])),
    )
    after = draw(["passthrough", StandardScaler(with_mean=False), MaxAbsScaler()])
    check(make_pipeline(prepare, after, model), dtype=data.draw(st.sampled_from(FLOAT_TYPES)))


@both_types
@pytest.mark.parametrize("scaler", SCALERS, ids=str)
def test_rows_of_the_training_data_stay_on_their_side_of_xgboosts_thresholds(scaler, dtype):
    pipeline = fitted(make_pipeline(clone(scaler), xgboost()), columns=NUMBERS, dtype=dtype)
    rows = table(dtype=dtype)[NUMBERS]
    assert ortboost.Forest(pipeline).predict(rows).tolist() == pipeline.predict(rows).tolist()


def with_frames():
    inner = columns(SimpleImputer(), ordinal(), verbose_feature_names_out=False)
    outer = make_column_transformer((StandardScaler(), ["age", "city"]), remainder="passthrough")
    return make_pipeline(inner, outer, xgboost()).set_output(transform="pandas")


def with_text_in_an_array():
    first = make_column_transformer((SimpleImputer(), NUMBERS), remainder="passthrough")
    second = make_column_transformer((StandardScaler(), [0, 1, 2, 3]), (one_hot(), [4, 5]))
    return make_pipeline(first, second, xgboost())


def selecting(selector):
    return make_pipeline(columns(SimpleImputer(), one_hot()), selector, xgboost())


SHAPES = {
    "remainder": lambda: make_pipeline(
        make_column_transformer((one_hot(), TEXTS), ("drop", ["year"]), remainder=MinMaxScaler()),
        xgboost(),
    ),
    "selector of columns": lambda: make_pipeline(
        make_column_transformer(
            (ordinal(), make_column_selector(dtype_exclude="floating")),
            (StandardScaler(), []),
            (RobustScaler(), slice(0, 3)),
        ),
        xgboost(),
    ),
    "nested": lambda: make_pipeline(
        columns(
            make_column_transformer((StandardScaler(), ["income"]), remainder="passthrough"),
            make_column_transformer((one_hot(), ["city"]), remainder=ordinal()),
        ),
        make_pipeline("passthrough", xgboost()),
    ),
    "frames": with_frames,
    "text in an array": with_text_in_an_array,
    "union": lambda: make_pipeline(
        columns(make_union(StandardScaler(), SimpleImputer(add_indicator=True)), one_hot()), hist()
    ).set_params(columntransformer__sparse_threshold=0),
    "a column that is both a number and a category": lambda: make_pipeline(
        make_column_transformer((StandardScaler(), NUMBERS), (one_hot(), ["year", "balance"])),
        xgboost(),
    ),
    "two encoders of one column": lambda: make_pipeline(
        make_column_transformer(
            (one_hot(categories=[["Oslo", "Paris"]]), ["city"]),
            (TargetEncoder(target_type="continuous"), CATEGORIES),
        ),
        lightgbm(),
    ),
    "zeros that a sparse matrix stores": lambda: make_pipeline(
        columns("passthrough", one_hot(), sparse_threshold=1),
        SimpleImputer(strategy="constant", fill_value=0, add_indicator=True),
        xgboost(),
    ),
    "a mark for missing text": lambda: make_pipeline(
        make_column_transformer(
            (SimpleImputer(strategy="most_frequent", add_indicator=True), ["city"])
        ),
        make_column_transformer((one_hot(), [0]), (StandardScaler(), [1])),
        extra_trees(),
    ),
    "encoded bins": lambda: make_pipeline(
        columns(
            make_pipeline(SimpleImputer(), KBinsDiscretizer(5, encode="ordinal"), OneHotEncoder()),
            "drop",
        ),
        lightgbm(),
    ),
    "k best": lambda: selecting(feature_selection.SelectKBest(feature_selection.f_regression, k=9)),
    "variance": lambda: selecting(feature_selection.VarianceThreshold(0.1)),
    "from a model": lambda: selecting(feature_selection.SelectFromModel(Ridge())),
    "elimination": lambda: selecting(feature_selection.RFE(Ridge(), step=5)),
    "search": lambda: GridSearchCV(
        make_pipeline(columns(StandardScaler(), one_hot()), xgboost()),
        {"xgbregressor__max_depth": [3]},
        cv=2,
    ),
    "isolation": lambda: make_pipeline(
        columns(StandardScaler(), ordinal()), IsolationForest(n_estimators=5, random_state=0)
    ),
    "catboost": lambda: make_pipeline(columns(StandardScaler(), ordinal()), catboost()),
    "zero as missing": lambda: make_pipeline(
        columns(MaxAbsScaler(), one_hot()), lightgbm(zero_as_missing=True)
    ),
    "codes as categories": lambda: make_pipeline(
        columns(StandardScaler(), ordinal(np.nan)), hist().set_params(categorical_features=[4, 6])
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_pipelines_of_many_shapes(shape):
    """In float32, where it matters most which step gets which type."""
    check(SHAPES[shape](), dtype=np.float32)


def test_a_target_encoder_of_several_classes():
    pipeline = make_pipeline(
        columns("passthrough", TargetEncoder()), XGBClassifier(n_estimators=4, n_jobs=1)
    )
    check(pipeline, "classes")


def test_linear_leaves_read_the_preprocessed_values():
    prepare = columns(make_pipeline(SimpleImputer(), MinMaxScaler(clip=True)), one_hot())
    check(make_pipeline(prepare, lightgbm(linear_tree=True)))
    check(make_pipeline(StandardScaler(), lightgbm(linear_tree=True)), columns=NUMBERS)


def test_a_step_that_only_renames_the_columns():
    rename = preprocessing.FunctionTransformer(feature_names_out=lambda _, names: names + "!")
    check(make_pipeline(rename, xgboost()), columns=NUMBERS)


def test_frozen_steps():
    prepare = fitted(columns(StandardScaler(), one_hot()))
    check(FrozenEstimator(fitted(make_pipeline(FrozenEstimator(prepare), xgboost()))))


def test_frames_as_the_global_choice_of_output():
    with sklearn.config_context(transform_output="pandas"):
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        check(make_pipeline(columns(numbers, ordinal()), xgboost()), dtype=np.float32)


def test_catboost_keeps_its_own_categories_behind_a_selection():
    prepare = make_column_transformer(("passthrough", [*TEXTS, "age", "balance"]))
    check(make_pipeline(prepare, catboost(cat_features=[0, 1])), gaps=False)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("imputer", ["passthrough", SimpleImputer(strategy="most_frequent")])
def test_a_gap_is_what_it_was_in_training(imputer, gap):
    frame = table()
    x = frame[["city"]].astype(object).where(frame[["city"]].notna(), gap)
    if gap is None and imputer != "passthrough":
        imputer = SimpleImputer(strategy="constant", fill_value="Oslo")  # It cannot sort None.
    pipeline = make_pipeline(imputer, one_hot(), DecisionTreeRegressor())
    assert_same_answers(pipeline.fit(x, target(frame, "real")), x)


@pytest.mark.parametrize("name", ["city", "shop", "year"])
@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()], ids=str)
def test_an_encoder_that_raises_on_an_unknown_category_still_raises(encoder, name):
    # No tree reads the encoded column, and `year` is a number to the other step.
    prepare = make_column_transformer((StandardScaler(), ["age", "year"]), (encoder, [name]))
    pipeline = make_pipeline(prepare, make_column_transformer(("passthrough", [0, 1])), xgboost())
    rows = table(gaps=False)
    assert_same_answers(fitted(pipeline, gaps=False), rows)
    for value, message in [("Rome" if name == "city" else 1, "none of the"), (np.nan, "missing")]:
        odd = rows.assign(**{name: rows[name].mask(rows.index == 4, value)})
        with pytest.raises(ValueError, match="unknown categories"):
            pipeline.predict(odd)
        with pytest.raises(ortboost.OrtboostError, match=f"row 5 of column '{name}'.*{message}"):
            ortboost.Forest(pipeline).predict(odd)


def test_an_unknown_category_that_becomes_nan_is_refused_by_a_model_that_takes_none():
    model = GradientBoostingRegressor(n_estimators=3)
    pipeline = check(
        make_pipeline(columns("drop", ordinal(np.nan)), model), gaps=False, unseen=False
    )
    with pytest.raises(ortboost.OrtboostError, match="none of the model's categories"):
        ortboost.Forest(pipeline).predict(hard_rows(pipeline, gaps=False))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (PCA(), "convert PCA: it is none of the steps"),
        (preprocessing.Normalizer(), "convert Normalizer: "),
        (preprocessing.QuantileTransformer(n_quantiles=9), "convert QuantileTransformer: "),
        (preprocessing.FunctionTransformer(np.tanh), "cannot know what tanh does"),
        (
            make_pipeline(
                KBinsDiscretizer(40, strategy="uniform", encode="ordinal"), OneHotEncoder()
            ),
            "OneHotEncoder raises an error for some values of column 'age'",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_other_step_is_refused_by_name(step, message):
    pipeline = fitted(make_pipeline(columns(step, "drop"), extra_trees()), gaps=False)
    with pytest.raises(ortboost.OrtboostError, match=message):
        read_estimator(pipeline, dtype=np.float64)


def scaled_beside_whole_numbers():
    scale = make_column_transformer((StandardScaler(), NUMBERS), ("passthrough", ["shop"]))
    return fitted(make_pipeline(scale, xgboost()), dtype=np.float32)


@pytest.mark.parametrize("types", [{}, {"shop": np.int16}, {"age": np.int8}, {"year": np.int64}])
def test_each_step_computes_in_the_type_of_its_own_columns(types):
    pipeline, rows = scaled_beside_whole_numbers(), table(dtype=np.float32).astype(types)
    forest = ortboost.Forest(pipeline)
    assert forest.predict(rows).tolist() == pipeline.predict(rows).tolist()
    copy = pickle.loads(pickle.dumps(forest))
    assert copy.predict(rows).tolist() == pipeline.predict(rows).tolist()


KINDS_OF_TABLE = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.astype("Float32"),
    "one nullable": lambda frame: frame.astype({"year": "Int16"}),
    "arrow-backed": lambda frame: frame.astype("float32[pyarrow]"),
    "float16": lambda frame: frame.astype(np.float16),
    "float16 matrix": lambda frame: frame.to_numpy(np.float16),
    "polars": pl.from_pandas,
}
STEPS_BEFORE_A_SCALER = {
    "none": "passthrough",
    "selector": feature_selection.VarianceThreshold(),
    "framed selector": feature_selection.VarianceThreshold().set_output(transform="pandas"),
    "imputer": SimpleImputer(strategy="most_frequent"),
    "part": make_column_transformer(("passthrough", [0, 1, 2])),
    "polars output": preprocessing.MinMaxScaler().set_output(transform="polars"),
}


@pytest.mark.parametrize("first", STEPS_BEFORE_A_SCALER)
@pytest.mark.parametrize("kind", KINDS_OF_TABLE)
def test_a_scaler_computes_in_the_type_that_it_sees_in_each_kind_of_table(kind, first):
    frame = table(dtype=np.float32, gaps=False)
    rows = KINDS_OF_TABLE[kind](frame[NUMBERS])
    steps = clone(STEPS_BEFORE_A_SCALER[first], safe=False), StandardScaler(), xgboost()
    pipeline = make_pipeline(*steps).fit(rows, target(frame, "real"))
    assert_close(ortboost.Forest(pipeline).predict(rows), pipeline.predict(rows))


def scaled_after(first, *types, second=None):
    """A pipeline, and its rows: three columns of float32, and a `shop` cast to these types."""
    frame = table(dtype=np.float32, gaps=False)
    rows = frame[NUMBERS[:3]].assign(shop=pd.factorize(frame.shop)[0])
    for each in types:
        rows = rows.astype({"shop": each})
    pipeline = make_pipeline(clone(first, safe=False), second or StandardScaler(), xgboost())
    return pipeline.fit(rows, target(frame, "real")), rows


SELECTOR = feature_selection.VarianceThreshold()
LAST_ALONE = make_column_transformer((SimpleImputer(), [0, 1, 2]), remainder="passthrough")


@pytest.mark.parametrize(
    ("first", "types"),
    [
        (SELECTOR, ["int8", "category"]),
        (SimpleImputer(strategy="most_frequent"), ["float32", "category"]),
        (LAST_ALONE, ["Int8"]),
    ],
)
def test_a_column_whose_joint_type_only_pandas_knows_is_refused(first, types):
    pipeline, rows = scaled_after(first, *types)
    with pytest.raises(ortboost.OrtboostError, match="'shop': ortboost cannot tell whether pandas"):
        ortboost.Forest(pipeline).predict(rows)


@pytest.mark.parametrize(
    ("first", "types"),
    [
        (SELECTOR, ["int64", "category"]),
        (SELECTOR, ["bool"]),
        (SimpleImputer(), ["int8", "category"]),
        (LAST_ALONE, ["bool"]),
        (make_column_transformer(("passthrough", [0, 1, 2, 3])), ["bool"]),
    ],
)
def test_a_scaler_computes_in_the_type_of_the_array_before_it(first, types):
    pipeline, rows = scaled_after(first, *types)
    assert_close(ortboost.Forest(pipeline).predict(rows), pipeline.predict(rows))


def test_an_encoded_column_widens_the_array_that_it_shares():
    parts = make_column_transformer((StandardScaler(), [0, 1, 2]), (OneHotEncoder(), [3]))
    pipeline, rows = scaled_after(SELECTOR, "int64", second=parts)
    assert_close(ortboost.Forest(pipeline).predict(rows), pipeline.predict(rows))


def test_a_list_or_a_polars_frame_of_float32_needs_no_pipeline():
    frame = table(dtype=np.float32, gaps=False)
    matrix = frame[NUMBERS].to_numpy()
    pipeline = make_pipeline(StandardScaler(), xgboost()).fit(matrix, target(frame, "real"))
    forest = pickle.loads(pickle.dumps(ortboost.Forest(pipeline)))
    expected = pipeline.predict([list(row) for row in matrix])
    assert expected.tolist() != pipeline.predict(matrix).tolist()
    assert_close(forest.predict([list(row) for row in matrix]), expected)
    assert_close(forest.predict(pl.from_numpy(matrix)), expected)


def test_mixed_types_are_refused_once_the_pipeline_is_gone():
    pipeline, rows = scaled_beside_whole_numbers(), table(dtype=np.float32)
    wide = rows.astype(dict.fromkeys(NUMBERS, np.float64))
    assert pipeline.predict(rows).tolist() != pipeline.predict(wide).tolist()
    forest = ortboost.Forest(pipeline)
    copy = pickle.loads(pickle.dumps(forest))
    assert copy.predict(wide).tolist() == pipeline.predict(wide).tolist()
    fitted(pipeline, seed=1)
    for without_pipeline in (copy, forest):
        with pytest.raises(ortboost.OrtboostError, match="mixes float32 with other types"):
            without_pipeline.predict(rows)


@both_types
def test_a_converted_pipeline_runs_in_onnx_runtime_without_the_columns_that_it_drops(dtype):
    prepare = make_column_transformer((StandardScaler(), NUMBERS), (one_hot(), ["city", "shop"]))
    classifier = XGBClassifier(n_estimators=4, n_jobs=1)
    pipeline = fitted(make_pipeline(prepare, classifier), "classes", dtype=dtype)
    rows = hard_rows(pipeline, dtype=dtype).drop(columns="plan")
    feeds = {name: rows[[name]].to_numpy(dtype) for name in NUMBERS}
    feeds["city"] = rows[["city"]].fillna("").to_numpy(object)
    feeds["shop"] = rows[["shop"]].to_numpy(np.float64)
    converted = ortboost.convert(pipeline, dtype=dtype)
    assert [value.name for value in converted.graph.input] == list(feeds)
    labels, probabilities = ours(converted).run(["label", "probabilities"], feeds)
    assert labels.tolist() == pipeline.predict(rows).tolist()
    assert_close(probabilities, pipeline.predict_proba(rows))
    for forest in (ortboost.Forest(pipeline), ortboost.Forest(converted)):
        assert forest.feature_names_in_.tolist() == pipeline.feature_names_in_.tolist()
        assert forest.predict_proba(rows).tolist() == probabilities.tolist()


def test_a_sparse_input_is_taken_only_where_no_step_changes_it():
    rows = csr_array(table(gaps=False)[NUMBERS])
    y = target(table(gaps=False), "real")
    select = feature_selection.VarianceThreshold(3)
    for model in (xgboost(), extra_trees()):
        assert_same_answers(make_pipeline(select, model).fit(rows, y), rows)
    with pytest.raises(ortboost.OrtboostError, match="cannot take a sparse matrix"):
        ortboost.Forest(make_pipeline(MaxAbsScaler(), xgboost()).fit(rows, y)).predict(rows)


def test_a_text_that_stands_for_a_gap():
    frame = table(gaps=False).assign(city=table().city.fillna("?"))
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    pipeline = make_pipeline(columns("drop", make_pipeline(imputer, one_hot())), lightgbm())
    assert_same_answers(pipeline.fit(frame, target(table(), "real")), frame)


def test_covers_and_leaf_numbers_survive_the_fold():
    pipeline = fitted(
        make_pipeline(columns(StandardScaler(), one_hot()), hist()).set_params(
            columntransformer__sparse_threshold=0
        )
    )
    stored = read_estimator(pipeline, dtype=np.float64).encode()
    assert b"covr" in stored
    assert b"leaf" in stored


def many_categories(count):
    random = np.random.default_rng(0)
    codes = random.integers(count, size=4 * count)
    x = pd.DataFrame({"product": [f"p{code}" for code in codes]})
    return x, random.normal(size=count)[codes] + random.normal(size=len(codes))


def test_one_hot_splits_become_equalities_and_target_encodings_thresholds():
    x, y = many_categories(300)
    for encoder in (one_hot(), TargetEncoder(target_type="continuous")):
        model = read_estimator(make_pipeline(encoder, lightgbm()).fit(x, y), dtype=np.float64)
        _, operands = model.thresholds()
        assert len(operands) == model.splits > 50


def test_a_table_in_another_order_is_looked_up_once_and_not_listed_in_every_split():
    x, y = many_categories(1000)
    both = make_union(TargetEncoder(target_type="continuous"), ordinal())
    pipeline = make_pipeline(both, extra_trees()).fit(x, y)
    model = read_estimator(pipeline, dtype=np.float64)
    assert len(_native.ModelParts(model).stages) == 1
    assert len(model.thresholds()[1]) == model.splits
    assert_same_answers(pipeline, pd.concat([x, x + "?"]))


def test_the_guides_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare = make_column_transformer((StandardScaler(), ["age", "income"]), (one_hot(), ["city"]))
    pipeline = fitted(make_pipeline(prepare, XGBClassifier(n_estimators=2, n_jobs=1)), "binary")
    page = Path(__file__).parents[2] / "docs/guide/pipelines.md"
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    exec("".join(blocks), {"pipeline": pipeline, "table": table()})
    rows = table()
    assert_close(ortboost.Forest("pipeline.onnx").predict_proba(rows), pipeline.predict_proba(rows))
