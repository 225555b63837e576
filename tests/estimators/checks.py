"""Tables to fit on, rows that are hard to get right, and the comparison with scikit-learn."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import ortboost
from ortboost import _native
from ortboost._convert.sklearn import read_estimator

NUMBERS = ["age", "income", "balance", "year"]
TEXTS = ["city", "plan"]
CITIES = ["Oslo", "Ely", "Łódź", "Montevideo", "Lima", "Graz", "東京", "Stratford-upon-Avon"]
UNSEEN = {"city": "Atlantis", "plan": "trial", "shop": 99}
FLOAT_TYPES = [np.float32, np.float64]


def table(rows=300, seed=0, dtype=np.float64, gaps=True):
    """`income` and `city` have gaps, `balance` is often 0, and `shop` holds numbered categories.

    The numbers repeat, since XGBoost puts its thresholds right on the values that it saw.
    """
    random = np.random.default_rng(seed)
    numbers = {
        "age": random.normal(40, 12, rows).round(),
        "income": random.lognormal(0, 1, rows).round(1),
        "balance": np.where(random.random(rows) < 0.35, 0, random.normal(0, 2, rows).round(1)),
        "year": random.integers(1990, 2020, rows),
    }
    frame = pd.DataFrame(numbers).astype(dtype)
    frame["city"] = random.choice(CITIES, rows, p=[0.3, 0.2, 0.15, 0.15, 0.1, 0.04, 0.03, 0.03])
    frame["plan"] = random.choice(["plus", "basic"], rows)
    frame["shop"] = random.choice([700, -3, 0, 5, 40], rows)
    if gaps:
        for name in ("income", "city"):
            frame[name] = frame[name].mask(random.random(rows) < 0.15)
    return frame


def target(frame, kind):
    """Something that depends on every column of a whole `table`, gaps included."""
    random = np.random.default_rng(1)
    first = (frame.age - 40) / 12 + frame.income.fillna(3).clip(upper=3) + (frame.balance == 0)
    second = frame.balance / 2 + (frame.year - 2005) / 10
    for name in ("city", "plan", "shop"):
        codes = pd.factorize(frame[name])[0]
        first, second = first + 1.5 * np.sin(2.1 * codes), second + np.cos(1.3 * codes)
    score = (first + second + random.normal(0, 0.7, len(frame))).to_numpy(np.float64)
    classes = np.digitize(score, np.quantile(score, [0.25, 0.55]))
    pair = np.column_stack([first > first.median(), second > second.median()]).astype(int)
    return {
        "real": score + 3,
        "positive": np.exp(score / 4),
        "two_reals": np.column_stack([first + 3, second - 5]).astype(np.float64),
        "binary": (classes == 2).astype(int),
        "booleans": classes == 2,
        "classes": classes,
        "names": np.array(["owl", "cat", "yak"])[classes],
        "floats": np.array([-1.0, 2.0, 7.0])[classes],
        "two_binaries": pair,
        "two_classes": np.column_stack([classes, 5 * pair[:, 1]]),
    }[kind]


def fitted(estimator, kind="real", columns=None, **options):
    frame = table(**options)
    with warnings.catch_warnings(action="ignore"):  # Such as those of a solver that stops early.
        return estimator.fit(frame[columns or frame.columns], target(frame, kind))


def hard_rows(estimator, columns=None, dtype=np.float64, gaps=True, unseen=True):
    """Rows whose numbers are on and next to the model's thresholds, or zero, or as in training."""
    random = np.random.default_rng(2)
    model = read_estimator(estimator, dtype=dtype)
    features, thresholds = model.thresholds()
    frame = table(600, 3, dtype, gaps)
    frame = frame[columns or frame.columns].copy()
    inputs = _native.ModelParts(model).columns.inputs

    def scatter(name, share, values):
        chosen = random.random(len(frame)) < share
        frame.loc[chosen, name] = random.choice(values, chosen.sum())

    for position, name in enumerate(frame):
        if name in NUMBERS:
            near = thresholds[(features == position) & (np.abs(thresholds) < 1e30)].astype(dtype)
            if len(near) and inputs[position].kind == _native.ColumnKind.NUMBER:
                ends = (dtype(-np.inf), dtype(np.inf))
                scatter(
                    name, 0.6, np.concatenate([near, *(np.nextafter(near, end) for end in ends)])
                )
            if name == "balance":
                scatter(name, 0.1, np.array([0.0, -0.0, 1e-36, -1e-36], dtype))
        elif unseen:
            scatter(name, 0.1, [UNSEEN[name]])
        if gaps and name != "shop":
            frame[name] = frame[name].mask(random.random(len(frame)) < 0.05)
    return frame


def assert_close(found, expected):
    if isinstance(expected, list):
        assert [part.shape for part in found] == [part.shape for part in expected]
        found, expected = np.hstack(found), np.hstack(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=2e-7)


def assert_same_answers(estimator, rows):
    """Labels are equal, and scores within 1e-6 relative plus 2e-7."""
    forest = ortboost.Forest(estimator)
    with warnings.catch_warnings(action="ignore"):  # Such as those about unknown categories.
        expected = {
            method: getattr(estimator, method)(rows)
            for method in ("predict", "predict_proba", "decision_function", "score_samples")
            if hasattr(estimator, method)
        }
    predicted = expected.pop("predict")
    assert len(np.unique(predicted)) > 1
    if is_classifier(estimator) or "score_samples" in expected:
        assert forest.predict(rows).tolist() == predicted.tolist()
    else:
        assert_close(forest.predict(rows), predicted)
    for method, answer in expected.items():
        ours = getattr(forest, "predict_margin" if method == "decision_function" else method)
        assert_close(ours(rows), answer)


def check(estimator, kind="real", columns=None, dtype=np.float64, gaps=True, unseen=True):
    """Fit the estimator, and compare it with its conversion on hard rows."""
    fitted(estimator, kind, columns, dtype=dtype, gaps=gaps)
    assert_same_answers(estimator, hard_rows(estimator, columns, dtype, gaps, unseen))
    return estimator
