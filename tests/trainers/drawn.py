"""Small models whose trainers' options are drawn from a seed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from trainers.make_corpus import (
    CATEGORIES,
    NUMBERS,
    ODD_CODES,
    UNSEEN,
    draw,
    neighbours,
    training,
    version,
    with_categories,
)

ODD_NUMBERS = [np.nan, 0.0, -0.0, 1e-36, -1e-36, 1e-34, 3.0, -999.0, 1e30, -1e30]


@dataclass
class Drawn:
    model: Any
    columns: list[str]
    takes_unseen: bool
    takes_null: bool
    options: dict[str, Any] = field(default_factory=dict)
    """What its file does not record."""


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def some(rng, *names):
    return [name for name in names if rng.random() < 0.4]


# Each is the kind of target, the parameters, and the first release that has it.
XGBOOST_OBJECTIVES = {
    "reg:squarederror": ("real", {}, (1, 6)),
    "reg:squaredlogerror": ("positive", {}, (1, 6)),
    "reg:pseudohubererror": ("positive", {}, (1, 6)),
    "reg:absoluteerror": ("real", {}, (1, 7)),
    "reg:quantileerror": ("real", {"quantile_alpha": np.array([0.45, 0.5, 0.55])}, (2, 0)),
    "reg:expectileerror": ("real", {"expectile_alpha": np.array([0.2, 0.5, 0.9])}, (3, 3)),
    "reg:logistic": ("binary", {}, (1, 6)),
    "reg:gamma": ("positive", {}, (1, 6)),
    "reg:tweedie": ("positive", {"tweedie_variance_power": 1.3}, (1, 6)),
    "count:poisson": ("positive", {}, (1, 6)),
    "survival:cox": ("positive", {}, (1, 6)),
    "survival:aft": ("positive", {}, (1, 6)),
    "binary:logistic": ("binary", {}, (1, 6)),
    "binary:logitraw": ("binary", {}, (1, 6)),
    "binary:hinge": ("binary", {}, (1, 6)),
    "multi:softprob": ("classes", {"num_class": 3}, (1, 6)),
    "multi:softmax": ("classes", {"num_class": 3}, (1, 6)),
    "rank:pairwise": ("classes", {}, (1, 6)),
    "rank:ndcg": ("classes", {}, (1, 6)),
    "rank:map": ("binary", {}, (1, 6)),
}


def xgboost_matrix(frame, missing, **more):
    import xgboost

    types = ["c" if name in ("code", *CATEGORIES) else "q" for name in frame]
    return xgboost.DMatrix(
        frame, missing=missing, feature_types=types, enable_categorical=True, nthread=1, **more
    )


def draw_xgboost(objective, seed):
    import xgboost

    rng = np.random.default_rng([seed, *objective.encode()])
    target, own, _ = XGBOOST_OBJECTIVES[objective]
    params = own | {
        "objective": objective,
        "nthread": 1,
        "seed": seed,
        "max_depth": pick(rng, 2, 4, 6),
        "tree_method": pick(rng, "hist", "hist", "approx"),
        "grow_policy": pick(rng, "depthwise", "lossguide"),
        "max_cat_to_onehot": pick(rng, 1, 4, 10),
        "gamma": pick(rng, 0, 0, 1),
    }
    extra = some(rng, "code", "city", "plan", "shop")
    refits_leaves = objective in ("reg:absoluteerror", "reg:quantileerror")
    if not extra and rng.random() < 0.5 and not refits_leaves:
        params["tree_method"] = "exact"
    if rng.random() < 0.3:
        params["base_score"] = 0.3
    if objective in ("reg:squarederror", "binary:logistic") and seed % 2 == 1:
        target = {"real": "two_reals", "binary": "two_binaries"}[target]
    has_several_outputs = target in ("two_reals", "two_binaries") or "num_class" in own
    kind = pick(rng, "plain", "dart", "forest", "vector")
    if kind == "dart":
        params |= {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}
    elif kind == "forest" and not refits_leaves:
        params |= {"num_parallel_tree": 2, "colsample_bytree": 0.7}
    elif has_several_outputs and version("xgboost") >= (2, 0):
        params |= {"multi_strategy": "multi_output_tree", "tree_method": "hist"}
        extra = extra if version("xgboost") >= (3, 4) else []
    missing = pick(rng, np.nan, np.nan, 0.0, 3.0, -999.0)

    columns = [*NUMBERS, *extra]
    x, y = training(columns, target)
    labels = {"label": y}
    if objective == "survival:aft":
        labels = {"label_lower_bound": y, "label_upper_bound": y}
    if objective.startswith("rank:"):
        labels["qid"] = np.arange(len(y)) // 20
    booster = xgboost.train(params, xgboost_matrix(with_categories(x), missing, **labels), 4)
    return Drawn(
        booster, columns, takes_unseen=False, takes_null=True, options={"missing": missing}
    )


LIGHTGBM_OBJECTIVES = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile"], "real"),
    **dict.fromkeys(["mape", "poisson", "gamma", "tweedie"], "positive"),
    **dict.fromkeys(["cross_entropy", "cross_entropy_lambda"], "binary"),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], "classes"),
    "binary": "binary_names",
    "multiclass": "classes",
    "multiclassova": "class_names",
}


def draw_lightgbm(objective, seed):
    import lightgbm

    rng = np.random.default_rng([seed, *objective.encode()])
    params = {
        "objective": objective,
        "n_estimators": 4,
        "learning_rate": 0.3,
        "n_jobs": 1,
        "verbose": -1,
        "random_state": seed,
        "min_child_samples": 8,
        "min_data_per_group": 8,
        "num_leaves": pick(rng, 2, 9, 30),
        "max_cat_to_onehot": pick(rng, 1, 4, 10),
        "sigmoid": pick(rng, 1, 0.7),
        "reg_sqrt": rng.random() < 0.3,
        "boost_from_average": rng.random() < 0.7,
    }
    params |= pick(rng, {}, {}, {"zero_as_missing": True}, {"use_missing": False})
    params |= pick(
        rng,
        {},
        {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"data_sample_strategy": "goss", "extra_trees": True},
    )
    can_be_linear = objective not in ("regression_l1", "quantile", "mape")
    if can_be_linear and "zero_as_missing" not in params and rng.random() < 0.3:
        params["linear_tree"] = True

    named = some(rng, "city", "plan", "shop", "town")
    columns = [*NUMBERS, *some(rng, "code"), *named]
    x, y = training(columns, LIGHTGBM_OBJECTIVES[objective])
    ordered = pick(rng, "", "plan")
    fit = {"categorical_feature": [c for c in columns[len(NUMBERS) :] if c != ordered]}
    kind = lightgbm.LGBMRegressor
    if objective.startswith(("binary", "multiclass")):
        kind = lightgbm.LGBMClassifier
    elif "rank" in objective:
        kind, fit["group"] = lightgbm.LGBMRanker, [20] * (len(y) // 20)
    model = kind(**params).fit(with_categories(x, ordered=ordered), y, **fit)
    return Drawn(model, columns, takes_unseen=True, takes_null=True, options={"categories": named})


CATBOOST_LOSSES = {
    **dict.fromkeys(["RMSE", "MAE", "Huber:delta=1", "RMSEWithUncertainty"], "real"),
    **dict.fromkeys(["Poisson", "Tweedie:variance_power=1.5", "LogLinQuantile"], "positive"),
    "MultiQuantile:alpha=0.2,0.8": "real",
    "MultiRMSE": "two_reals",
    "Logloss": "binary_names",
    "CrossEntropy": "binary",
    "Focal:focal_alpha=0.3;focal_gamma=2": "binary",
    "MultiClass": "class_names",
    "MultiClassOneVsAll": "classes",
    "MultiLogloss": "two_binaries",
    "MultiCrossEntropy": "two_binaries",
    "YetiRank": "classes",
}


def draw_catboost(loss, seed):
    import catboost

    rng = np.random.default_rng([seed, *loss.encode()])
    target = CATBOOST_LOSSES[loss]
    params = {
        "loss_function": loss,
        "iterations": 8,
        "learning_rate": 0.3,
        "border_count": 32,
        "model_size_reg": 0,
        "thread_count": 1,
        "random_seed": seed,
        "verbose": False,
        "allow_writing_files": False,
        "depth": pick(rng, 1, 3, 5),
        "nan_mode": pick(rng, "Min", "Max"),
        "one_hot_max_size": pick(rng, 2, 3, 10),
        "max_ctr_complexity": pick(rng, 1, 4),
        "grow_policy": pick(rng, "SymmetricTree", "SymmetricTree", "Depthwise", "Lossguide"),
    }
    params |= pick(rng, {}, {}, {"ctr_leaf_count_limit": 3})
    if loss in ("RMSE", "MAE"):
        borders = pick(rng, 1, 3)
        kinds = ["Borders", "Buckets", "BinarizedTargetMeanValue"]
        ctrs = [f"{kind}:TargetBorderCount={borders}:Prior=0.5:Prior=-1" for kind in kinds]
        params |= {"simple_ctr": [*ctrs, "Counter"], "combinations_ctr": [pick(rng, *ctrs)]}
    extra = some(rng, "city", "plan", "shop", "town")
    x, y = training([*NUMBERS, *extra], target)
    columns = list(rng.permutation(x.columns))
    fit = {"cat_features": extra}
    kind = catboost.CatBoostRegressor
    if loss == "YetiRank":
        kind, fit["group_id"] = catboost.CatBoostRanker, np.arange(len(y)) // 20
    elif "binar" in target or "class" in target:
        kind = catboost.CatBoostClassifier
    model = kind(**params).fit(x[columns], y, **fit)
    if rng.random() < 0.3:
        outputs = np.size(model.get_scale_and_bias()[1])
        model.set_scale_and_bias(0.7, list(rng.normal(size=outputs)))
    if target.startswith(("binary", "two_binaries")) and rng.random() < 0.5:
        model.set_probability_threshold(0.3)
    return Drawn(model, columns, takes_unseen=True, takes_null=False)


def rows_around(thresholds, drawn):
    """Ordinary rows, in each of which one value is odd, or is on or next to a threshold.

    `thresholds` are pairs of a feature's number and a value.
    """
    changes = [(name, value) for name in NUMBERS for value in ODD_NUMBERS]
    changes += [("code", value) for value in ODD_CODES if "code" in drawn.columns]
    for feature, threshold in sorted(set(thresholds)):
        name = drawn.columns[feature] if feature < len(drawn.columns) else None
        if name in ("code", *NUMBERS) and abs(threshold) < 1e30:
            changes += [(name, value) for value in neighbours(threshold)]
    for name in set(drawn.columns) & set(CATEGORIES):
        changes += [(name, UNSEEN[name])] * 5 * drawn.takes_unseen
        changes += [(name, None)] * 5 * drawn.takes_null
    changes.sort(key=lambda change: change[0])
    changes *= 3  # So that some of them reach the split.

    ordinary = draw(len(changes), seed=4)
    columns = {
        name: ordinary[name].to_numpy(object if name in CATEGORIES else float, copy=True)
        for name in drawn.columns
    }
    for row, (name, value) in enumerate(changes):
        columns[name][row] = value
    frame = pd.DataFrame(columns)
    return with_categories(frame) if drawn.takes_null else frame.infer_objects()
