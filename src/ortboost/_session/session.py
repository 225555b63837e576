"""The drop-in session.

Importing `onnx` takes longer than opening most models, so this module imports the rewrite only
when a model needs it. A file that is already rewritten does not.
"""

import os
import re
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import onnxruntime

from ortboost._errors import OrtboostError
from ortboost._onnx import ort_format
from ortboost._onnx.providers import Providers, preferred_provider
from ortboost._operators.library import config_entry, register
from ortboost._session.errors import MalformedForestError, also_of_type, is_from_runtime
from ortboost._session.shortcut import is_on_cpu, no_shortcut, open_with_shortcut

if TYPE_CHECKING:
    from ortboost._onnx.model_files import ModelSource
    from ortboost._session.rewriting import Rewritten

# A node's op_type as protobuf writes it: field 4, a length, and the name.
_TREE_OP_TYPE = re.compile(rb"\x22[\x0c\x15\x16]TreeEnsemble")
_TABLE_OP_TYPE = re.compile(rb"\x22[\x0b-\x15]Table(?:Classifier|Regressor|ShapValues|Leaves)")
_DEVICE_ENTRY = "ortboost.device"


class InferenceSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    """`onnxruntime.InferenceSession`, with the model's trees on ortboost's operators.

    It takes the same arguments, and also a `ModelProto`, a model that is already rewritten, or
    whatever `convert` takes. It warns where it corrects an answer of the installed ONNX Runtime,
    and where it cannot rewrite a model, which then runs as it is.

    Args:
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        fuse: Also fuse element-wise regions and other patterns, where the first provider has a
            kernel for them. Nothing is checked or timed, as `optimize` would.
        device: "cuda" sends the trees' large batches to a GPU, with the ordinary CPU package of
            ONNX Runtime. It sets the entry `ortboost.device` of the session options.
    """

    def __init__(
        self,
        path_or_bytes: "ModelSource",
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
        open_on_runtime = super().__init__

        def start(model: Any) -> None:
            opening = partial(
                open_on_runtime, model, options, providers, provider_options, **kwargs
            )
            self._shortcut = open_with_shortcut(self, model, opening)
            if device == "cuda" and _TABLE_OP_TYPE.search(_content_of(model)):
                warnings.warn(
                    "this model's Table operators have no GPU kernel, and run on the CPU",
                    stacklevel=4,
                )

        fuse_for = preferred_provider(providers) if fuse else None
        with ExitStack() as files:
            source = _as_stock_takes_it(path_or_bytes, files)
            rewrite = partial(_rewrite, source, sess_options, corrections, fuse_for, files)
            if warning := _start_rewritten(start, source, rewrite, may_fall_back=device != "cuda"):
                warnings.warn(warning, stacklevel=2)
            # `set_providers` opens the model again, so temporary files live as long as the session.
            weakref.finalize(self, files.pop_all().close)

        self._output_names = [output.name for output in self.get_outputs()]
        self._input_names = {value.name for value in self.get_inputs()}
        self._cpu_session: Any = self._sess if is_on_cpu(self) else None

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Open the model again, as `onnxruntime.InferenceSession.set_providers` does."""
        opening = partial(super().set_providers, providers, provider_options)
        self._shortcut = no_shortcut  # This lets go of the old kernel.
        self._shortcut = open_with_shortcut(self, self._model_bytes or self._model_path, opening)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        """Compute the outputs, exactly as `onnxruntime.InferenceSession.run` does."""
        if run_options is None and (outputs := self._shortcut(output_names, input_feed)):
            return outputs
        # That method's checks cost more than a row of a forest does. They can find nothing when
        # every input is given as a NumPy array and the session is on the CPU.
        if (
            self._sess is self._cpu_session
            and type(input_feed) is dict
            and input_feed.keys() >= self._input_names
        ):
            for value in input_feed.values():
                if type(value) is not np.ndarray:
                    break
            else:
                return self._sess.run(output_names or self._output_names, input_feed, run_options)
        return super().run(output_names, input_feed, run_options)


def _registered(options: onnxruntime.SessionOptions, device: str | None) -> Any:
    if device is None:
        return register(options)
    from ortboost import _native
    from ortboost._onnx.runtime import one_line_errors

    if device not in ("cpu", "cuda"):
        raise OrtboostError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cuda":
        _native.gpu_name()  # Raises before the options change, so that they can be used again.
    if config_entry(options, _DEVICE_ENTRY) != device:
        options.add_session_config_entry(_DEVICE_ENTRY, device)
    with one_line_errors(f"cannot use the device {device!r}"):
        return register(options)


def _as_stock_takes_it(source: Any, files: ExitStack) -> Any:
    """Return a path or bytes, which both the rewrite and ONNX Runtime can read."""
    if isinstance(source, str | os.PathLike):
        return Path(source).read_bytes() if Path(source).is_fifo() else source
    if isinstance(source, bytes):
        return source
    from ortboost._convert.sources import identify
    from ortboost._onnx.model_files import as_ort_input, load_model

    if not hasattr(source, "SerializeToString"):
        try:
            found = identify(source)
        except OrtboostError as error:
            raise also_of_type(error, TypeError) from None  # ONNX Runtime raises that.
        source = load_model(found)
    return files.enter_context(as_ort_input(source))


def _content_of(source: Any) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _start_rewritten(
    start: Callable[[Any], None],
    source: Any,
    rewrite: Callable[[], "Rewritten | None"],
    may_fall_back: bool,
) -> str | None:
    """Call `start` on the rewritten model, or else on the source. Return any warning."""
    try:
        rewritten = rewrite()
    except Exception as obstacle:
        if isinstance(obstacle, MalformedForestError) or not may_fall_back:
            raise
        return _start_as_it_is(start, source, obstacle)
    try:
        start(rewritten.stored if rewritten else source)
    except Exception as obstacle:
        if rewritten and rewritten.stock_can_run and may_fall_back and is_from_runtime(obstacle):
            return _start_as_it_is(start, source, obstacle)
        raise
    return rewritten.warning if rewritten else None


def _start_as_it_is(start: Callable[[Any], None], source: Any, obstacle: Exception) -> str:
    """Let ONNX Runtime decide on a model that we could not rewrite, and return the warning."""
    try:
        start(source)
    except Exception as refusal:
        # Our message is the plainer one, but callers may expect either class.
        if isinstance(obstacle, OrtboostError | OSError) and is_from_runtime(refusal):
            raise also_of_type(obstacle, type(refusal)) from None
        raise refusal from None
    return f"the model runs at ONNX Runtime's own speed and with its answers: {obstacle}"


def _rewrite(
    source: Any,
    options: onnxruntime.SessionOptions | None,
    corrections: bool,
    fuse_for: str | None,
    files: ExitStack,
) -> "Rewritten | None":
    """Parse a file only if it may be rewritten, which spares large networks the cost."""
    path = None if isinstance(source, bytes) else Path(source)
    content = path.read_bytes() if path else source
    if ort_format.is_ort_format(content):
        if ort_format.has_stock_trees(content):
            raise OrtboostError(f"{path or 'the model'} {ort_format.CANNOT_REWRITE}")
        return None
    if not content.startswith(ort_format.ONNX_START):
        from ortboost._session.rewriting import convert

        if converted := convert(path or content, files):
            return converted
    if content and not fuse_for and not _TREE_OP_TYPE.search(content):
        return None
    from ortboost._session.rewriting import rewrite

    return rewrite(content, path, options, corrections, fuse_for, files)
