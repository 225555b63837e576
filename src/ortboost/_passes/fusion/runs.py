"""Cutting a region into runs of nodes, each of which one expression can hold.

A cut costs an output for every value that crosses it, and no boolean may cross. So the order of the
nodes matters. Both of these compute the same, but only the second can be cut after each Where:

    c1 = Less(x, 1)              c1 = Less(x, 1)
    c2 = Less(x, 2)              y1 = Where(c1, 1, y0)
    y1 = Where(c1, 1, y0)        c2 = Less(x, 2)
    y2 = Where(c2, 2, y1)        y2 = Where(c2, 2, y1)
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import onnx_ir as ir
from onnx import TensorProto

from ortboost._operators.expression import MAX_OUTPUTS, MAX_STEPS
from ortboost._operators.spec import FLOATS
from ortboost._passes.fusion.steps import Translation
from ortboost._passes.fusion.view import View, output

Run = list[ir.Node]


def cut(view: View, region: Run) -> list[Run]:
    """Cut in the model's order or in our own, whichever needs fewer runs. Some are single nodes."""
    needed = set(results(view, region))
    if len(region) == 1 or _longest_run(view, region[:MAX_STEPS], needed) == region:
        return [region]
    ours = list(_runs_of(view, _on_demand(view, region, needed), needed))
    # The model's order is given up as soon as it cannot win, since a bad one is also slow to cut.
    models = list(islice(_runs_of(view, region, needed), len(ours)))
    return models if len(models) < len(ours) else ours


def escapes(view: View, node: ir.Node, inside: set[ir.Node]) -> bool:
    """Whether a node's output is needed outside these nodes."""
    return output(node).is_graph_output() or not inside.issuperset(view.readers(output(node)))


def results(view: View, run: Sequence[ir.Node]) -> list[ir.Value]:
    """Return the values that are needed outside a run. The last node's output is always one."""
    inside = set(run)
    return [output(node) for node in run if escapes(view, node, inside)]


def _on_demand(view: View, region: Run, needed: set[ir.Value]) -> Run:
    """Order a region so that each node comes just before the first one that needs it."""
    sources = _sources_deepest_first(region)
    placed: dict[ir.Node, None] = {}

    def missing_for(node: ir.Node) -> Run:
        return [source for source in sources[node] if source not in placed]

    stack = [node for node in reversed(region) if output(node) in needed]
    while stack:
        node = stack.pop()
        if node in placed:
            continue
        if missing := missing_for(node):
            stack += [node, *reversed(missing)]
            continue
        placed[node] = None
        # No cut is possible until a boolean's last reader, so those that can go now do.
        if view.type(output(node)) == TensorProto.BOOL:
            readers = reversed(view.readers(output(node)))
            stack += [reader for reader in readers if reader in sources and not missing_for(reader)]
    return list(placed)


def _sources_deepest_first(region: Run) -> dict[ir.Node, Run]:
    """The longest chain must be computed first, or the others' results would wait for all of it."""
    depths: dict[ir.Node, int] = {}
    sources: dict[ir.Node, Run] = {}
    for node in region:
        inside = [source for source in node.predecessors() if source in depths]
        sources[node] = sorted(inside, key=lambda source: -depths[source])
        depths[node] = 1 + max((depths[source] for source in inside), default=0)
    return sources


def _runs_of(view: View, order: Run, needed: set[ir.Value]) -> Iterator[Run]:
    start = 0
    while start < len(order):
        run = _longest_run(view, order[start : start + MAX_STEPS], needed)
        yield run
        start += len(run)


def _longest_run(view: View, nodes: Run, needed: set[ir.Value]) -> Run:
    """Return the longest start of `nodes` that one expression can hold, or else the first node.

    Args:
        needed: The values that are read outside the whole region.
    """
    translation, length, certain_outputs = Translation(view), 1, 0
    # The values that would cross a cut made here, each with the number of uses that lie beyond it.
    crossing: dict[ir.Value, int] = {}
    for count, node in enumerate(nodes, 1):
        translation.add(node)
        result = output(node)
        if result in needed:
            certain_outputs += 1
        if not translation.fits or certain_outputs > MAX_OUTPUTS:
            break
        for value in {value for value in node.inputs if value in crossing}:
            crossing[value] -= 1
            if not crossing[value] and not value.is_graph_output():
                del crossing[value]
        crossing[result] = len(view.readers(result))
        if _can_be_outputs(view, crossing):
            length = count
    return nodes[:length]


def _can_be_outputs(view: View, values: Collection[ir.Value]) -> bool:
    if len(values) > MAX_OUTPUTS:
        return False
    types = {view.type(value) for value in values}
    return len(types) == 1 and types <= {*FLOATS}
