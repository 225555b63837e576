"""Made-up data of the kinds that make trainers grow unusual trees.

Each function returns `rows` rows to train on, followed by TEST_ROWS rows to time, and their target.
"""

import numpy as np

from benchmarks.workloads import TEST_ROWS, Dataset, regression


def _by_rank(rng: np.random.Generator, kinds: int, power: float, *shape: int) -> np.ndarray:
    """Draw numbers below `kinds`, each with a frequency of 1 / rank ** power."""
    weights = 1 / np.arange(1, kinds + 1) ** power
    return rng.choice(kinds, shape, p=weights / weights.sum())


def one_hot(rows: int, features: int) -> Dataset:
    """One category with a few common values, one-hot encoded. Each value has its own effect."""
    rng = np.random.default_rng(0)
    codes = _by_rank(rng, features, 1.5, rows + TEST_ROWS)
    y = rng.standard_normal(features)[codes] + 0.1 * rng.standard_normal(len(codes))
    return np.eye(features, dtype=np.float32)[codes], y


def bags_of_words(rows: int, features: int) -> Dataset:
    """Texts of 12 words, as counts. Each word has its own effect."""
    rng = np.random.default_rng(0)
    texts = _by_rank(rng, features, 1, rows + TEST_ROWS, 12)
    x = np.zeros((len(texts), features), np.float32)
    np.add.at(x, (np.arange(len(texts))[:, None], texts), 1)
    return x, rng.standard_normal(features)[texts].sum(axis=1)


def codes(rows: int, features: int) -> Dataset:
    """Categories of up to 50 values, as whole numbers. Each value has its own effect."""
    rng = np.random.default_rng(0)
    x = _by_rank(rng, 50, 1.5, rows + TEST_ROWS, features)
    effects = rng.standard_normal((features, 50))
    return x.astype(np.float32), effects[np.arange(features), x].sum(axis=1)


def long_tails(rows: int, features: int) -> Dataset:
    """Amounts that are mostly 0 and sometimes huge, as is the target."""
    x, y = regression(rows, features)
    return np.where(x > 0.8, np.exp(2 * x), 0), np.exp(2 * y / y.std())


def gaps(rows: int, features: int) -> Dataset:
    """Normal numbers of which a fifth are missing."""
    x, y = regression(rows, features)
    x[np.random.default_rng(1).random(x.shape) < 0.2] = np.nan
    return x, y
