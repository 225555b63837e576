"""Writing nested operators into the graph core. Nothing here recurses, so depth has no limit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto, helper

from ortboost.builder._catalog import BY_NAME
from ortboost.builder._faults import suggestion
from ortboost.builder._graph import Graph
from ortboost.builder._inference import Inference
from ortboost.builder._subgraphs import graphs_among, outer_names
from ortboost.builder._values import Array, tensor_of
from ortboost.builder.algebra._node import Node, Opset, Output
from ortboost.builder.algebra._opsets import choose_opsets
from ortboost.builder.algebra._tensor_types import TypeLike, declared_type

Declarations = Mapping[str, TypeLike] | Sequence[tuple[str, TypeLike]]

# A model gets the oldest IR version that its opset allows. skl2onnx writes another for these
# opsets, and code written for it may depend on that.
_IR_VERSIONS = {8: 4, 23: 10, 24: 10, 25: 10}


class _Alias(Node):
    """Gives a second name to a value. It is at opset 1, so that it lifts no model."""

    _operator = BY_NAME["Identity"]


class _Names:
    """Hands out unique names: a name that is taken gets 1, 2, ... appended."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last_suffixes: dict[str, int] = defaultdict(int)

    def new(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._last_suffixes[stem] += 1
            name = f"{stem}{self._last_suffixes[stem]}"
        self._taken.add(name)
        return name


class Export:
    """The graph of some operators and of all that they depend on."""

    def __init__(self, roots: Sequence[Node], inputs: dict[str, TypeProto]) -> None:
        self.graph = Graph(type(roots[0]).__name__, {})
        self.inputs = inputs
        # The output names of each operator, in topological order.
        self.results: dict[Node, list[str]] = {}
        self.consumed: set[str] = set()
        # Each name that is read and that nothing defines, with its first reader.
        self.undefined: dict[str, Node] = {}
        self._named: dict[str, Output] = {}
        self._given_names: dict[Output, str] = {}
        self._used_counts: dict[Node, int] = {}
        self._constants: dict[bytes, str] = {}
        self._names_of_arrays: dict[int, str] = {}
        self._collect_given_names(roots)
        self._value_names = _Names([*inputs, *self._named])
        self._node_names = _Names()
        for root in roots:
            self._emit_with_ancestors(root)

    def _collect_given_names(self, roots: Sequence[Node]) -> None:
        """Find the names that the user chose, which generated ones must avoid.

        The same walk notes the typed inputs, and how many outputs of each operator are used.
        """
        pending, seen = list(roots), set(roots)
        contexts: list[tuple[str, Output]] = []
        for operator in pending:  # Grows as it is read.
            for position, name in enumerate(operator.output_names or ()):
                self._give_name(Output(operator, position), name)
            contexts += operator._context.items()
            for item in (*operator.inputs, *operator._context.values()):
                parent = item
                if type(item) is Output:
                    parent, position = item
                    self._used_counts[parent] = max(self._used_counts.get(parent, 0), position + 1)
                if isinstance(parent, Node):
                    if parent not in seen:
                        seen.add(parent)
                        pending.append(parent)
                elif isinstance(item, Node.UnscopedVariable) and item.type is not None:
                    self.inputs.setdefault(item.name, declared_type(item.name, item.type))
        for name, output in contexts:
            if self._given_names.get(output, name) == name:
                self._give_name(output, name)
            elif name not in self._named or self._named[name].operator.inputs != [output]:
                self._give_name(_Alias(output, op_version=1)[0], name)
        for name in self.inputs.keys() & self._named.keys():
            operator = self._named[name].operator
            raise operator._origin.error(f"the output name {name!r} is also that of an input")

    def _give_name(self, output: Output, name: str) -> None:
        self._given_names[output] = name
        if name and (first := self._named.setdefault(name, output)) != output:
            filename, line = first.operator._origin
            raise output.operator._origin.error(
                f"the output name {name!r} is already taken ({filename}:{line})"
            )

    def _emit_with_ancestors(self, root: Node) -> None:
        if root in self.results:
            return
        stack, unfinished = [root], {root: self._emit(root)}
        while stack:
            operator = stack[-1]
            parent = next(unfinished[operator], None)
            if parent is None:
                del unfinished[stack.pop()]
            elif parent in unfinished:
                raise operator._origin.error(f"{operator._schema.name} depends on its own output")
            elif parent not in self.results:
                stack.append(parent)
                unfinished[parent] = self._emit(parent)

    def _emit(self, operator: Node) -> Iterator[Node]:
        """Add the node, first yielding each operator that must be emitted before it."""
        schema = operator._schema
        prefix = operator._prefix or schema.name[:2]
        outputs = self._output_names(operator, prefix)
        for name in operator._context:
            yield self._named[name].operator
        inputs = []
        for item in operator.inputs:
            if isinstance(item, Node):
                yield item
                inputs.append(self.results[item][0])
            elif isinstance(item, Output):
                yield item.operator
                inputs.append(self.results[item.operator][item.position])
            elif isinstance(item, Node.ConstantVariable):
                inputs.append(self._constant(item.value, f"{prefix}_{schema.name}cst"))
            else:
                yield from self._read(item.name, operator)
                inputs.append(item.name)
        for subgraph in graphs_among(operator._attributes):
            for name in outer_names(subgraph):
                self.consumed.add(name)
                # Otherwise it may belong to a graph that will enclose this one.
                if name in self._named:
                    yield self._named[name].operator
        self.consumed.update(inputs)
        node = self.graph.add_node(
            operator.domain, schema.name, inputs, outputs, operator._attributes, operator._origin
        )
        node.name = self._node_names.new(f"{prefix}_{schema.name}")
        self.results[operator] = outputs

    def _read(self, name: str, reader: Node) -> Iterator[Node]:
        if name in self._named:
            yield self._named[name].operator
        elif name and name not in self.inputs:
            self.undefined.setdefault(name, reader)

    def _output_names(self, operator: Node, prefix: str) -> list[str]:
        formal_names = operator._schema.output_names
        names = []
        for position in range(operator._output_count or self._used_counts.get(operator, 1)):
            name = self._given_names.get((operator, position))  # type: ignore[call-overload]
            if name is None:
                formal_name = formal_names[min(position, len(formal_names) - 1)]
                name = self._value_names.new(f"{prefix}_{formal_name}{position}")
            names.append(name)
        return names

    def _constant(self, value: Array, stem: str) -> str:
        if id(value) not in self._names_of_arrays:
            tensor = tensor_of(value)
            key = tensor.SerializeToString()
            if key not in self._constants:
                tensor.name = self._constants[key] = self._value_names.new(stem)
                self.graph.initializers.append(tensor)
            self._names_of_arrays[id(value)] = self._constants[key]
        return self._names_of_arrays[id(value)]


def to_model(
    root: Node,
    inputs: Declarations,
    outputs: Declarations | None,
    other_outputs: Sequence[Node],
    target_opset: Opset,
) -> ModelProto:
    others = [item.operator if isinstance(item, Output) else item for item in other_outputs]
    export = Export([root, *others], _declared_types(inputs))
    graph = export.graph
    for name, reader in export.undefined.items():
        raise reader._origin.error(
            f"{reader._schema.name}: {name!r} is neither an input nor the output of an operator"
            + suggestion(name, export.inputs)
        )
    graph.opsets.update(choose_opsets(list(export.results), target_opset))
    graph.inputs += [helper.make_value_info(*item) for item in export.inputs.items()]
    graph.given_types += export.inputs.items()

    inference = graph.infer()
    for fault in inference.faults:
        if fault.mixes_types or not outputs:
            raise graph.error(fault.node, fault.message)
        graph.origin(fault.node).warn(f"{fault.node.op_type}: {fault.message}")
    if outputs:
        graph.outputs += _given_outputs(export, outputs)
    else:
        graph.outputs += _inferred_outputs(export, root, inference)

    main = {"": graph.opsets[""]} if "" in graph.opsets else graph.opsets
    model = graph.to_model(_IR_VERSIONS.get(main.get("", 0)) or graph.oldest_ir_version(main))
    model.domain = "ai.onnx"
    model.model_version = 0
    for operator, names in export.results.items():
        operator._latest_export = names, inference
    return model


def sketch(root: Node) -> GraphProto:
    """Return the graph of an operator whose inputs have no types yet, to be drawn."""
    export = Export([root], {})
    graph = export.graph
    graph.inputs += [helper.make_value_info(*item) for item in export.inputs.items()]
    graph.inputs += [ValueInfoProto(name=name) for name in export.undefined]
    graph.outputs += [ValueInfoProto(name=name) for name in export.results[root] if name]
    return graph.to_graph()


def _declared_types(declarations: Declarations) -> dict[str, TypeProto]:
    pairs: Iterable[Any] = (
        declarations.items() if isinstance(declarations, Mapping) else declarations
    )
    types = {}
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"expected a pair (name, type), not {pair!r:.60}")
        name, given = pair
        if isinstance(name, Node.UnscopedVariable):
            name = name.name
        if name in types:
            raise RuntimeError(f"the name {name!r} is declared twice")
        types[name] = declared_type(name, given)
    return types


def _given_outputs(export: Export, outputs: Declarations) -> list[ValueInfoProto]:
    types = _declared_types(outputs)
    defined = {*export.inputs, *(name for names in export.results.values() for name in names)}
    for name in types.keys() - defined:
        raise RuntimeError(
            f"no operator has the output {name!r}"
            + (suggestion(name, defined) or "; name it with output_names")
        )
    return [helper.make_value_info(*item) for item in types.items()]


def _inferred_outputs(export: Export, root: Node, inference: Inference) -> list[ValueInfoProto]:
    candidates = {root: root.output_names} if root.output_names else export.results
    produced = [(name, item) for item, names in candidates.items() for name in names if name]
    unconsumed = [pair for pair in produced if pair[0] not in export.consumed]
    outputs = []
    for name, operator in unconsumed or produced:
        value_type = inference.type_of(name)
        if value_type is None:
            raise operator._origin.error(
                f"{operator._schema.name}: the type of {name!r} cannot be inferred; "
                "pass outputs to to_onnx"
            )
        outputs.append(helper.make_value_info(name, value_type))
    return outputs
