"""The cases of tests/trees/corpus, whose README says what each kind must do."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime

import ortboost

FOLDER = Path(__file__).parent / "trees" / "corpus"
INDEX = json.loads((FOLDER / "index.json").read_text())


SCRATCH = TemporaryDirectory()


@cache
def at_opset_21(path):
    """ONNX Runtime 1.18 opens no later opset, and the exports use nothing that 22 changed."""
    model = onnx.load(path)
    for entry in model.opset_import:
        entry.version = min(entry.version, 21)
    onnx.save(model, copy := Path(SCRATCH.name, f"{path.parent.name}.onnx"))
    return copy


@dataclass(frozen=True)
class Case:
    name: str

    @property
    def model(self):
        path = FOLDER / self.name / "model.onnx"
        return at_opset_21(path) if onnxruntime.__version__.startswith("1.18.") else path

    @property
    def data(self):
        return FOLDER / self.name / "inputs.npz"

    @property
    def feeds(self):
        with np.load(self.data) as arrays:
            return {n: a.astype(object) if a.dtype.kind == "U" else a for n, a in arrays.items()}

    @property
    def expected(self):
        with np.load(FOLDER / self.name / "expected.npz") as arrays:
            return dict(arrays)

    def replaced_part(self):
        """Return the rewritten model without the nodes left alone, which ORT may refuse."""
        model = ortboost.rewrite(self.model)
        for node in [node for node in model.graph.node if "TreeEnsemble" in node.op_type]:
            model.graph.node.remove(node)
            for output in [output for output in model.graph.output if output.name in node.output]:
                model.graph.output.remove(output)
        return model

    def check(self, session, without=()):
        actual, expected = outputs(session, self.feeds), self.expected
        assert actual.keys() <= expected.keys() <= {*actual, *without}
        for name in actual:
            assert_same_answers(actual[name], expected[name], f"{self.name}: {name}")


def cases(*kinds):
    return [Case(name) for name, facts in INDEX.items() if facts["kind"] in kinds]


def assert_same_answers(actual, expected, what=""):
    assert actual.shape == expected.shape, what
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, err_msg=what)
    else:
        assert actual.tolist() == expected.tolist(), what


def outputs(session, feeds):
    """Return the outputs by name, with a ZipMap's as a matrix `p` and its keys `p.keys`."""
    found = {}
    for output, value in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        if isinstance(value, list):
            found[f"{output.name}.keys"] = np.array(list(value[0]))
            value = np.array([list(row.values()) for row in value], np.float32)
        found[output.name] = value
    return found


def options(threads=1):
    result = onnxruntime.SessionOptions()
    result.intra_op_num_threads = threads
    result.log_severity_level = 4
    return result


def stock(model):
    """Open a model on one thread, without our library."""
    source = model.SerializeToString() if hasattr(model, "graph") else model
    return onnxruntime.InferenceSession(source, options())


def ours(model, threads=1):
    rewritten = ortboost.rewrite(model).SerializeToString()
    return onnxruntime.InferenceSession(rewritten, ortboost.register(options(threads)))
