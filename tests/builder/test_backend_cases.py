"""ONNX's own single-node test cases, rebuilt through each front end."""

import warnings
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from builder.running import opsets_of
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from ortboost.builder import algebra
from ortboost.builder.light import Vars, start


def attributes_of(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def with_light(model):
    (node,), opsets = model.graph.node, opsets_of(model)
    schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
    graph = start(opsets=opsets)
    variables = {item.name: graph.vin(item.name, item.type) for item in model.graph.input}
    variables |= {
        t.name: graph.cst(numpy_helper.to_array(t), t.name) for t in model.graph.initializer
    }

    # None keeps a method from writing a default of its own, such as axis=0 in Compress.
    keywords = dict.fromkeys(schema.attributes) | attributes_of(node)
    names = list(node.input)
    first_skipped = names.index("") if "" in names else len(names)
    for position, formal in list(enumerate(schema.inputs))[first_skipped:]:
        keywords[formal.name] = variables.get(names[position] if position < len(names) else "")
    if schema.min_output != schema.max_output:
        keywords["n_outputs"] = len(node.output)
    if "" in names and schema.inputs[-1].option == schema.FormalParameterOption.Variadic:
        # No keyword names the variadic inputs that follow a skipped one.
        inputs = [variables.get(name) for name in names]
        results = Vars(graph).make_node(
            node.op_type, *inputs, n_outputs=len(node.output), **attributes_of(node)
        )
    else:
        results = getattr(Vars(graph, *names[:first_skipped]), node.op_type)(**keywords)

    results = results if isinstance(results, Vars) else [results]
    by_name = dict(zip(node.output, results, strict=True))
    for item in model.graph.output:
        by_name[item.name].rename(item.name).vout(item.type)
    return graph.to_onnx()


def with_algebra(model):
    (node,), opsets = model.graph.node, opsets_of(model)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    operator = getattr(algebra, f"Onnx{node.op_type}")(
        *(constants.get(name, name) for name in node.input),
        op_version=opsets,
        output_names=list(node.output),
        **attributes_of(node),
    )
    return operator.to_onnx({item.name: item for item in model.graph.input}, target_opset=opsets)


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value if value is None else np.asarray(value)


def is_close(actual, expected, case):
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(is_close(a, e, case) for a, e in zip(actual, expected, strict=True))
        )
    if expected is None or actual is None:
        return actual is expected
    actual = np.asarray(actual)
    if expected.dtype.kind in "OU" or actual.shape != expected.shape:
        return actual.tolist() == expected.tolist()
    if actual.dtype != expected.dtype:
        return False
    actual, expected = actual.astype(np.complex128), expected.astype(np.complex128)
    return np.allclose(actual, expected, case.rtol, case.atol, equal_nan=True)


def session(model):
    """Without ortboost's operators, which no case uses, a session opens several times as fast."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def first_runtime_to_agree(model, case):
    """ONNX Runtime lacks some operators and types; ONNX's evaluator is slower."""
    inputs, expected = (plain(list(values)) for values in case.data_sets[0])
    feeds = dict(zip((item.name for item in case.model.graph.input), inputs, strict=True))
    for name, runtime in {"onnxruntime": session, "reference": ReferenceEvaluator}.items():
        try:
            actual = runtime(model).run(None, feeds)
        except Exception:  # The runtimes share no exception type.
            continue
        if is_close(list(actual), expected, case):
            return name
    return None


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        loaded = load_model_tests(kind="node")
    return [case for case in loaded if len(case.model.graph.node) == 1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_case_gives_its_expected_outputs_through_both_front_ends(cases):
    outcomes = Counter()
    for case in cases:
        models = [with_light(case.model), with_algebra(case.model)]
        (original,), nodes = case.model.graph.node, [model.graph.node[0] for model in models]
        assert [[n.op_type for n in m.graph.node] for m in models] == [[original.op_type]] * 2
        if original.op_type == "Bernoulli":  # Its expected outputs are one random draw.
            assert list(map(attributes_of, nodes)) == [attributes_of(original)] * 2, case.name
            continue
        runtimes = {first_runtime_to_agree(model, case) for model in models}
        if runtimes != {"onnxruntime"}:
            assert runtimes == {first_runtime_to_agree(case.model, case)}, case.name
        outcomes[runtimes.pop()] += 1
    assert outcomes[None] == 0
    assert outcomes["onnxruntime"] > len(cases) / 2 > 500
