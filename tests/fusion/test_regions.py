"""Which element-wise nodes make a region, and which must not."""

import numpy as np
import onnx
import pytest
from fusion_checks import check, fused_op_types, op_types, parse, reasons
from onnx import helper

import ortboost

pytestmark = pytest.mark.oldest_ort

CHAIN = (
    "g (float[N, 8] x, float[8] b) => (float[N, 8] y) { s = Add(x, b) p = Mul(s, x) y = Relu(p) }"
)


def test_a_chain_becomes_one_node_only_on_request():
    model = parse(CHAIN)
    before = model.SerializeToString()
    assert check(model) == ["Elementwise"]
    assert model.SerializeToString() == before
    assert ortboost.rewrite(model) == model


def test_fusing_twice_changes_nothing_and_restoring_twice_keeps_names_apart():
    fused = ortboost.rewrite(parse(CHAIN), fuse=True)
    assert ortboost.rewrite(fused, fuse=True) == fused
    again = ortboost.restore(fused)
    again.graph.output.append(helper.make_empty_tensor_value_info(again.graph.node[0].output[0]))
    assert check(again) == ["Elementwise"]


def test_restoring_does_not_take_the_name_of_an_input():
    model = parse(CHAIN)
    taken = ortboost.restore(ortboost.rewrite(model, fuse=True)).graph.node[0].output[0]
    model.graph.input[1].name = model.graph.node[0].input[1] = taken
    assert check(model) == ["Elementwise"]


def test_a_value_used_elsewhere_becomes_another_output():
    model = parse("""g (float[N, 8] x) => (float[N, 8] y, float[N, 8] s, float[N, 8] t) {
        s = Add(x, x)  p = Mul(s, x)  y = Relu(p)  t = Transpose<perm = [0, 1]>(p) }""")
    assert check(model) == ["Elementwise", "Transpose"]
    assert ortboost.rewrite(model, fuse=True).graph.node[0].output == ["y", "s", "p"]


def test_a_region_does_not_close_a_cycle_around_another_node():
    model = parse("""g (float[N, 8] x) => (float[N, 8] y) {
        a = Neg(x)  b = Abs(a)  m = Softmax(b)  c = Add(b, m)  y = Mul(c, a) }""")
    assert check(model, tolerance=1e-6) == ["Elementwise", "Softmax", "Elementwise"]


def test_a_node_that_is_ready_early_joins_its_reader():
    model = parse("g (float[8] x) => (float[8] y) { a = Neg(x)  m = Softmax(x)  y = Mul(a, m) }")
    assert check(model, tolerance=1e-6) == ["Softmax", "Elementwise"]


@pytest.mark.parametrize("hides_shape", [False, True])
def test_a_broadcast_value_is_computed_once(hides_shape):
    model = parse(
        """g (float[N, 64] x) => (float[N, 64] y) {
        m = ReduceSumSquare<axes = [-1]>(x)  r = Sqrt(m)  q = Div(x, r)  y = Abs(q) }""",
        opset=17,
    )
    if hides_shape:
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.ClearField("shape")
    feeds = {"x": np.ones((2, 64), np.float32)}
    assert check(model, feeds) == ["ReduceSumSquare", "Sqrt", "Elementwise"]


def test_a_constant_of_higher_rank_keeps_its_effect_on_the_shape():
    model = parse("""g (float[8] x) => (float[1, 1, 8] y) <float[1, 1, 1] c = {2}> {
        a = Neg(x)  y = Mul(a, c) }""")
    assert check(model) == ["Elementwise"]


def test_an_initializer_that_can_be_fed_stays_an_input():
    model = parse("""g (float[8] x, float c) => (float[8] y) <float c = {2}> {
        a = Neg(x)  y = Mul(a, c) }""")
    assert check(model, {"c": np.array(7, np.float32)}) == ["Elementwise"]


@pytest.mark.parametrize(
    ("opset", "clip"),
    [(10, "Clip<min = 0.5>(a)"), (10, "Clip(a)"), (13, "Clip(a, , high)"), (13, "Clip(a)")],
)
def test_clip_has_the_bounds_of_its_opset(opset, clip):
    text = f"g (float[4] x) => (float[4] y) <float high = {{1}}> {{ a = Neg(x)  y = {clip} }}"
    x = np.float32([np.inf, -np.inf, 3, -3])
    assert check(parse(text, opset), {"x": x}) == ["Elementwise"]


@pytest.mark.parametrize("exponent", ["float e = {2.5}", "int64 e = {3}", "float[1] e = {2}"])
def test_powers(exponent):
    text = f"g (float[9] x) => (float[9] y) <{exponent}> {{ a = Abs(x)  y = Pow(a, e) }}"
    assert check(parse(text), tolerance=1e-6) == ["Elementwise"]


