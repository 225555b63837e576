"""`ortboost info`."""

import json
import platform
from importlib import metadata

from ortboost._cli.shared import JsonFlag
from ortboost._errors import OrtboostError

_ORT_PACKAGES = ("onnxruntime", "onnxruntime-gpu")


def info(as_json: JsonFlag = False) -> None:
    """Show versions, the instruction set in use, CUDA support and the library's path."""
    import onnx
    import onnxruntime

    from ortboost import _native
    from ortboost._operators.library import library_path

    facts = {
        "ortboost": metadata.version("ortboost"),
        "onnxruntime": onnxruntime.__version__,
        "onnx": onnx.__version__,
        "python": platform.python_version(),
        "instruction_set": _native.active_target(),
        "instruction_sets_available": _native.available_targets(),
        "cuda": _native.is_built_with_cuda(),
        "gpu": _describe_gpu(),
        "library": str(library_path()),
    }
    if all(any(metadata.distributions(name=name)) for name in _ORT_PACKAGES):
        facts["warning"] = (
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other's files: "
            "uninstall both, then install the one you want"
        )
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        if isinstance(value, bool):
            value = "yes" if value else "no"
        print(f"{key.replace('_', ' '):28}{', '.join(value) if isinstance(value, list) else value}")


def _describe_gpu() -> str:
    from ortboost import _native

    try:
        name = _native.gpu_name()
    except OrtboostError as error:
        return str(error)
    try:
        _native.require_every_gpu_supported()
    except OrtboostError as error:
        return f"{name}, but under CUDAExecutionProvider {error}"
    return name
