"""The text that `ortboost profile` prints."""

from collections.abc import Iterable, Iterator, Sequence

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
from ortboost._traces.profile import Profile
from ortboost._traces.summary import Cost, Operator, Typical

_COST_COLUMNS = ("Time", "Share", "Calls")
_OUTSIDE = "Outside the nodes"
# Below these, neither is worth a sentence.
_NOTABLE_SLOWDOWN = 1.5
_NOTABLE_SHARE = 0.1


def print_profile(profile: Profile, top: int) -> None:
    """Print the `top` slowest operator types and nodes."""
    _print_heading(profile)
    if not profile.summary.nodes:
        return
    operators = list(profile.summary.operators.items())
    rows = [(*_operator_cells(*key), *_cost_cells(profile, cost)) for key, cost in operators[:top]]
    if others := [cost for _, cost in operators[top:]]:
        rows.append((count(len(others), "other"), "", *_cost_cells(profile, sum(others, Cost()))))
    if profile.calls:
        outside = profile.outside_microseconds
        rows.append((_OUTSIDE, "", format_time(outside), f"{profile.share(outside):.1%}", ""))
    _print_table(("Operator", "Provider"), _COST_COLUMNS, rows)
    _print_nodes("Slowest nodes", profile, top)
    stdout.print()
    for line in _remarks(profile):
        _print_line(line)


def print_comparison(first: Profile, second: Profile, top: int) -> None:
    """Print two profiles, with the median times of their operator types side by side."""
    sides = {"A": first, "B": second}
    for letter, profile in sides.items():
        _print_heading(profile, f"{letter} = ")

    def times(operators: Sequence[Operator]) -> list[Typical | None]:
        return [profile.summary.typical(operators) for profile in sides.values()]

    def longest(operator: Operator) -> float:
        return max(time.microseconds for time in times([operator]) if time)

    keys = sorted(first.summary.operators | second.summary.operators, key=longest, reverse=True)
    rows = [(*_operator_cells(*key), *_compared_cells(*times([key]))) for key in keys[:top]]
    if others := keys[top:]:
        rows.append((count(len(others), "other"), "", *_compared_cells(*times(others))))
    rows.append(("All nodes", "", *_compared_cells(*times(keys))))
    if first.calls and second.calls:
        rows.append(
            ("A run, unprofiled", "", *_compared_cells(first.calls.plain, second.calls.plain))
        )
    _print_table(("Operator", "Provider"), ("A", "Spread", "B", "Spread", "A / B"), rows)
    _print_line("Times are medians over the runs. A ratio with ~ is within their spread.")
    for letter, profile in sides.items():
        _print_nodes(f"Slowest in {letter}", profile, top)
    stdout.print()
    for letter, profile in sides.items():
        for line in _remarks(profile):
            _print_line(f"{letter}: {line}")


def _compared_cells(a: Typical | None, b: Typical | None) -> list[str]:
    cells = []
    for time in (a, b):
        cells += [format_time(time.microseconds), f"{time.spread:.0%}"] if time else ["-", "-"]
    if not (a and b and a.microseconds and b.microseconds):
        return [*cells, "-"]
    return [*cells, f"{'~' if a.overlaps(b) else ''}{a.microseconds / b.microseconds:.2f}x"]


def _print_heading(profile: Profile, prefix: str = "") -> None:
    summary, calls = profile.summary, profile.calls
    name = f"{prefix}{profile.source}" + (f" on {profile.inputs}" if profile.inputs else "")
    _print_line(name if summary.nodes else f"{name}: no node events")
    if calls:
        plain = format_time(calls.plain.microseconds)
        _print_line(f"{plain} a run without the profiler (median, spread {calls.plain.spread:.0%})")
    if summary.nodes:
        run = calls.profiled_microseconds if calls else summary.per_run(summary.run_microseconds)
        warmup = (
            f"after {summary.warmup_runs} to warm up" if summary.warmup_runs else "with no warm-up"
        )
        _print_line(
            f"{format_time(run)} a run with the profiler, "
            f"{format_time(summary.per_run(summary.node_microseconds))} of it in nodes "
            f"(mean of {count(summary.runs, 'run')} {warmup})"
        )


def _remarks(profile: Profile) -> Iterator[str]:
    summary, cost, calls = profile.summary, profile.replaceable_cost, profile.calls
    of_nodes = f"{summary.share(cost):.1%}"
    if calls is None:
        yield (
            f"{of_nodes} of the time is in tree ensembles, which `ortboost optimize` replaces. "
            "Profile the model itself to see all that it would replace."
        )
        return
    slowdown = calls.profiled_microseconds / calls.plain.microseconds
    if slowdown > _NOTABLE_SLOWDOWN:
        yield (
            f"A run took {slowdown:.1f} times as long with the profiler, which overstates small "
            "nodes and the time outside them."
        )
    if (share := profile.share(profile.python_microseconds)) > _NOTABLE_SHARE:
        yield (
            f"{format_time(profile.python_microseconds)}, or {share:.1%} of a run, goes to passing "
            "values to and from Python."
        )
    if not profile.replaceable:
        yield "`ortboost optimize` would replace none of these nodes."
        return
    yield (
        f"{profile.share(summary.per_run(cost.microseconds)):.1%} of a run, and {of_nodes} of its "
        f"nodes' time, is in {count(len(profile.replaceable), 'node')} that `ortboost optimize` "
        "would replace."
    )


def _print_nodes(heading: str, profile: Profile, top: int) -> None:
    nodes = list(profile.summary.nodes.items())[:top]
    if not nodes:
        return
    columns = ("Operator", "Provider", *_COST_COLUMNS)
    rows = [(*_operator_cells(n.op_type, n.provider), *_cost_cells(profile, c)) for n, c in nodes]
    taken = sum(max(map(len, column)) + 2 for column in zip(columns, *rows, strict=True))
    names = [shorten(" > ".join(node.path), max(stdout.width - taken, 15)) for node, _ in nodes]
    named = [(name, *row) for name, row in zip(names, rows, strict=True)]
    _print_table((heading, "Operator", "Provider"), _COST_COLUMNS, named)


def _operator_cells(op_type: str, provider: str) -> tuple[str, str]:
    return shorten(op_type, OPERATOR_WIDTH), short_provider(provider)


def _cost_cells(profile: Profile, cost: Cost) -> tuple[str, str, str]:
    microseconds = profile.summary.per_run(cost.microseconds)
    calls = f"{profile.summary.per_run(cost.calls):,.2f}".rstrip("0").rstrip(".")
    return format_time(microseconds), f"{profile.share(microseconds):.1%}", calls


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