def test_casts_round_inside_a_region():
    model = parse("""g (float[99] x, float16[99] h) => (float[99] y) {
        n = Cast<to = 10>(x)  w = Cast<to = 1>(n)  v = CastLike(h, x)
        d = Sub(x, w)  y = Mul(d, v) }""")
    assert fused_op_types(model) == ["Elementwise"]
    x, h = np.linspace(0, 9, 99, dtype=np.float32), np.ones(99, np.float16)
    (y,) = ortboost.InferenceSession(model, fuse=True).run(None, {"x": x, "h": h})
    np.testing.assert_array_equal(y, x - x.astype(np.float16))


def test_results_of_two_types_take_two_nodes():
    model = parse("""g (float[99] x) => (float[99] b, float16[99] y) {
        a = Neg(x)  b = Abs(a)  c = Cast<to = 10>(b)  y = Neg(c) }""")
    assert check(model, target="cuda") == ["Elementwise", "ElementwiseFloat16"]


def test_a_boolean_that_is_needed_elsewhere_stays_a_node():
    model = parse("""g (float[9] x, float[9] z) => (bool[9] p, float[9] y) {
        p = Less(x, z)  w = Where(p, x, z)  y = Abs(w) }""")
    assert check(model) == ["Less", "Elementwise"]


def test_a_long_chain_is_cut_at_the_limit():
    steps = " ".join(f"v{i + 1} = Add(v{i}, v0)" for i in range(300))
    assert check(parse(f"g (float[9] v0) => (float[9] v300) {{ {steps} }}")) == ["Elementwise"] * 3


def selections(count, chains, interleave):
    """`count` comparisons, each of which decides one Where in every chain."""
    groups = [[f"c{i} = Less(x, k{i})" for i in range(count)]]
    for y in chains:
        previous = [f"first_{y}", *(f"{y}{i}" for i in range(count - 1))]
        groups.append([f"{y}{i} = Where(c{i}, k{i}, {v})" for i, v in enumerate(previous)])
    lines = [
        line for group in (zip(*groups, strict=True) if interleave else groups) for line in group
    ]
    constants = ", ".join(f"float k{i} = {{{2 - 4 * i / count}}}" for i in range(count))
    outputs = ", ".join(f"float[99] {y}{count - 1}" for y in chains)
    inputs = ", ".join(f"float[99] first_{y}" for y in chains)
    return parse(f"g (float[99] x, {inputs}) => ({outputs}) <{constants}> {{ {' '.join(lines)} }}")


@pytest.mark.parametrize("interleave", [False, True])
@pytest.mark.parametrize(("count", "chains", "nodes"), [(500, "y", 12), (100, "yz", 4)])
def test_comparisons_fuse_with_their_wheres_in_any_order(count, chains, nodes, interleave):
    assert check(selections(count, chains, interleave)) == ["Elementwise"] * nodes


def test_a_sum_fuses_although_all_its_terms_come_first():
    terms = " ".join(f"t{i} = Mul(x, t{i - 1})" if i % 2 else f"t{i} = Neg(x)" for i in range(200))
    sums = " ".join(f"s{i + 1} = Add(s{i}, t{2 * i + 1})" for i in range(100))
    model = parse(f"g (float[9] x, float[9] s0) => (float[9] s100) {{ {terms} {sums} }}")
    assert check(model) == ["Elementwise"] * 3


def test_nodes_may_come_in_any_order():
    model = parse(CHAIN)
    model.graph.node.reverse()
    assert check(model) == ["Elementwise"]


def test_a_cycle_is_named():
    model = parse("g (float[9] x) => (float[9] y) { a = Add(x, y)  y = Neg(a) }")
    with pytest.raises(ValueError, match="has a cycle, which the node 'a' depends on"):
        ortboost.rewrite(model, fuse=True)


@pytest.mark.parametrize("condition", [False, True])
def test_subgraphs_are_fused_and_keep_what_they_read(condition):
    model = parse("""g (float[9] x, bool c) => (float[9] y) <float k = {3}> {
        a = Neg(x)  b = Abs(a)
        y = If(c) <then_branch = t () => (float[9] r) { s = Mul(a, k)  r = Add(s, b) },
                   else_branch = e () => (float[9] r) { s = Relu(b)  r = Sub(s, x) }> }""")
    fused = check(model, {"c": np.array(condition)})
    assert fused == ["Elementwise", "If", "Elementwise", "Elementwise"]
    assert not ortboost.rewrite(model, fuse=True).graph.initializer


