"""Drawing a model's graph with Graphviz."""

from __future__ import annotations

import html
import itertools
import os
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from ortboost._convert.sources import TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._extras import needs_extra
from ortboost._files import replacing
from ortboost._onnx.converted import to_onnx
from ortboost._onnx.model_files import ModelSource, parse_model
from ortboost._passes.trees.nodes import describe_size
from ortboost._traces.graph_names import is_constant, traced_nodes
from ortboost._traces.labels import printable, shorten
from ortboost._traces.summary import summarize
from ortboost.plot._descriptions import describe_attribute, describe_tensor, describe_type
from ortboost.plot._forests import forest_of, load_external_forests
from ortboost.plot._inference import Drawable, typed_graph
from ortboost.plot._shading import Shading

if TYPE_CHECKING:
    from graphviz import Digraph

_DOT_FORMATS = ("dot", "gv")
_IMAGE_FORMATS = ("svg", "png", "pdf")
_OUR_DOMAINS = ("ai.ortboost", "yaourt.ortops.", "onnx_extended.ortops.")
_OUR_COLOUR = "#0b62c4"
_NAME_WIDTH = 40
_MAX_DETAILS = 8


def draw_model(
    model: Drawable | ModelSource,
    filename: str | os.PathLike[str] | None = None,
    *,
    profile: str | os.PathLike[str] | None = None,
) -> Digraph:
    """Draw a model's operators, with the types and shapes of the tensors between them.

    Args:
        model: A model, graph or function, or the path of a model. It need not be valid. It may
            also be whatever `ortboost.convert` takes.
        filename: Where to write the drawing: `.svg`, `.png` or `.pdf`, which need the Graphviz
            program `dot`, or `.dot`, which does not.
        profile: An ONNX Runtime trace of the model, to shade nodes by their time. Its first run
            is left out.

    Returns:
        The drawing. A notebook displays it, and its `source` is the DOT text.
    """
    with needs_extra("plot"):
        import graphviz

    if filename is not None and _format(filename) not in _DOT_FORMATS + _IMAGE_FORMATS:
        raise OrtboostError(f"cannot write {filename}: use a .svg, .png, .pdf or .dot file")
    graph = typed_graph(model if isinstance(model, Drawable) else _load(model))
    shading = None if profile is None else Shading(summarize(profile))

    font = {"fontname": "Helvetica", "fontsize": "10"}
    drawing = graphviz.Digraph(
        "model",
        graph_attr=font | {"nodesep": "0.3", "ranksep": "0.25", "labelloc": "t"},
        node_attr=font | {"shape": "box", "style": "rounded,filled", "height": "0.3"},
        edge_attr=font | {"fontsize": "9", "color": "gray40", "arrowsize": "0.7"},
    )
    _Painter(drawing, shading).paint(graph, drawing, ChainMap(), ())
    if shading:
        drawing.attr(label=_label(map(_text, shading.legend())))
    if filename is not None:
        _write(drawing, filename)
    return drawing


def _load(path: Any) -> onnx.ModelProto:
    if isinstance(source := identify(path), TrainedSource):
        return to_onnx(source)
    try:
        model = parse_model(source if isinstance(source, bytes) else Path(path).read_bytes())
    except OrtboostError as error:
        raise OrtboostError(f"cannot draw {path}: {error}") from error
    if not isinstance(source, bytes):
        load_external_forests(model, Path(path))
    return model


def _format(filename: str | os.PathLike[str]) -> str:
    return Path(filename).suffix.lower().removeprefix(".")


def _write(drawing: Digraph, filename: str | os.PathLike[str]) -> None:
    import graphviz

    file_format = _format(filename)
    with replacing(filename) as scratch:
        if file_format in _DOT_FORMATS:
            scratch.write_text(drawing.source, encoding="utf-8")
            return
        try:
            scratch.write_bytes(drawing.pipe(format=file_format, quiet=True))
        except graphviz.ExecutableNotFound as error:
            raise OrtboostError(
                f"writing {filename} needs the Graphviz program 'dot': install it "
                "(apt install graphviz, brew install graphviz), or write a .dot file"
            ) from error
        except graphviz.CalledProcessError as error:
            reason = " ".join(error.stderr.decode(errors="replace").split())
            raise OrtboostError(f"Graphviz could not draw {filename}: {reason}") from error


@dataclass(frozen=True)
class _Value:
    """Where a tensor comes from. A constant has no box: it is listed in those that read it."""

    box: str | None
    description: str
    constant: onnx.TensorProto | None = None


_Scope = ChainMap[str, _Value]


