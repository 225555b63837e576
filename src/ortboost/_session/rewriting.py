"""Rewriting the model that a session opens, with its external data left where it is.

Session options can supply or override a model's external initializers, and Python cannot ask them
whether they do. So the initializers stay external, and ONNX Runtime finds them by its own rules.
"""

import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime
from onnx import ModelProto, TensorProto, helper

from ortboost import _passes
from ortboost._convert.sources import TrainedSource, identify
from ortboost._errors import OrtboostError
from ortboost._onnx.converted import to_onnx
from ortboost._onnx.external_data import (
    DataFolder,
    inner_external_tensors,
    is_external,
    location_of,
)
from ortboost._onnx.model_files import as_ort_input, parse_model
from ortboost._operators.library import config_entry
from ortboost._passes.decisions import Decision, any_change
from ortboost._passes.trees.nodes import forests_in
from ortboost._passes.trees.replace import TreeDecision
from ortboost._session.errors import MalformedForestError
from ortboost._session.misreading import misread_warning

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
# The passes read indices, shapes and tables of leaves, but never a network's weights.
_MOST_ELEMENTS_READ = 1 << 16


@dataclass(frozen=True)
class Rewritten:
    stored: bytes | str
    """What ONNX Runtime is to open: the model's bytes, or the path of a temporary file."""
    warning: str | None
    """Names a node that we correct, and for which the installed ONNX Runtime answers otherwise."""
    stock_can_run: bool
    """Whether it is safe to try the original instead."""


def convert(source: Path | bytes, files: ExitStack) -> Rewritten | None:
    """Return None unless this is a trainer's file."""
    if not isinstance(found := identify(source), TrainedSource):
        return None
    return Rewritten(files.enter_context(as_ort_input(to_onnx(found))), None, stock_can_run=False)


def rewrite(
    content: bytes,
    path: Path | None,
    session_options: onnxruntime.SessionOptions | None,
    corrections: bool,
    fuse_for: str | None,
    files: ExitStack,
) -> Rewritten | None:
    """Return None if no pass changes the model. `files` is given any temporary files to remove."""
    model = parse_model(content, path)
    named_folder = session_options and config_entry(session_options, _FOLDER_ENTRY)
    data = (
        DataFolder.beside(path)
        if path and not named_folder
        else DataFolder(Path(named_folder or "."))
    )
    data.load(inner_external_tensors(model))
    if session_options is None:  # Then nothing can override an initializer.
        data.load(filter(_is_small, _external_initializers(model)))

    try:
        with _not_constant(model, _external_initializers(model)):
            decisions = _passes.apply(model, _passes.Options(corrections, fuse_for=fuse_for))
    except OrtboostError:
        _require_sound_forests(model)
        raise
    if not any_change(decisions):
        return None

    # ONNX Runtime looks beside a file for its data, but elsewhere for the data of bytes.
    needs_file = data.model is not None and _external_initializers(model)
    stored = files.enter_context(
        _beside_its_data(model, data) if needs_file else as_ort_input(model)
    )
    stock_can_run = not any(map(_stops_stock, decisions))
    return Rewritten(stored, misread_warning(decisions), stock_can_run)


def _external_initializers(model: ModelProto) -> list[TensorProto]:
    return list(filter(is_external, model.graph.initializer))


def _is_small(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= _MOST_ELEMENTS_READ


def _stops_stock(decision: Decision) -> bool:
    return isinstance(decision, TreeDecision) and bool(decision.stock_cannot_run)


def _require_sound_forests(model: ModelProto) -> None:
    try:
        list(forests_in(model.graph))
    except OrtboostError as error:
        raise MalformedForestError(*error.args) from None


@contextmanager
def _not_constant(model: ModelProto, tensors: list[TensorProto]) -> Iterator[None]:
    """List initializers as inputs for a while, so that no pass reads them or folds them away."""
    listed = {value.name for value in model.graph.input}
    added = {tensor.name: tensor for tensor in tensors if tensor.name not in listed}
    for name, tensor in added.items():
        model.graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    try:
        yield
    finally:
        for index in reversed(range(len(model.graph.input))):
            if model.graph.input[index].name in added:
                del model.graph.input[index]


@contextmanager
def _beside_its_data(model: ModelProto, data: DataFolder) -> Iterator[str]:
    """Write a model to a temporary folder with a copy of its data files, and yield its path.

    ONNX Runtime follows no link out of that folder. Naming the real folder in the session options
    would save the copy, but the next model opened with those options would then get these weights.
    """
    # Windows cannot remove a file that a session still has mapped.
    with TemporaryDirectory(prefix="ortboost-", ignore_cleanup_errors=True) as folder:
        for location in set(map(location_of, _external_initializers(model))):
            # The options may supply a file that is absent. If not, ONNX Runtime will say so.
            with suppress(OrtboostError):
                copy = DataFolder(Path(folder)).place_of(location)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(data.find(location), copy)
        path = Path(folder, "rewritten by ortboost.onnx")
        path.write_bytes(model.SerializeToString())
        yield str(path)
