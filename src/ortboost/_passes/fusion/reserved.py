"""The element-wise nodes that ONNX Runtime fuses itself, which must stay as they are.

The rules describe each pattern more loosely than ONNX Runtime does, so that they hold for every
release: a node kept needlessly costs one pass, and a broken pattern can cost many.
"""

from collections.abc import Callable, Iterator
from math import isclose, pi, sqrt

from ortboost._passes.fusion.steps import is_translatable
from ortboost._passes.fusion.view import Node, View

_ACTIVATIONS = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Clip")
_GELU_SCALES = {"Erf": (sqrt(2), sqrt(0.5)), "Tanh": (sqrt(2 / pi),)}
_LONGEST_GELU_ARGUMENT = 6
_FARTHEST_TRANSPOSE = 24
# On x86, images stay in a blocked layout from one Conv to the next, through these operators.
_KEEP_BLOCKS = frozenset(
    (
        *("Add", "Mul", "Sum", "Relu", "Sigmoid", "Tanh", "HardSigmoid", "Concat"),
        *("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
        *("BatchNormalization", "Resize", "Upsample"),
    )
)


def patterns(view: View) -> Iterator[tuple[str, Node, list[Node]]]:
    """Yield the name of each pattern, the node at its centre, and the nodes around that."""
    blocked: set[str] = set()
    for node in view.nodes:
        if node.op in _RULES:
            name, rule = _RULES[node.op]
            if nodes := rule(view, node):
                yield name, node, nodes
                if _is_image_conv(view, node):
                    blocked.add(nodes[-1].output)
        if _is_image_conv(view, node):
            blocked.add(node.output)
        elif node.op in _KEEP_BLOCKS and node.output not in blocked:
            operands = node.inputs if node.op in ("Add", "Mul", "Sum") else node.inputs[:1]
            if blocked.issuperset(operands):
                blocked.add(node.output)
                yield "Conv", node, [node]


def _is_image_conv(view: View, node: Node) -> bool:
    return node.op == "Conv" and view.rank(node.inputs[1]) == 4


def _following(view: View, node: Node, *stages: tuple[str, ...]) -> list[Node]:
    """The chain of only readers after a node. Each stage may be missing."""
    chain = [node]
    for ops in stages:
        if reader := view.only_reader(chain[-1].output, *ops):
            chain.append(reader)
    return chain[1:]


def _has_constant(view: View, node: Node) -> bool:
    return any(map(view.is_constant, node.inputs))


def _has_number(view: View, node: Node, *numbers: float) -> bool:
    found = (value for value in map(view.number, node.inputs) if value is not None)
    return any(isclose(value, number, rel_tol=2e-3) for value in found for number in numbers)


def _is_scaling(view: View, node: Node) -> bool:
    factors = node.inputs if node.op == "Mul" else node.inputs[1:]
    return node.op in ("Mul", "Div") and any(view.number(name) is not None for name in factors)


def _bias(view: View, name: str) -> list[Node]:
    add = view.producer(name, "Add")
    return [add] if add and _has_constant(view, add) else []


def _after_conv(view: View, conv: Node) -> list[Node]:
    """Constants fold into the weights. Then come a residual and an activation."""
    chain = [conv]
    while reader := view.only_reader(chain[-1].output, "Add", "Mul", "BatchNormalization"):
        if not _has_constant(view, reader):
            break
        chain.append(reader)
    if residual := view.only_reader(chain[-1].output, "Add"):
        first, second = map(view.shape, residual.inputs)
        if _is_image_conv(view, conv) or (first and None not in first and first == second):
            chain.append(residual)
    return chain[1:] + _following(view, chain[-1], _ACTIVATIONS)


def _after_gemm(view: View, gemm: Node) -> list[Node]:
    return _following(view, gemm, ("Sum",), _ACTIVATIONS)


def _around_matmul(view: View, product: Node) -> list[Node]:
    """Scales on either side, a bias and its activation, or the mask of an attention."""
    before = (view.producer(name) for name in product.inputs if view.only_reader(name, "MatMul"))
    nodes = [node for node in before if node and _is_scaling(view, node)]
    last = product
    if (scale := view.only_reader(last.output, "Mul", "Div")) and _is_scaling(view, scale):
        nodes.append(last := scale)
    if not (add := view.only_reader(last.output, "Add")):
        return nodes
    if view.only_reader(add.output, "Softmax"):
        mask = view.producer(add.other(last.output), "Mul")
        inverted = [view.producer(name, "Sub") for name in mask.inputs] if mask else []
        return [*nodes, *filter(None, (add, mask, *inverted))]
    return [*nodes, add, *_following(view, add, _ACTIVATIONS)] if last is product else nodes


def _gelu(view: View, curve: Node) -> list[Node]:
    """`0.5 * x * (1 + Erf(...))`, or with Tanh, its factors in any order, after a bias."""
    gate = view.only_reader(curve.output, "Add")
    if not gate or not _has_number(view, gate, 1):
        return []
    products = _following(view, gate, ("Mul",), ("Mul",))
    nodes, factors = [gate], []
    for product in products:
        factor = product.other(nodes[-1].output)
        nodes.append(product)
        if (half := view.producer(factor, "Mul")) and _has_number(view, half, 0.5):
            nodes.append(half)
            factors += half.inputs
            break
        factors.append(factor)
    variables = [name for name in factors if not view.is_constant(name)]
    if len(factors) != 2 or len(variables) != 1:
        return []

    argument = [curve]
    for node in argument:  # Grows as it is read, from the curve back to x.
        if len(argument) > _LONGEST_GELU_ARGUMENT + 1:
            return []
        sources = (name for name in node.inputs if name != variables[0])
        producers = (view.producer(name) for name in sources if not view.is_constant(name))
        argument += [producer for producer in producers if producer and producer not in argument]
    if not any(_has_number(view, node, *_GELU_SCALES[curve.op]) for node in argument):
        return []
    return [*nodes, *argument, *_bias(view, variables[0])]


def _skip(view: View, name: str) -> list[Node]:
    """The residual sum before a normalisation, with the bias of either term."""
    add = view.producer(name, "Add")
    return [add, *(node for term in add.inputs for node in _bias(view, term))] if add else []


def _layer_norm(view: View, square: Node) -> list[Node]:
    """A normalisation by the mean square, with or without the mean taken out first."""
    spread = _following(view, square, ("ReduceMean",), ("Add",), ("Sqrt",))
    if len(spread) < 3 or view.number(square.inputs[1]) != 2:
        return []
    if not (division := view.only_reader(spread[-1].output, "Div", "Reciprocal")):
        return []
    is_inverse = division.op == "Reciprocal" or view.is_constant(division.inputs[0])
    stages = [("Mul",)] * is_inverse + [("Cast",), ("Mul",), ("Add",)]
    nodes = [square, *spread, division, *_following(view, division, *stages)]

    def uncast(name: str) -> str:
        cast = view.producer(name, "Cast")
        nodes.extend([cast] if cast else [])
        return cast.inputs[0] if cast else name

    x = uncast(square.inputs[0])
    centring = view.producer(x, "Sub")
    if centring and view.producer(centring.inputs[1], "ReduceMean"):
        nodes += view.readers(centring.inputs[1])
        x = uncast(centring.inputs[0])
        nodes += _skip(view, x)
    return nodes


def _quantised(view: View, quantise: Node) -> list[Node]:
    """An operator between DequantizeLinear and QuantizeLinear, and a clamp before the latter."""
    nodes = []
    node = view.producer(quantise.inputs[0])
    if node and node.op in ("Relu", "Clip"):
        nodes.append(node)
        node = view.producer(node.inputs[0])
    if node and any(view.producer(name, "DequantizeLinear") for name in node.inputs):
        nodes.append(node)
    return nodes


def _rescaling(view: View, product: Node) -> list[Node]:
    """What brings an integer product back to floats: the two scales, and a bias."""
    chain = _following(view, product, ("Cast",), ("Mul",), ("Add",))
    scales = (view.producer(name, "Mul") for n in chain if n.op == "Mul" for name in n.inputs)
    return [*chain, *filter(None, scales)]


def _crossed_by_transpose(view: View, transpose: Node) -> list[Node]:
    """What a Transpose is moved across, to cancel its inverse or to follow a reduction.

    Stopping it halfway would cost a copy, or change the order in which the reduction sums.
    """
    is_reduced = any(node.op.startswith("Reduce") for node in view.readers(transpose.output))
    reached, ends = [transpose], set()
    for node in reached:  # Grows as it is read.
        for reader in view.readers(node.output):
            sums = is_reduced and reader.op.startswith("Reduce")
            if sums or (reader.op == "Transpose" and _cancel(transpose, reader)):
                ends.add(reader)
            is_new = reader not in reached and len(reached) < _FARTHEST_TRANSPOSE
            if is_new and (sums or is_translatable(view, reader)):
                reached.append(reader)
    crossed = []
    for node in sorted(reached[1:], key=lambda node: -node.index):
        if not ends.isdisjoint(view.readers(node.output)):
            ends.add(node)
            crossed.append(node)
    # It moves on from a value only if all that value's readers could be crossed too.
    sources = [transpose, *crossed] if is_reduced else []
    return crossed + [reader for node in sources for reader in view.readers(node.output)]


def _cancel(first: Node, second: Node) -> bool:
    there, back = first.attribute("perm"), second.attribute("perm")
    if not there or not back:
        return not there and not back
    return bool(back == sorted(range(len(there)), key=there.__getitem__))


_RULES: dict[str, tuple[str, Callable[[View, Node], list[Node]]]] = {
    "Conv": ("Conv", _after_conv),
    "Gemm": ("Gemm", _after_gemm),
    "MatMul": ("MatMul", _around_matmul),
    "Erf": ("Gelu", _gelu),
    "Tanh": ("Gelu", _gelu),
    "Gelu": ("Gelu", lambda view, node: _bias(view, node.inputs[0])),
    "Pow": ("LayerNorm", _layer_norm),
    "LayerNormalization": ("LayerNorm", lambda view, node: _skip(view, node.inputs[0])),
    "Transpose": ("Transpose", _crossed_by_transpose),
    "QuantizeLinear": ("QuantizeLinear", _quantised),
    "MatMulInteger": ("MatMulInteger", _rescaling),
}
