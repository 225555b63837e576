"""Making up texts for a model that counts words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ortboost._onnx import graphs

# Short texts give each word a high weight, and long ones reach the splits on several words.
_MEAN_WORDS = 15


def vocabulary(vectorizer: NodeProto) -> dict[int, str]:
    """Return the text that each column of a TfIdfVectorizer counts, if it counts texts.

    The node lists all the tokens in one pool: first the single ones, then the pairs, and so on.
    """
    pool = [
        token.decode(errors="replace") for token in graphs.attribute(vectorizer, "pool_strings", [])
    ]
    starts = graphs.attribute(vectorizer, "ngram_counts", [])
    separator = "" if all(len(token) == 1 for token in pool) else " "
    ngrams = [
        separator.join(pool[first : first + length])
        for length, (start, end) in enumerate(
            zip(starts, [*starts[1:], len(pool)], strict=False), 1
        )
        for first in range(max(start, 0), min(end, len(pool)), length)
    ]
    return dict(zip(graphs.attribute(vectorizer, "ngram_indexes", []), ngrams, strict=False))


def draw_texts(rng: np.random.Generator, words: Sequence[str], rows: int) -> NDArray[Any]:
    """Return texts of these words. A word that is listed more often is drawn more often."""
    lengths = rng.geometric(1 / _MEAN_WORDS, rows)
    drawn = np.array(words, object)[rng.integers(len(words), size=lengths.sum())]
    return np.array([" ".join(text) for text in np.split(drawn, lengths.cumsum()[:-1])], object)
