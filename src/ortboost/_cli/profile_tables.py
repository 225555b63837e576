"""The text that `ortboost profile` prints."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table

from ortboost._cli.shared import stdout
from ortboost._traces.labels import (
    OPERATOR_WIDTH,
    count,
    format_time,
    printable,
    short_provider,
    shorten,
)
from ortboost._traces.report import Report
from ortboost._traces.summary import Cost, Summary

_COST_COLUMNS = ("Time", "Share", "Calls")


def print_report(report: Report, top: int) -> None:
    """Print the `top` slowest operator types and nodes."""
    _print_heading(report)
    summary = report.summary
    if not summary.nodes:
        return
    operators = list(summary.operators.items())
    rows = [(*_operator_cells(*key), *_cost_cells(summary, cost)) for key, cost in operators[:top]]
    if others := [cost for _, cost in operators[top:]]:
        rows.append((count(len(others), "other"), "", *_cost_cells(summary, sum(others, Cost()))))
    _print_table(("Operator", "Provider"), _COST_COLUMNS, rows)
    _print_nodes("Slowest nodes", summary, top)
    stdout.print()
    _print_line(_replaceable_line(report))


def print_comparison(first: Report, second: Report, top: int) -> None:
    """Print two reports, with their operator types side by side."""
    sides = {"A": first, "B": second}
    for letter, report in sides.items():
        _print_heading(report, f"{letter} = ")
    a, b = first.summary, second.summary

    def times(key: tuple[str, str]) -> list[float]:
        return [s.per_run(s.operators.get(key, Cost()).microseconds) for s in (a, b)]

    def row(name: Sequence[str], keys: Sequence[tuple[str, str]]) -> list[str]:
        costs = [sum((s.operators.get(key, Cost()) for key in keys), Cost()) for s in (a, b)]
        before, after = a.per_run(costs[0].microseconds), b.per_run(costs[1].microseconds)
        cells = [*_cost_cells(a, costs[0])[:2], *_cost_cells(b, costs[1])[:2]]
        return [*name, *cells, f"{before / after:.2f}x" if before and after else "-"]

    keys = sorted(a.operators | b.operators, key=lambda key: -max(times(key)))
    rows = [row(_operator_cells(*key), [key]) for key in keys[:top]]
    if keys[top:]:
        rows.append(row((count(len(keys) - top, "other"), ""), keys[top:]))
    rows.append(row(("All nodes", ""), keys))
    _print_table(("Operator", "Provider"), ("A", "Share", "B", "Share", "A / B"), rows)
    for letter, report in sides.items():
        _print_nodes(f"Slowest in {letter}", report.summary, top)
    stdout.print()
    for letter, report in sides.items():
        _print_line(f"{letter}: {_replaceable_line(report)}")


def _print_heading(report: Report, prefix: str = "") -> None:
    summary = report.summary
    name = f"{prefix}{report.source}" + (f" on {report.inputs}" if report.inputs else "")
    if not summary.nodes:
        _print_line(f"{name}: no node events")
        return
    _print_line(name)
    warmup = f"after {summary.warmup_runs} to warm up" if summary.warmup_runs else "with no warm-up"
    _print_line(
        f"{format_time(summary.per_run(summary.run_microseconds))} a run, "
        f"{format_time(summary.per_run(summary.node_microseconds))} of it in nodes "
        f"(mean of {count(summary.runs, 'run')} {warmup})"
    )


def _replaceable_line(report: Report) -> str:
    share = f"{report.summary.share(report.replaceable_cost):.1%}"
    nodes = len(report.replaceable)
    if report.inputs is None:
        return (
            f"{share} of the time is in tree ensembles, which `ortboost optimize` replaces. "
            "Profile the model itself to see all that it would replace."
        )
    if not nodes:
        return "`ortboost optimize` would replace none of these nodes."
    return (
        f"{share} of the time is in {count(nodes, 'node')} that `ortboost optimize` would replace."
    )


def _print_nodes(heading: str, summary: Summary, top: int) -> None:
    nodes = list(summary.nodes.items())[:top]
    if not nodes:
        return
    columns = ("Operator", "Provider", *_COST_COLUMNS)
    rows = [(*_operator_cells(n.op_type, n.provider), *_cost_cells(summary, c)) for n, c in nodes]
    taken = sum(max(map(len, column)) + 2 for column in zip(columns, *rows, strict=True))
    names = [shorten(" > ".join(node.path), max(stdout.width - taken, 15)) for node, _ in nodes]
    named = [(name, *row) for name, row in zip(names, rows, strict=True)]
    _print_table((heading, "Operator", "Provider"), _COST_COLUMNS, named)


def _operator_cells(op_type: str, provider: str) -> tuple[str, str]:
    return shorten(op_type, OPERATOR_WIDTH), short_provider(provider)


def _cost_cells(summary: Summary, cost: Cost) -> tuple[str, str, str]:
    if not cost.calls:
        return "-", "-", "-"
    return (
        format_time(summary.per_run(cost.microseconds)),
        f"{summary.share(cost):.1%}",
        f"{summary.per_run(cost.calls):,.2f}".rstrip("0").rstrip("."),
    )


def _print_table(
    names: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    table = Table(
        *names, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False
    )
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    stdout.print()
    stdout.print(table)


def _print_line(text: str) -> None:
    stdout.print(printable(text), soft_wrap=True)
