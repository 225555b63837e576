"""Showing a graph as its drawing in a notebook."""

from onnx import GraphProto, ModelProto


def svg_of(graph: GraphProto | ModelProto) -> str | None:
    """Return the drawing or, without Graphviz, None: a notebook then shows the `repr`."""
    try:
        from graphviz import ExecutableNotFound
    except ImportError:
        return None
    from ortboost.plot import draw_model

    try:
        svg: str = draw_model(graph).pipe(format="svg", encoding="utf-8")
    except ExecutableNotFound:
        return None
    return svg
