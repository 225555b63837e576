"""Files in stored/ were written by a release. They are never regenerated: add new ones instead."""

import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from tree_corpus import Case, ours, stock
from tree_models import model_of, regressor_node

import ortboost

STORED = Path(__file__).parent / "stored"


def frozen(folder):
    paths = sorted((STORED / folder).glob("*.onnx"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def arrays_beside(path, side):
    """The inputs or the outputs that were frozen with a model, and checked against its trainer."""
    with np.load(path.with_suffix(".npz")) as stored:
        arrays = {k.removeprefix(f"{side} "): x for k, x in stored.items() if k.startswith(side)}
    return {name: x.astype(object) if x.dtype.kind == "U" else x for name, x in arrays.items()}


@pytest.mark.oldest_ort
@frozen("format-1")
def test_a_model_in_format_1_still_gives_its_answers(path):
    Case(path.stem).check(ortboost.InferenceSession(path))
    Case(path.stem).check(stock(ortboost.restore(path)))


@pytest.mark.oldest_ort
@frozen("format-2")
def test_a_model_in_format_2_still_gives_its_bits(path):
    feeds, expected = arrays_beside(path, "input"), arrays_beside(path, "output")
    for session in (ortboost.InferenceSession(path), ours(onnx.load(path))):
        for name, found in zip(expected, session.run(list(expected), feeds), strict=True):
            np.testing.assert_array_equal(found, expected[name], strict=True)


def test_a_pickled_forest_still_gives_its_bits():
    path = STORED / "format-2/pipeline_stack.pickle"
    found = pickle.loads(path.read_bytes()).predict_proba(arrays_beside(path, "input"))
    np.testing.assert_array_equal(found, arrays_beside(path, "output")["probabilities"])


def test_the_bytes_are_those_of_the_specification():
    def array(code, *values):
        return struct.pack(f"<IB{len(values)}{code}", len(values), struct.calcsize(code), *values)

    body = b"".join(
        [
            struct.pack("<BBBBI", 4, 1, 0, 0, 1),
            *(array("f"), array("B"), array("B", 0)),
            *(array("B", 0), array("B", 0), array("f", 0.5), array("B", 1), array("B", 3)),
            *(array("B"), array("f")),
            *(array("B", 1, 1), array("B", 0, 0), array("f", 1, 2)),
        ]
    )
    (stored,) = ortboost.rewrite(model_of(regressor_node())).graph.initializer
    assert stored.raw_data == b"ORTBTREE" + struct.pack("<II", 1, zlib.crc32(body)) + body


@pytest.mark.parametrize(
    ("offset", "message"),
    [(0, "ortboost's marker"), (8, "format 3, .* upgrade ortboost"), (40, "checksum")],
)
def test_a_tampered_or_newer_forest_is_refused_everywhere(offset, message):
    model = ortboost.rewrite(model_of(regressor_node()))
    content = np.frombuffer(model.graph.initializer[0].raw_data, np.uint8).copy()
    content[offset] ^= 2
    model.graph.initializer[0].raw_data = content.tobytes()
    for use in (ours, ortboost.restore, ortboost.optimize, ortboost.Forest):
        with pytest.raises(Exception, match=message):
            use(model)
