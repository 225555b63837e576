"""Names and times as short, harmless text for tables and pictures."""


def printable(name: str) -> str:
    """Spell out control characters, which would steer a terminal or break an SVG file."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def shorten(name: str, width: int) -> str:
    """Fit a name in `width` characters. Exporters put what tells nodes apart near the end."""
    text = printable(name)
    if len(text) <= width:
        return text
    head = (width - 3) // 3
    return f"{text[:head]}...{text[head + 3 - width :]}"


def short_provider(provider: str) -> str:
    """`CPUExecutionProvider` reads `CPU`."""
    return provider.removesuffix("ExecutionProvider")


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
