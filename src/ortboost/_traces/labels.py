"""Names and times as short, harmless text for tables and pictures."""

import re

OPERATOR_WIDTH = 28

_FIRST_NUMBERED_FOLDER = re.compile(r"\D{3,}/([^/\d]*\d[^/]*)/")


def printable(name: str) -> str:
    """Spell out control characters, which would steer a terminal or break an SVG file."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def shorten(name: str, width: int) -> str:
    """Fit a name in `width` characters, keeping what tells it from others: layer number and end."""
    text = printable(name)
    if len(text) <= width:
        return text
    if numbered := _FIRST_NUMBERED_FOLDER.match(text):
        text = "..." + text[min(numbered.start(1), len(text) + 3 - width) :]
        if len(text) <= width:
            return text
    head = width // 3
    return f"{text[:head]}...{text[head + 3 - width :]}"


def short_provider(provider: str) -> str:
    """`CPUExecutionProvider` reads `CPU`."""
    return shorten(provider.removesuffix("ExecutionProvider"), 16)


def count(number: int, noun: str) -> str:
    """Such as `1 tree` or `1,000 trees`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def time_unit(microseconds: float) -> tuple[str, int]:
    """The unit that suits a time, and the microseconds in it."""
    if microseconds >= 1_000_000:
        return "s", 1_000_000
    return ("ms", 1_000) if microseconds >= 1_000 else ("µs", 1)


def format_time(microseconds: float) -> str:
    """About three digits and a unit."""
    unit, size = time_unit(microseconds)
    value = microseconds / size
    decimals = 0 if value >= 100 else 1 if value >= 10 or size == 1 else 2
    return f"{value:.{decimals}f} {unit}"
