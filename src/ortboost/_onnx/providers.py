"""Which execution provider a model is rewritten for."""

from collections.abc import Sequence
from typing import Any

from ortboost._errors import OrtboostError

Providers = Sequence[str | tuple[str, dict[Any, Any]]]

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# First among the available providers of the CPU package, though it runs no standard operator.
_REMOTE = "AzureExecutionProvider"


def provider_of(target: str) -> str:
    if target not in _PROVIDERS:
        raise OrtboostError(f"the target must be 'cpu' or 'cuda', not {target!r}")
    return _PROVIDERS[target]


def preferred_provider(providers: Providers | None) -> str:
    """Return the one that gets a session's nodes, if it can run them."""
    names = (entry if isinstance(entry, str) else entry[0] for entry in providers or ())
    return next((name for name in names if name != _REMOTE), _PROVIDERS["cpu"])
