import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from tree_corpus import assert_same_answers, cases, ours, outputs, stock

import ortboost
from ortboost import _native
from ortboost._onnx.graphs import nodes_in

REAL = cases("export", "corrected")
# The outputs of edge cases that are left alone: one base value for twelve targets, and a softmax
# of the one sum of two classes.
DISPUTED_OUTPUTS = {"tensor_mixed"} | {
    f"base{count}_{transform}_{output}"
    for count in (0, 1)
    for transform in ("SOFTMAX", "SOFTMAX_ZERO")
    for output in ("label", "scores")
}


def each(selection):
    return pytest.mark.parametrize("case", selection, ids=lambda case: case.name)


def op_types(model):
    return {node.op_type for node in nodes_in(model.graph.node)}


@pytest.mark.oldest_ort
@each(REAL)
def test_a_real_export_is_replaced_and_matches(case):
    assert not any("TreeEnsemble" in op for op in op_types(ortboost.rewrite(case.model)))
    case.check(ours(case.model))


@each(REAL)
def test_a_real_export_keeps_its_declared_outputs_even_if_they_are_wrong(case):
    rewritten = ortboost.rewrite(case.model)
    sessions = stock(case.model), ours(rewritten), stock(ortboost.restore(rewritten))
    original, *others = ([(y.name, y.type, y.shape) for y in s.get_outputs()] for s in sessions)
    assert others == [original] * 2


@pytest.mark.oldest_ort
@each(REAL)
def test_restore_gives_the_right_answers_on_stock_ort(case):
    restored = ortboost.restore(ortboost.rewrite(case.model))
    assert "ai.ortboost" not in {entry.domain for entry in restored.opset_import}
    case.check(stock(restored))


@each(cases("edge"))
def test_an_edge_case_matches(case):
    model = case.replaced_part()
    case.check(ours(model), without=DISPUTED_OUTPUTS)
    # ONNX Runtime 1.32 refuses the shared split of this case, in the original too.
    if case.name != "v5_aggregates_and_structure":
        case.check(stock(ortboost.restore(model)), without=DISPUTED_OUTPUTS)


@each(cases("disputed"))
def test_a_disputed_case_is_replaced_or_left_untouched(case):
    original = {n.output[0]: n for n in onnx.load(case.model).graph.node}
    rewritten = ortboost.rewrite(case.model)
    for node in rewritten.graph.node:
        assert node.domain != "ai.onnx.ml" or node == original[node.output[0]]


@each(REAL)
def test_inputs_outputs_and_metadata_stay(case):
    original = onnx.load(case.model)
    onnx.helper.set_model_props(original, {"owner": "risk"})
    before = original.SerializeToString()
    rewritten = ortboost.rewrite(original)
    assert original.SerializeToString() == before
    assert rewritten.graph.input == original.graph.input
    assert rewritten.graph.output == original.graph.output
    for field in ("metadata_props", "producer_name", "doc_string", "model_version", "domain"):
        assert getattr(rewritten, field) == getattr(original, field)


@each([case for case in REAL if "pipeline" not in case.name])
def test_forest_matches_in_either_layout(case):
    forest, (x,) = ortboost.Forest(case.model), case.feeds.values()
    names = [output.name for output in onnx.load(case.model).graph.output]
    for name, call in zip(names, (forest.predict, forest.predict_proba), strict=False):
        assert_same_answers(call(x), case.expected[name])
        assert call(np.asfortranarray(x)).tolist() == call(x).tolist()


def digest_of_corpus():
    """Check every case with known answers, in batches large and small, and hash the bits."""
    digest = hashlib.sha256()
    for case in cases("export", "corrected", "edge"):
        case.check(session := ours(case.replaced_part()), without=DISPUTED_OUTPUTS)
        batches = [case.feeds]
        if case in REAL:
            batches.append({name: np.concatenate([x] * 4) for name, x in case.feeds.items()})
        for feeds in batches:
            for value in outputs(session, feeds).values():
                digest.update(json.dumps(value.tolist()).encode())
    return digest.hexdigest()


def test_every_instruction_set_gives_the_same_right_bits():
    code = "from trees.test_corpus import digest_of_corpus as d; print(d())"
    expected = digest_of_corpus()
    for target in _native.available_targets():
        env = os.environ | {"ORTBOOST_SIMD": target, "PYTHONPATH": str(Path(__file__).parents[1])}
        digest = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
        assert digest.strip() == expected, target
