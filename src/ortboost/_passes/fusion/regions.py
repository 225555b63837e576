"""Finding the regions of element-wise nodes that run best as one pass over memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from onnx import TensorProto

from ortboost._onnx import graphs
from ortboost._operators.expression import MAX_INPUTS, MAX_OUTPUTS, MAX_STEPS
from ortboost._operators.spec import FLOATS
from ortboost._passes.decisions import Decision
from ortboost._passes.fusion import reserved
from ortboost._passes.fusion.found import Fusion, declined
from ortboost._passes.fusion.steps import Translation, is_approximate, is_translatable, operands
from ortboost._passes.fusion.view import Node, Origin, View

_LISTED_NODES = 8
_BY_RUNTIME = "ONNX Runtime optimises the arithmetic around it"
_JUMPS = frozenset(
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "Ceil", "Floor", "Round", "Sign")
)


def find(view: View) -> Iterator[Fusion | Decision]:
    members = {
        node
        for node in view.nodes
        if view.origin(node.output) == Origin.DATA and is_translatable(view, node)
    }
    for pattern, centre, nodes in reserved.patterns(view):
        if not members.isdisjoint(nodes):
            members.difference_update(nodes)
            yield declined(centre, pattern, _BY_RUNTIME)
    for node in _deciding_approximations(view, members):
        members.remove(node)
        yield declined(node, node.op, "its last bit could change a later comparison or rounding")

    regions = _Grouping(view, members).regions()
    # An expression gives only floats, so a boolean that another region reads stays a node.
    while escaped := {node for region in regions for node in _escaping_booleans(view, region)}:
        members -= escaped
        regions = _Grouping(view, members).regions()

    for run in (run for region in regions for run in _runs(view, region) if len(run) > 1):
        if _is_quick_gelu(view, run):
            yield declined(run[-1], "QuickGelu", _BY_RUNTIME)
        else:
            yield _fuse(view, run)


def _deciding_approximations(view: View, members: set[Node]) -> list[Node]:
    """The approximate steps on which a later layer's comparison or rounding depends.

    Our Sin and ONNX Runtime's differ in the last bit. In a vocoder that flips the sign of a phase.
    """
    near: set[str] = set()  # Element-wise nodes alone lead from these values to a jump.
    far: set[str] = set()
    for node in reversed(view.nodes):
        if view.origin(node.output) != Origin.DATA:
            continue
        is_near = not near.isdisjoint(node.proto.output)
        if not far.isdisjoint(node.proto.output) or (is_near and not is_translatable(view, node)):
            far.update(node.inputs)
        elif is_near or node.op in _JUMPS:
            near.update(node.inputs)
    return [n for n in view.nodes if n in members and n.output in far and is_approximate(view, n)]


class _Grouping:
    """Groups nodes so that no path leaves a group and comes back to it.

    Each node gets a level. It may stay the same along an edge that can be fused, and rises along
    any other. A region is what is connected within one level.
    """

    def __init__(self, view: View, members: set[Node]) -> None:
        self._view, self._members = view, members
        self._statistics: set[str] = set()
        self._levels: dict[Node, int] = {}
        self._edges: dict[Node, list[tuple[Node, bool]]] = defaultdict(list)
        for node in view.nodes:
            self._place_early(node)
        for node in reversed(view.nodes):
            self._move_to_reader(node)

    def regions(self) -> list[list[Node]]:
        neighbours = defaultdict(list)
        for node, edges in self._edges.items():
            for reader, _ in edges:
                if self._levels[node] == self._levels[reader]:
                    neighbours[node].append(reader)
                    neighbours[reader].append(node)
        regions, seen = [], set()
        for start in self._view.nodes:
            if start in self._members and start not in seen:
                seen.add(start)
                regions.append(region := [start])
                for node in region:  # Grows as it is read.
                    region += (fresh := set(neighbours[node]) - seen)
                    seen |= fresh
                region.sort(key=lambda node: node.index)
        return regions

    def _place_early(self, node: Node) -> None:
        view = self._view
        variables = [name for name in node.inputs if not view.is_constant(name)]
        if node.op.startswith(("Reduce", "Global")) or (
            node in self._members and self._statistics.issuperset(variables)
        ):
            self._statistics.add(node.output)
        self._levels[node] = 0
        for source in filter(None, map(view.producer, graphs.names_read(node.proto))):
            is_cut = not self._can_fuse(source, node)
            self._edges[source].append((node, is_cut))
            self._levels[node] = max(self._levels[node], self._levels[source] + is_cut)

    def _move_to_reader(self, node: Node) -> None:
        """A node that is ready early joins its first reader, if nothing needs it sooner."""
        edges = self._edges[node]
        latest = min((self._levels[reader] - is_cut for reader, is_cut in edges), default=0)
        if any(self._levels[reader] == latest for reader, _ in edges):
            self._levels[node] = latest

    def _can_fuse(self, source: Node, reader: Node) -> bool:
        """Not where a value is broadcast: it would be computed again for each repetition."""
        if not self._members >= {source, reader} or source.output not in operands(reader):
            return False
        small, large = self._view.shape(source.output), self._view.shape(reader.output)
        if small is not None and large is not None:
            sizes = zip_longest(reversed(small), reversed(large), fillvalue=1)
            return not any(a == 1 and b != 1 for a, b in sizes)
        return source.output not in self._statistics or reader.output in self._statistics


def _escapes(view: View, node: Node, inside: set[Node]) -> bool:
    return view.is_output(node.output) or not inside.issuperset(view.readers(node.output))


def _results(view: View, run: Sequence[Node]) -> list[str]:
    """The values that are needed outside a run of nodes."""
    inside = set(run)
    return [node.output for node in run if _escapes(view, node, inside)]


def _escaping_booleans(view: View, region: Sequence[Node]) -> set[Node]:
    inside = set(region)
    for node in reversed(region):
        if view.type(node.output) == TensorProto.BOOL and _escapes(view, node, inside):
            inside.remove(node)
    return set(region) - inside


def _runs(view: View, region: list[Node]) -> Iterator[list[Node]]:
    """Cut a region, in order, into the longest runs that one node can hold."""
    needed = set(_results(view, region))
    start = 0
    while start < len(region):
        translation, end, outputs = Translation(view), start, 0
        for node in region[start : start + MAX_STEPS]:
            translation.add(node)
            outputs += node.output in needed
            steps, inputs = len(translation.builder.steps), len(translation.inputs)
            if steps > MAX_STEPS or inputs > MAX_INPUTS or outputs > MAX_OUTPUTS:
                break
            end += 1
        while end > start and not _can_give(view, _results(view, region[start:end])):
            end -= 1
        yield region[start:end]
        start = max(end, start + 1)


def _can_give(view: View, results: Sequence[str]) -> bool:
    types = {view.type(name) for name in results}
    return len(results) <= MAX_OUTPUTS and len(types) == 1 and types <= {*FLOATS}


def _is_quick_gelu(view: View, run: Sequence[Node]) -> bool:
    *scaling, gate, product = run
    if (gate.op, product.op) != ("Sigmoid", "Mul") or gate.output not in product.inputs:
        return False
    x = product.other(gate.output)
    if len(scaling) == 1 and scaling[0].op == "Mul" and x in scaling[0].inputs:
        return view.number(scaling[0].other(x)) is not None
    return not scaling and gate.inputs == [x]


def _fuse(view: View, run: Sequence[Node]) -> Fusion:
    translation, results = Translation(view), _results(view, run)
    for node in run:
        translation.add(node)
    expression = translation.builder.build(
        *translation.results(results), output_type=view.type(results[0])
    )
    node = expression.to_node(translation.inputs, results, run[-1].proto.name)
    detail = ", ".join(n.op for n in run) if len(run) <= _LISTED_NODES else f"{len(run)} nodes"
    types = frozenset(view.type(name) for n in run for name in (*operands(n), n.output))
    return Fusion(run, node, detail, computes_in=types & {*FLOATS})
