"""Comparing a folded graph with the same graph on stock ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import numpy_helper
from tree_corpus import options

import ortboost
from ortboost import _native
from ortboost._passes.trees.nodes import forests_in, is_forest_node

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, 3e38, -3e38, 1e19, -1e19]


def open_session(model):
    return onnxruntime.InferenceSession(model.SerializeToString(), ortboost.register(options()))


def answers(session, feeds):
    """The outputs, with a ZipMap's as a matrix. None if the run fails."""
    try:
        outputs = session.run(None, feeds)
    except Exception as error:
        assert "ONNXRuntimeError" in str(error)  # noqa: PT017
        return None
    return [
        np.float32([list(row.values()) for row in output]) if isinstance(output, list) else output
        for output in outputs
    ]


def assert_same(actual, expected, tolerance=0.0):
    assert (actual is None) == (expected is None)
    for ours, theirs in zip(actual or [], expected or [], strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if tolerance and theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=10 * tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def op_types(model):
    return [node.op_type for node in model.graph.node]


def folded_thresholds(model):
    """Every number that the folded trees compare with, and the categories that are numbers."""
    found = [np.zeros(1)]
    for node, forest in forests_in(model.graph):
        if is_forest_node(node):
            found.append(forest.thresholds()[1])
            found += [column.numbers for column in _native.ModelParts(forest).columns.inputs]
    return np.unique(np.concatenate(found))


def beside(numbers, dtype):
    """The numbers in this type, and their neighbours on both sides."""
    if np.dtype(dtype).kind == "i":
        whole = np.floor(numbers[np.abs(numbers) < 2e9]).astype(dtype)
        return np.concatenate([whole - 1, whole, whole + 1])
    with np.errstate(over="ignore"):
        own = numbers.astype(dtype)
        return np.concatenate([np.nextafter(own, -np.inf), own, np.nextafter(own, np.inf)])


def constant(name, value, dtype=np.float32):
    return numpy_helper.from_array(np.array(value, dtype), name)
