"""The element-wise nodes that ONNX Runtime fuses itself, which must stay as they are.

The rules describe each pattern more loosely than ONNX Runtime does, so that they hold for every
release: a node kept needlessly costs one pass, and a broken pattern can cost many.
"""

from collections.abc import Callable, Iterator
from math import isclose, pi, sqrt

from onnx_ir import Node

from ortboost._passes.fusion.steps import is_translatable
from ortboost._passes.fusion.view import Input, View, attribute, other_input, output

_ACTIVATIONS = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Clip")
_GELU_SCALES = {"Erf": (sqrt(2), sqrt(0.5)), "Tanh": (sqrt(2 / pi),)}
_LONGEST_GELU_ARGUMENT = 6
_FARTHEST_TRANSPOSE = 24
# On x86, ONNX Runtime keeps images in a layout of its own from one Conv to the next, if only these
# operators lie between them. Any other node makes it convert the image there and back.
_KEEP_CONV_LAYOUT = frozenset(
    (
        *("Add", "Mul", "Sum", "Relu", "Sigmoid", "Tanh", "HardSigmoid", "Concat"),
        *("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
        *("BatchNormalization", "Resize", "Upsample"),
    )
)


def patterns(view: View) -> Iterator[tuple[str, Node, list[Node]]]:
    """Yield the name of each pattern, the node at its centre, and the nodes around that."""
    in_conv_layout: set[Input] = set()
    for node in view.nodes:
        op = view.op(node)
        if op in _RULES:
            name, rule = _RULES[op]
            if nodes := rule(view, node):
                yield name, node, nodes
                if _is_image_conv(view, node):
                    in_conv_layout.add(output(nodes[-1]))
        if _is_image_conv(view, node):
            in_conv_layout.add(output(node))
        elif op in _KEEP_CONV_LAYOUT and output(node) not in in_conv_layout:
            images = node.inputs if op in ("Add", "Mul", "Sum") else node.inputs[:1]
            if in_conv_layout.issuperset(images):
                in_conv_layout.add(output(node))
                yield "Conv", node, [node]


def _is_image_conv(view: View, node: Node) -> bool:
    return view.op(node) == "Conv" and view.rank(node.inputs[1]) == 4


def _following(view: View, node: Node, *stages: tuple[str, ...]) -> list[Node]:
    """Follow a node's only reader, if it is one of a stage's operators, for stage after stage.

    A stage that does not match is skipped.
    """
    chain = [node]
    for ops in stages:
        if reader := view.only_reader(output(chain[-1]), *ops):
            chain.append(reader)
    return chain[1:]


def _has_constant(view: View, node: Node) -> bool:
    return any(map(view.is_constant, node.inputs))


def _has_number(view: View, node: Node, *numbers: float) -> bool:
    """Whether an input is one of these numbers, as closely as a float16 would hold it."""
    found = (value for value in map(view.number, node.inputs) if value is not None)
    return any(isclose(value, number, rel_tol=2e-3) for value in found for number in numbers)


def _is_scaling(view: View, node: Node) -> bool:
    factors = {"Mul": node.inputs, "Div": node.inputs[1:]}.get(view.op(node), ())
    return any(view.number(factor) is not None for factor in factors)


def _bias(view: View, value: Input) -> list[Node]:
    """Return the Add of a constant that makes this value, if there is one."""
    add = view.producer(value, "Add")
    return [add] if add and _has_constant(view, add) else []


def _after_conv(view: View, conv: Node) -> list[Node]:
    """Constants fold into the weights. Then come a residual and an activation."""
    chain = [conv]
    while reader := view.only_reader(output(chain[-1]), "Add", "Mul", "BatchNormalization"):
        if not _has_constant(view, reader):
            break
        chain.append(reader)
    if residual := view.only_reader(output(chain[-1]), "Add"):
        first, second = map(view.shape, residual.inputs)
        has_equal_shapes = first and None not in first and first == second
        if _is_image_conv(view, conv) or has_equal_shapes:
            chain.append(residual)
    return chain[1:] + _following(view, chain[-1], _ACTIVATIONS)


def _after_gemm(view: View, gemm: Node) -> list[Node]:
    return _following(view, gemm, ("Sum",), _ACTIVATIONS)


def _around_matmul(view: View, product: Node) -> list[Node]:
    """Scales on either side, a bias and its activation, or the mask of an attention."""
    sources = filter(None, map(view.producer, product.inputs))
    nodes = [n for n in sources if _is_scaling(view, n) and view.only_reader(output(n), "MatMul")]
    last = product
    if (scale := view.only_reader(output(product), "Mul", "Div")) and _is_scaling(view, scale):
        nodes.append(scale)
        last = scale
    if not (add := view.only_reader(output(last), "Add")):
        return nodes
    if view.only_reader(output(add), "Softmax"):
        return [*nodes, add, *_attention_mask(view, other_input(add, output(last)))]
    return [*nodes, add, *_following(view, add, _ACTIVATIONS)] if last is product else nodes


def _attention_mask(view: View, value: Input) -> list[Node]:
    """Return the nodes of `(1 - mask) * -10000`."""
    if not (scaling := view.producer(value, "Mul")):
        return []
    return [scaling, *filter(None, (view.producer(factor, "Sub") for factor in scaling.inputs))]


def _gelu(view: View, curve: Node) -> list[Node]:
    """`0.5 * x * (1 + Erf(...))`, or with Tanh, its factors in any order, after a bias."""
    gate = view.only_reader(output(curve), "Add")
    if not gate or not _has_number(view, gate, 1):
        return []
    nodes, factors = [gate], list[Input]()
    for product in _following(view, gate, ("Mul",), ("Mul",)):
        factor = other_input(product, output(nodes[-1]))
        nodes.append(product)
        if (half := view.producer(factor, "Mul")) and _has_number(view, half, 0.5):
            nodes.append(half)
            factors += half.inputs
            break
        factors.append(factor)
    variables = [factor for factor in factors if not view.is_constant(factor)]
    if len(factors) != 2 or len(variables) != 1:
        return []
    (x,) = variables
    argument = _nodes_back_to(view, curve, x)
    if not any(_has_number(view, node, *_GELU_SCALES[curve.op_type]) for node in argument):
        return []
    return [*nodes, *argument, *_bias(view, x)]


def _nodes_back_to(view: View, curve: Node, x: Input) -> list[Node]:
    """Return the curve and the nodes that make its argument from x, or none if they are many."""
    nodes = [curve]
    for node in nodes:  # Grows as it is read.
        for value in node.inputs:
            source = view.producer(value)
            if source and value is not x and not view.is_constant(value) and source not in nodes:
                nodes.append(source)
            if len(nodes) > _LONGEST_GELU_ARGUMENT + 1:
                return []
    return nodes


def _residual_sum(view: View, value: Input) -> list[Node]:
    """Return the Add before a normalisation, with the bias of either term."""
    add = view.producer(value, "Add")
    return [add, *(node for term in add.inputs for node in _bias(view, term))] if add else []


def _layer_norm(view: View, square: Node) -> list[Node]:
    """A normalisation by the mean square, with or without the mean taken out first."""
    spread = _following(view, square, ("ReduceMean",), ("Add",), ("Sqrt",))
    if len(spread) < 3 or view.number(square.inputs[1]) != 2:
        return []
    if not (division := view.only_reader(output(spread[-1]), "Div", "Reciprocal")):
        return []
    stages = [("Cast",), ("Mul",), ("Add",)]
    if division.op_type == "Reciprocal" or view.is_constant(division.inputs[0]):
        stages.insert(0, ("Mul",))  # It took the inverse of the spread, by which x is multiplied.
    nodes = [square, *spread, division, *_following(view, division, *stages)]

    casts, x = _before_cast(view, square.inputs[0])
    nodes += casts
    centring = view.producer(x, "Sub")
    if centring and view.producer(centring.inputs[1], "ReduceMean"):
        casts, x = _before_cast(view, centring.inputs[0])
        nodes += [*view.readers(centring.inputs[1]), *casts, *_residual_sum(view, x)]
    return nodes


def _before_cast(view: View, value: Input) -> tuple[list[Node], Input]:
    """Return the Cast that makes a value and its input, or else no node and the value itself."""
    cast = view.producer(value, "Cast")
    return ([cast], cast.inputs[0]) if cast else ([], value)


def _quantised(view: View, quantise: Node) -> list[Node]:
    """An operator between DequantizeLinear and QuantizeLinear, and a clamp before the latter."""
    clamp = view.producer(quantise.inputs[0], "Relu", "Clip")
    nodes = [clamp] if clamp else []
    node = view.producer((clamp or quantise).inputs[0])
    if node and any(view.producer(value, "DequantizeLinear") for value in node.inputs):
        nodes.append(node)
    return nodes


def _rescaling(view: View, product: Node) -> list[Node]:
    """What brings an integer product back to floats: the two scales, and a bias."""
    chain = _following(view, product, ("Cast",), ("Mul",), ("Add",))
    factors = (value for node in chain if node.op_type == "Mul" for value in node.inputs)
    return [*chain, *filter(None, (view.producer(factor, "Mul") for factor in factors))]


def _crossed_by_transpose(view: View, transpose: Node) -> list[Node]:
    """What a Transpose is moved across, to cancel its inverse or to follow a reduction.

    Stopping it halfway would cost a copy, or change the order in which the reduction sums.
    """
    is_reduced = any(view.op(node).startswith("Reduce") for node in view.readers(output(transpose)))
    # Forwards: find where it could end up.
    reached, destinations = [transpose], set()
    for node in reached:  # Grows as it is read.
        for reader in view.readers(output(node)):
            sums = is_reduced and view.op(reader).startswith("Reduce")
            if sums or (view.op(reader) == "Transpose" and _cancel(transpose, reader)):
                destinations.add(reader)
            is_new = len(reached) < _FARTHEST_TRANSPOSE and reader not in reached
            if is_new and (sums or is_translatable(view, reader)):
                reached.append(reader)
    # Backwards: keep the nodes that are on the way there.
    crossed = []
    for node in sorted(reached[1:], key=view.position, reverse=True):
        if not destinations.isdisjoint(view.readers(output(node))):
            destinations.add(node)
            crossed.append(node)
    # It moves on from a value only if all that value's readers could be crossed too.
    sources = [transpose, *crossed] if is_reduced else []
    return crossed + [reader for node in sources for reader in view.readers(output(node))]


def _cancel(first: Node, second: Node) -> bool:
    """Whether the second Transpose undoes the first. One without `perm` reverses the axes."""
    there, back = attribute(first, "perm"), attribute(second, "perm")
    if not there or not back:
        return not there and not back
    return bool(back == sorted(range(len(there)), key=there.__getitem__))


# By the operator at a pattern's centre: its name in the report, and the rule that finds the rest.
_RULES: dict[str, tuple[str, Callable[[View, Node], list[Node]]]] = {
    "Conv": ("Conv", _after_conv),
    "Gemm": ("Gemm", _after_gemm),
    "MatMul": ("MatMul", _around_matmul),
    "Erf": ("Gelu", _gelu),
    "Tanh": ("Gelu", _gelu),
    "Gelu": ("Gelu", lambda view, node: _bias(view, node.inputs[0])),
    "Pow": ("LayerNorm", _layer_norm),
    "LayerNormalization": ("LayerNorm", lambda view, node: _residual_sum(view, node.inputs[0])),
    "Transpose": ("Transpose", _crossed_by_transpose),
    "QuantizeLinear": ("QuantizeLinear", _quantised),
    "MatMulInteger": ("MatMulInteger", _rescaling),
}
