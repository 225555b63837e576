"""Finding the regions of element-wise nodes that run best as one pass over memory.

First the nodes that may be fused are chosen, then they are grouped into connected regions, and
last `runs` cuts each region into pieces that one expression can hold.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import onnx_ir as ir
from onnx import TensorProto

from ortboost._onnx import conversion
from ortboost._operators.spec import FLOATS
from ortboost._passes.decisions import Decision
from ortboost._passes.fusion import reserved, runs
from ortboost._passes.fusion.found import Fusion, declined
from ortboost._passes.fusion.steps import Translation, is_approximate, is_translatable, operands
from ortboost._passes.fusion.view import Input, Origin, View, other_input, output

_LISTED_NODES = 8
_BY_RUNTIME = "ONNX Runtime optimises the arithmetic around it"
# The smallest change to an input of these can change the result by a whole step.
_DISCONTINUOUS = frozenset(
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "Ceil", "Floor", "Round", "Sign")
)
# A limit keeps the time linear. `runs` cuts around any boolean that still escapes after it.
_MAX_REGROUPINGS = 4


def find(view: View) -> Iterator[Fusion | Decision]:
    fusable = {
        node
        for node in view.nodes
        if view.origin(output(node)) == Origin.DATA and is_translatable(view, node)
    }
    for pattern, centre, nodes in reserved.patterns(view):
        if not fusable.isdisjoint(nodes):
            fusable.difference_update(nodes)
            yield declined(centre, pattern, _BY_RUNTIME)
    for node in _approximations_before_a_jump(view, fusable):
        fusable.remove(node)
        reason = "its last bit could change a later comparison or rounding"
        yield declined(node, node.op_type, reason)

    for region in _regions(view, fusable):
        for run in runs.cut(view, region):
            if len(run) > 1 and _is_quick_gelu(view, run):
                yield declined(run[-1], "QuickGelu", _BY_RUNTIME)
            elif len(run) > 1:
                yield _fusion_of(view, run)


def _approximations_before_a_jump(view: View, fusable: set[ir.Node]) -> list[ir.Node]:
    """Return the approximate steps on which a later layer's comparison or rounding depends.

    Our Sin and ONNX Runtime's differ in the last bit. In a vocoder that flips the sign of a phase.
    """
    same_layer: set[Input] = set()  # Element-wise nodes alone lead from these values to a jump.
    earlier_layer: set[Input] = set()  # Some other node is on the way from these.
    for node in reversed(view.nodes):
        if view.origin(output(node)) != Origin.DATA:
            continue
        leads_to_jump = not same_layer.isdisjoint(node.outputs)
        ends_a_layer = leads_to_jump and not is_translatable(view, node)
        if ends_a_layer or not earlier_layer.isdisjoint(node.outputs):
            earlier_layer.update(node.inputs)
        elif leads_to_jump or view.op(node) in _DISCONTINUOUS:
            same_layer.update(node.inputs)
    at_risk = (node for node in view.nodes if node in fusable and output(node) in earlier_layer)
    return [node for node in at_risk if is_approximate(view, node)]


def _regions(view: View, fusable: set[ir.Node]) -> list[list[ir.Node]]:
    """An expression gives only floats, so a boolean that another region reads stays a node."""
    regions = _Grouping(view, fusable).regions()
    for _ in range(_MAX_REGROUPINGS):
        escaping = {node for region in regions for node in _escaping_booleans(view, region)}
        if not escaping:
            break
        fusable = fusable - escaping
        regions = _Grouping(view, fusable).regions()
    return regions


def _escaping_booleans(view: View, region: Sequence[ir.Node]) -> set[ir.Node]:
    inside = set(region)
    for node in reversed(region):
        if view.type(output(node)) == TensorProto.BOOL and runs.escapes(view, node, inside):
            inside.remove(node)
    return set(region) - inside


class _Edge(NamedTuple):
    reader: ir.Node
    rise: int
    """How many levels the reader must lie above the source: 0 if they can be fused, or else 1."""


class _Grouping:
    """Groups nodes so that no path leaves a group and comes back to it.

    Such a group could not become one node, which would have to run both before and after the rest
    of that path. So each node gets a level, which must rise along every edge that cannot be fused.
    A region is what is connected within one level:

        a = Neg(x)         level 0
        b = Abs(a)         level 0
        m = Softmax(b)     level 1, since it cannot be fused
        c = Add(b, m)      level 2, so it cannot join a and b
    """

    def __init__(self, view: View, fusable: set[ir.Node]) -> None:
        self._view, self._fusable = view, fusable
        # The results of reductions, such as a row's mean, and what is computed from them alone.
        self._statistics: set[Input] = set()
        self._levels: dict[ir.Node, int] = {}
        self._edges: dict[ir.Node, list[_Edge]] = defaultdict(list)
        for node in view.nodes:
            self._note_statistic(node)
            self._give_lowest_level(node)
        for node in reversed(view.nodes):
            self._raise_to_first_reader(node)

    def regions(self) -> list[list[ir.Node]]:
        """Return each region's nodes in the graph's order."""
        neighbours = defaultdict(list)
        for node, edges in self._edges.items():
            for reader, _ in edges:
                if self._levels[node] == self._levels[reader]:
                    neighbours[node].append(reader)
                    neighbours[reader].append(node)
        regions, seen = [], set()
        for start in self._view.nodes:
            if start in self._fusable and start not in seen:
                seen.add(start)
                region = [start]
                for node in region:  # Grows as it is read.
                    unseen = set(neighbours[node]) - seen
                    region += unseen
                    seen |= unseen
                regions.append(sorted(region, key=self._view.position))
        return regions

    def _note_statistic(self, node: ir.Node) -> None:
        variables = (value for value in node.inputs if not self._view.is_constant(value))
        is_reduction = self._view.op(node).startswith(("Reduce", "Global"))
        if is_reduction or (node in self._fusable and self._statistics.issuperset(variables)):
            self._statistics.add(output(node))

    def _give_lowest_level(self, node: ir.Node) -> None:
        self._levels[node] = 0
        for source in filter(None, map(self._view.producer, conversion.values_read(node))):
            rise = 0 if self._can_fuse(source, node) else 1
            self._edges[source].append(_Edge(node, rise))
            self._levels[node] = max(self._levels[node], self._levels[source] + rise)

    def _raise_to_first_reader(self, node: ir.Node) -> None:
        """A node that is ready early joins its first reader, if nothing needs it sooner."""
        edges = self._edges[node]
        highest = min((self._levels[reader] - rise for reader, rise in edges), default=0)
        if any(self._levels[reader] == highest for reader, _ in edges):
            self._levels[node] = highest

    def _can_fuse(self, source: ir.Node, reader: ir.Node) -> bool:
        """Not where a value is broadcast: it would be computed again for each repetition."""
        if not self._fusable >= {source, reader} or output(source) not in operands(reader):
            return False
        small, large = self._view.shape(output(source)), self._view.shape(output(reader))
        if small is not None and large is not None:
            sizes = zip_longest(reversed(small), reversed(large), fillvalue=1)
            return not any(a == 1 and b != 1 for a, b in sizes)
        # Without shapes, a statistic is taken to be broadcast where it meets any other value.
        return output(source) not in self._statistics or output(reader) in self._statistics


def _is_quick_gelu(view: View, run: Sequence[ir.Node]) -> bool:
    """Whether a run is just `x * Sigmoid(x)` or `x * Sigmoid(k * x)`."""
    *scaling, gate, product = run
    if (gate.op_type, product.op_type) != ("Sigmoid", "Mul") or output(gate) not in product.inputs:
        return False
    x = other_input(product, output(gate))
    if len(scaling) == 1 and scaling[0].op_type == "Mul" and x in scaling[0].inputs:
        return view.number(other_input(scaling[0], x)) is not None
    return not scaling and gate.inputs[0] is x


def _fusion_of(view: View, run: Sequence[ir.Node]) -> Fusion:
    translation = Translation(view)
    for node in run:
        translation.add(node)
    *others, last = runs.results(view, run)
    expression = translation.expression([last, *others])
    ops = [node.op_type for node in run]
    types = {view.type(value) for node in run for value in (*operands(node), output(node))}
    return Fusion(
        run,
        expression.op_type,
        translation.inputs,
        detail=", ".join(ops) if len(ops) <= _LISTED_NODES else f"{len(ops)} nodes",
        attributes={"expression": expression.encode()},
        other_results=others,
        computes_in=frozenset(types & {*FLOATS}),
    )
