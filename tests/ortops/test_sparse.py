import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_runs import make_node, random_floats, run

pytestmark = pytest.mark.oldest_ort

EXAMPLE = np.float32([[0, 1.5, 0], [2, 0, 0]])


def packed_words(dense):
    """The layout of docs/reference/sparse-format.md."""
    positions = np.flatnonzero(dense).astype(np.uint32)
    dimensions = np.int64([*dense.shape, 0, 0]).view(np.uint32)
    header = np.uint32([0xAAAAAAAA, 2, *dimensions, len(positions), 1])
    values = dense.ravel()[positions].view(np.uint32)
    return np.concatenate([header, positions, values, np.zeros(44, np.uint32)])


def unpack(words):
    return run(make_node("SparseToDense", 1), words.view(np.float32))[0]


def test_the_documented_example():
    words = run(make_node("DenseToSparse", 1), EXAMPLE)[0].view(np.uint32)
    start = [0xAAAAAAAA, 2, 2, 0, 3, 0, 0, 0, 0, 0, 2, 1, 1, 3, 0x3FC00000, 0x40000000]
    assert words.tolist() == start + [0] * 44


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 0, 7, 300]),
    st.sampled_from([1, 0, 63, 65, 501]),
    st.sampled_from([0.1, 0, 1]),
    st.sampled_from([1, 2]),
)
def test_packing_and_unpacking_keep_every_bit(seed, rows, columns, density, threads):
    rng = np.random.default_rng(seed)
    dense = random_floats(rng, (rows, columns))
    dense.view(np.uint32).flat[::5] = 0x7F800123  # A signalling NaN, which arithmetic would change.
    dense[rng.random(dense.shape) >= density] = -0.0
    (packed,) = run(make_node("DenseToSparse", 1), dense, threads=threads)
    np.testing.assert_array_equal(packed.view(np.uint32), packed_words(dense), strict=True)
    (unpacked,) = run(make_node("SparseToDense", 1), packed, threads=threads)
    bits = dense.view(np.uint32)
    np.testing.assert_array_equal(unpacked.view(np.uint32), np.where(bits << 1, bits, 0))


def test_the_unspecified_words_are_ignored():
    words = packed_words(EXAMPLE)
    words[6:10] = words[16:] = 0xFFFFFFFF
    np.testing.assert_array_equal(unpack(words), EXAMPLE)


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (0, 0xABCD, "marker 0xaaaaaaaa, not 0xabcd"),
        (1, 3, "rank 2, not 3"),
        (3, 0xFFFFFFFF, "negative dimension, but its shape is [-4294967294, 3]"),
        (5, 1, "at most 2^32 elements, but the matrix's shape is [2, 4294967299]"),
        (2, 1, "below 3, the matrix's size, but one is 3"),
        (10, 1, "count 1 must have the length 58, not 60"),
        (10, 0xFFFFFFFF, "count 4294967295 must have the length 8589934646, not 60"),
        (11, 7, "(float32), not 7"),
        (12, 3, "must increase, but 3 follows 3"),
        (13, 6, "below 6, the matrix's size, but one is 6"),
    ],
)
def test_a_false_word_is_refused(word, value, message):
    words = packed_words(EXAMPLE)
    words[word] = value
    with pytest.raises(Exception, match=f"SparseToDense: .*{re.escape(message)}"):
        unpack(words)


@pytest.mark.parametrize("shape", [(0,), (11,), (2, 30)])
def test_a_tensor_that_cannot_hold_a_header_is_refused(shape):
    with pytest.raises(Exception, match="rank 1 and at least 56 elements"):
        unpack(np.resize(packed_words(EXAMPLE), shape))