def test_functions_are_fused():
    text = """g (float[9] x) => (float[9] y) { a = local.F(x)  y = local.F(a) }
        <domain: "local", opset_import: ["": 18]> F (p) => (q) { s = Mul(p, p)  q = Neg(s) }"""
    assert fused_op_types(parse(text, imports=', "local": 1')) == ["Elementwise"]


@pytest.mark.parametrize(("opset", "first"), [(17, "Softmax"), (11, "F")])
def test_a_function_of_another_opset_is_inlined_if_it_means_the_same(opset, first):
    text = f"""g (float[2, 3, 4] x) => (float[2, 3, 4] y) {{
        a = local.F(x)  b = Neg(a)  y = Abs(b) }}
        <domain: "local", opset_import: ["": {opset}]> F (p) => (q) {{ q = Softmax(p) }}"""
    assert fused_op_types(parse(text, imports=', "local": 1')) == [first, "Elementwise"]


def test_text_that_is_not_utf8_is_not_read():
    model = parse(CHAIN)
    model.graph.initializer.add(name="t", data_type=onnx.TensorProto.STRING, string_data=[b"\xff"])
    assert fused_op_types(model) == ["Elementwise"]


def test_a_large_odd_exponent_keeps_the_sign():
    text = "g (float[1] x) => (float[1] y) <int64 e = {16777217}> { a = Neg(x)  y = Pow(a, e) }"
    assert check(parse(text), {"x": np.float32([1])}) == ["Neg", "Pow"]


def test_arithmetic_proves_a_type_after_an_unknown_operator():
    text = """g (float[9] x) => (float[9] y) {
        a = com.microsoft.Gelu(x)  b = Mul(a, x)  c = Abs(b)  y = Softmax(c) }"""
    model = parse(text, imports=', "com.microsoft": 1')
    assert fused_op_types(model) == ["Gelu", "Elementwise", "Softmax"]


def test_shapes_stay_known_after_our_node():
    model = parse("g (float[N, 8] x) => (float[N, 8] y) { a = Neg(x)  b = Abs(a)  y = Softmax(b) }")
    (declared,) = ortboost.rewrite(model, fuse=True).graph.value_info
    assert declared == helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, ["N", 8])


@pytest.mark.parametrize(
    "text",
    [
        "g (float[9] x) => (float[9] y) { y = Exp(x) }",
        "g (double[9] x) => (double[9] y) { a = Neg(x)  y = Abs(a) }",
        "g (int32[9] x) => (int32[9] y) { a = Add(x, x)  y = Mul(a, x) }",
        "g (int32[9] x) => (float[9] y) { a = Cast<to = 1>(x)  y = Neg(a) }",
        "g (float[9] x) => (int32[9] y) { a = Neg(x)  y = Cast<to = 6>(a) }",
        "g (float[9] x, float low) => (float[9] y) { a = Neg(x)  y = Clip(a, low) }",
        "g (float[9] x, int32[9] e) => (float[9] y) { a = Abs(x)  y = Pow(a, e) }",
        "g (float[9] x) => (float[2] y) <float[2] c = {1, 2}> { a = Neg(c)  y = Abs(a) }",
        "g (float[9] x) => (float[9] y) { a = Neg(x)  b = Pow(a)  y = Concat(a, b) }",
        'g (float[9] x) => (float[9] y) { a = Neg(x)  y = LeakyRelu<alpha = "1">(a) }',
        "g (float[9] x) => (float[9] y) <float low = {1, 2}> { a = Neg(x)  y = Clip(a, low) }",
        "g (float[9] x) => (float[9] y) { a = other.Neg(x)  y = other.Abs(a) }",
        "g (float[9] x) => (int64[1] y) { u = other.F(x)  a = Neg(u)  b = Abs(a)  y = Shape(b) }",
    ],
)
def test_what_is_not_a_proven_region_stays(text):
    model = parse(text, imports=', "other": 1')
    assert ortboost.rewrite(model, fuse=True) == model


def test_opsets_with_the_old_broadcasting_stay():
    assert fused_op_types(parse(CHAIN, opset=6)) == ["Add", "Mul", "Relu"]


def test_an_approximation_stays_if_a_later_layer_rounds_it():
    text = """g (float[9] x) => (float[9] y) <int64 axis = {{0}}> {{
        a = Neg(x)  b = Abs(a)  e = Exp(b)  s = CumSum(e, axis)  y = {}(s) }}"""
    model = parse(text.format("Floor"))
    assert fused_op_types(model) == ["Elementwise", *op_types(model)[2:]]
    assert "last bit" in reasons(model)
    assert fused_op_types(parse(text.format("Neg"))) == ["Elementwise", "CumSum", "Neg"]
