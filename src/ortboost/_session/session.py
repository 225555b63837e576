"""The drop-in session."""

import re
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime
from onnx import ModelProto

from ortboost import _native, _passes
from ortboost._errors import OrtboostError
from ortboost._onnx.model_files import ModelSource, as_ort_input, load_model, parse_model
from ortboost._onnx.providers import Providers, preferred_provider
from ortboost._onnx.runtime import one_line_errors
from ortboost._operators.library import register
from ortboost._passes.decisions import any_change
from ortboost._session.misreading import first_misread

# A node's op_type as protobuf writes it: field 4, a length, and the name.
_TREE_OP_TYPE = re.compile(rb"\x22[\x0c\x15\x16]TreeEnsemble")
_CPU_PROVIDERS = {"CPUExecutionProvider", "AzureExecutionProvider"}


class InferenceSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    """`onnxruntime.InferenceSession`, with the model's trees on ortboost's operators.

    It takes the same arguments, and also a `ModelProto` or a model that is already rewritten. It
    warns where it corrects an answer of the installed ONNX Runtime.

    Args:
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        fuse: Also fuse element-wise regions and other patterns, where the first provider has a
            kernel for them. Nothing is checked or timed, as `optimize` would.
        device: "cuda" sends the trees' large batches to a GPU, with the ordinary CPU package of
            ONNX Runtime. It sets the entry `ortboost.device` of the session options.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: onnxruntime.SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        corrections: bool = True,
        fuse: bool = False,
        device: Literal["cpu", "cuda"] | None = None,
        **kwargs: Any,
    ) -> None:
        options = _registered(sess_options or onnxruntime.SessionOptions(), device)
        # `set_providers` opens the model again, so a temporary file lives as long as the session.
        self._files = ExitStack()
        source: Any = path_or_bytes
        fuse_for = preferred_provider(providers) if fuse else None
        if model := _rewritten(path_or_bytes, _passes.Options(corrections, fuse_for=fuse_for)):
            source = self._files.enter_context(as_ort_input(model))
        del model
        super().__init__(source, options, providers, provider_options, **kwargs)
        self._output_names = [output.name for output in self.get_outputs()]
        self._cpu_session: Any = self._sess if set(self.get_providers()) <= _CPU_PROVIDERS else None

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        """Compute the outputs, exactly as `onnxruntime.InferenceSession.run` does."""
        # That method's checks, which concern devices, cost more than a row of a forest does. NumPy
        # arrays on the CPU skip them. A missing input still gets its usual error.
        if self._sess is self._cpu_session and type(input_feed) is dict:
            for value in input_feed.values():
                if type(value) is not np.ndarray:
                    break
            else:
                try:
                    return self._sess.run(
                        output_names or self._output_names, input_feed, run_options
                    )
                except Exception:
                    self._validate_input(list(input_feed))
                    raise
        return super().run(output_names, input_feed, run_options)


def _registered(options: onnxruntime.SessionOptions, device: str | None) -> Any:
    if device is None:
        return register(options)
    if device not in ("cpu", "cuda"):
        raise OrtboostError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cuda":
        _native.gpu_name()  # Raises before the options change, so that they can be used again.
    options.add_session_config_entry("ortboost.device", device)
    with one_line_errors(f"cannot use the device {device!r}"):
        return register(options)


def _rewritten(source: ModelSource, options: _passes.Options) -> ModelProto | None:
    """Return None if ONNX Runtime should open the source itself."""
    model = load_model(source) if isinstance(source, ModelProto) else _parse(source, options)
    if model is None:
        return None
    decisions = _passes.apply(model, options)
    if misread := first_misread(decisions):
        warnings.warn(
            f"ONNX Runtime {onnxruntime.__version__} misreads the two-class classifier "
            f"{misread.node!r}. ortboost gives the answers that it was trained to give, which "
            "differ; corrections=False keeps ONNX Runtime's",
            stacklevel=3,
        )
    return model if any_change(decisions) or isinstance(source, ModelProto) else None


def _parse(source: Any, options: _passes.Options) -> ModelProto | None:
    """Parse a file only if it may be rewritten, which spares large networks the cost."""
    path = None if isinstance(source, bytes) else Path(source)
    content = path.read_bytes() if path else source
    is_ort_format = content[4:8] == b"ORTM"
    if is_ort_format or (content and not options.fuse_for and not _TREE_OP_TYPE.search(content)):
        return None
    return parse_model(content, path)
