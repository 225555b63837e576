"""Files in stored/ were written by a release. They are never regenerated: add new ones instead."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from tree_corpus import Case, ours, stock
from tree_models import model_of, regressor_node

import ortboost

FROZEN = sorted((Path(__file__).parent / "stored").glob("*/*.onnx"))


@pytest.mark.oldest_ort
@pytest.mark.parametrize("path", FROZEN, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_model_stored_by_an_earlier_release_still_gives_its_answers(path):
    Case(path.stem).check(ortboost.InferenceSession(path))
    Case(path.stem).check(stock(ortboost.restore(path)))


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
