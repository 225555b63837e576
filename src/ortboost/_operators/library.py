"""Finding and registering the operator library, without loading it."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ortboost._platform import library_name

if TYPE_CHECKING:
    from onnxruntime import SessionOptions

DOMAIN = "ai.ortboost"

_COPIES_LOSE_DOMAINS = "ortboost.copies_lose_domains"


def library_path() -> Path:
    """Return the absolute path of the operator library, for any ONNX Runtime from 1.18."""
    # The library is installed beside the native module, also in an editable install.
    native = find_spec("ortboost._native")
    assert native is not None and native.origin, "ortboost's compiled parts are not built"  # noqa: PT018
    return Path(native.origin).with_name(library_name("ortboost")).absolute()


def get_ort_ext_libs() -> list[str]:
    """Return the libraries to pass to `register_custom_ops_library`. There is only one."""
    return [str(library_path())]


def register(options: "SessionOptions") -> "SessionOptions":
    """Make ortboost's operators known to sessions opened with `options`, and return `options`.

    Registering twice is harmless.
    """
    # The options of `get_session_options()` look registered, but have lost the operators.
    # This entry makes the library check for that: see cpp/ort/entry_point.cc.
    if config_entry(options, _COPIES_LOSE_DOMAINS) is None:
        options.add_session_config_entry(_COPIES_LOSE_DOMAINS, "1")
    options.register_custom_ops_library(str(library_path()))
    return options


def config_entry(options: "SessionOptions", key: str) -> str | None:
    """Return an entry of the options, or None if they do not have it."""
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None