class _Painter:
    """Adds boxes and arrows to one drawing. Identifiers are numbers, never a model's names."""

    def __init__(self, drawing: Digraph, shading: Shading | None) -> None:
        self._drawing = drawing
        self._shading = shading
        self._identifiers = map(str, itertools.count())

    def paint(
        self, graph: onnx.GraphProto, canvas: Digraph, outer: _Scope, path: tuple[str, ...]
    ) -> list[str]:
        """Draw a graph that lies inside the nodes named by `path`. Return its outputs' boxes."""
        types = {v.name: describe_type(v.type) for v in (*graph.value_info, *graph.output)}
        scope = outer.new_child(dict(_constants(graph)))
        for value in graph.input:
            if value.name not in scope.maps[0]:
                described = describe_type(value.type)
                scope[value.name] = _Value(self._terminal(canvas, value.name, described), "")

        # Every box gets its identifier first, since an unchecked graph need not be sorted.
        boxes = [(next(self._identifiers), name, node) for name, node in traced_nodes(graph)]
        for box, _, node in boxes:
            scope.update({name: _Value(box, types.get(name, "")) for name in node.output})
        for box, name_in_trace, node in boxes:
            self._paint_node(node, box, canvas, scope, (*path, name_in_trace))

        outputs = []
        for value in graph.output:
            source = self._find(value.name, canvas, scope)
            described = types[value.name] if source.box else source.description
            outputs.append(self._terminal(canvas, value.name, described))
            if source.box:
                self._drawing.edge(source.box, outputs[-1])
        return outputs

    def _paint_node(
        self, node: onnx.NodeProto, box: str, canvas: Digraph, scope: _Scope, path: tuple[str, ...]
    ) -> None:
        inputs = [(name, self._find(name, canvas, scope)) for name in node.input if name]
        lines = [f"<b>{_text(shorten(node.op_type, _NAME_WIDTH) or '?')}</b>"]
        style = {"fillcolor": "white", "color": "gray30"}
        if node.domain.startswith(_OUR_DOMAINS):
            lines[0] = f'<font color="{_OUR_COLOUR}">{lines[0]} (ortboost)</font>'
            style |= {"color": _OUR_COLOUR, "penwidth": "2.5"}
        if node.name not in ("", node.op_type):
            lines.append(_small(shorten(node.name, _NAME_WIDTH)))
        constants = {name: v.constant for name, v in inputs if v.constant is not None}
        if forest := forest_of(node, constants):
            lines.append(_text(describe_size(forest)))
        else:
            lines += map(_small, _details(node, inputs))
        if self._shading and (shade := self._shading.take(path, node.op_type)):
            lines.append(f"<b>{_text(shade.caption)}</b>")
            style["fillcolor"] = shade.colour
        canvas.node(box, _label(lines), tooltip=_tooltip(node.name or node.op_type), **style)

        # Arrows go in the top graph: inside a cluster, they would pull their tails into it.
        for (name, source), uses in Counter((n, v.box) for n, v in inputs if v.box).items():
            caption = f"{scope[name].description}{f' ({uses} times)' if uses > 1 else ''}"
            label = _label([_text(f" {caption}")]) if caption else None
            self._drawing.edge(source, box, label, tooltip=_tooltip(name))
        for title, subgraph in _subgraphs(node):
            with canvas.subgraph(name=f"cluster_{next(self._identifiers)}") as cluster:
                heading = _label([_text(shorten(title, _NAME_WIDTH))])
                cluster.attr(label=heading, labeljust="l", margin="24", style="rounded,dashed")
                outputs = self.paint(subgraph, cluster, scope, path)
            for output in outputs:
                self._drawing.edge(output, box, style="dashed")

    def _find(self, name: str, canvas: Digraph, scope: _Scope) -> _Value:
        """A subgraph drawn alone, or a broken graph, reads names that nothing in it defines."""
        if name not in scope:
            scope[name] = _Value(self._terminal(canvas, name, "not defined here"), "")
        return scope[name]

    def _terminal(self, canvas: Digraph, name: str, description: str) -> str:
        box = next(self._identifiers)
        lines = [_text(shorten(name, _NAME_WIDTH) or "?")]
        lines += [_small(description)] if description else []
        canvas.node(
            box, _label(lines), tooltip=_tooltip(name), fillcolor="#e3e8ee", color="#e3e8ee"
        )
        return box


def _constants(graph: onnx.GraphProto) -> Iterator[tuple[str, _Value]]:
    for tensor in graph.initializer:
        yield tensor.name, _Value(None, describe_tensor(tensor), tensor)
    for sparse in graph.sparse_initializer:
        yield sparse.values.name, _Value(None, describe_tensor(sparse))
    for node in filter(is_constant, graph.node):
        yield node.output[0], _Value(None, describe_attribute(node.attribute[0]))


def _subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield attribute.name, graph


def _details(node: onnx.NodeProto, inputs: list[tuple[str, _Value]]) -> list[str]:
    """A line for each constant input and each attribute."""
    lines = [f"{shorten(name, 24)}: {v.description}" for name, v in inputs if not v.box]
    lines += [
        f"{attribute.name} = {describe_attribute(attribute)}"
        for attribute in node.attribute
        if not (attribute.HasField("g") or attribute.graphs)
    ]
    if len(lines) > _MAX_DETAILS:
        lines[_MAX_DETAILS - 1 :] = [f"and {len(lines) - _MAX_DETAILS + 1:,} more"]
    return [shorten(line, 60) for line in lines]


def _text(text: str) -> str:
    r"""Escape for an HTML-like label, in which Graphviz also expands `\N` and the like."""
    return html.escape(printable(text)).replace("\\", "\\\\")


def _small(text: str) -> str:
    return f'<font point-size="8" color="gray25">{_text(text)}</font>'


def _label(lines: Iterable[str]) -> str:
    return f"<{'<br/>'.join(lines)}>"


def _tooltip(text: str) -> str:
    return _text(shorten(text, 200))
