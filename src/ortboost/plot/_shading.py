"""Colouring a drawing's nodes by their time in a trace."""

import math
from collections import Counter
from typing import NamedTuple

from ortboost._traces.labels import format_time
from ortboost._traces.summary import Summary

_COLDEST = (255, 250, 235)
_HOTTEST = (250, 110, 70)


class Shade(NamedTuple):
    colour: str
    caption: str


class Shading:
    """Hands out the times of a trace's nodes, and keeps count of those that nobody asked for."""

    def __init__(self, summary: Summary) -> None:
        self._runs = summary.runs
        self._total = max(summary.node_microseconds, 1)
        self._times: Counter[tuple[tuple[str, ...], str]] = Counter()
        for node, cost in summary.nodes.items():
            self._times[node.path, node.op_type] += cost.microseconds
        self._longest = max([*self._times.values(), 1])
        self._unclaimed = dict(self._times)

    def take(self, path: tuple[str, ...], op_type: str) -> Shade | None:
        """The shade of the node with the last name in `path`, inside those with the others."""
        if (path, op_type) not in self._times:
            return None
        time = self._times[path, op_type]
        self._unclaimed.pop((path, op_type), None)
        # The root keeps the middling nodes visible beside one that dominates.
        heat = math.sqrt(time / self._longest)
        channels = (round(a + (b - a) * heat) for a, b in zip(_COLDEST, _HOTTEST, strict=True))
        caption = f"{format_time(time / self._runs)}, {time / self._total:.1%}"
        return Shade(f"#{bytes(channels).hex()}", caption)

    def legend(self) -> list[str]:
        """Lines that explain the shades. Call it after every node has been drawn."""
        if not self._times:
            return ["The trace has no node events."]
        lines = [f"Time per run, and share of {format_time(self._total / self._runs)} in all nodes"]
        if self._unclaimed:
            share = sum(self._unclaimed.values()) / self._total
            lines += [
                f"{share:.1%} is in nodes that are not in this graph,",
                "such as those that ONNX Runtime fused",
            ]
        return lines
