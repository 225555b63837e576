"""Numbers as people read them."""

_PREFIXES = {"s": (("", 1.0), ("m", 1e-3), ("u", 1e-6)), "B": (("G", 1e9), ("M", 1e6), ("k", 1e3))}


def format_quantity(value: float, unit: str) -> str:
    """Write seconds ("s") or bytes ("B") with three digits and a prefix."""
    rounded = float(f"{value:.3g}")
    choices = _PREFIXES[unit]
    prefix, scale = next((choice for choice in choices if rounded >= choice[1]), choices[-1])
    scaled = rounded / scale
    return f"{scaled:.{0 if scaled >= 100 else 1 if scaled >= 10 else 2}f} {prefix}{unit}"
