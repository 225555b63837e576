"""What differs between Linux, Windows and macOS."""

import os
import sys


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Windows and macOS have none.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def library_name(name: str, version: str = "") -> str:
    """Return the file name of a shared library, such as `libonnxruntime.so.1.20.1`."""
    versioned = f".{version}" if version else ""
    names = {"win32": f"{name}.dll", "darwin": f"lib{name}{versioned}.dylib"}
    return names.get(sys.platform, f"lib{name}.so{versioned}")
