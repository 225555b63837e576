"""Opening and running a model as it is, for checks and timings."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import onnxruntime
from onnx import ModelProto, parser

from ortboost._errors import OrtboostError
from ortboost._onnx.model_files import as_ort_input
from ortboost._operators.library import register

Feeds = Mapping[str, Any]
"""An array for each input, or a dictionary for the input of a DictVectorizer."""

_FATAL_ONLY = 4
_STATUS = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ")
# A C++ file, line and signature, which run to hundreds of characters before the cause.
_SOURCE_PLACE = re.compile(r"/\S+\.(?:h|cc):\d+ [^(]*\(.*?\)(?: const)?(?: \[with .*?\])? ")


@contextmanager
def one_line_errors(doing: str) -> Iterator[None]:
    """Turn what ONNX Runtime raises, which has no common base class, into one line."""
    try:
        yield
    except Exception as error:
        cause = _SOURCE_PLACE.sub("", _STATUS.sub("", " ".join(str(error).split())))
        raise OrtboostError(f"{doing}: {cause}") from error


def session_options(threads: int = 1) -> onnxruntime.SessionOptions:
    """Return options with our operators and no log, since errors are raised too."""
    options = register(onnxruntime.SessionOptions())
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    return options


class Runner:
    """A session on the CPU, with ONNX Runtime's own optimisations on.

    Args:
        role: What errors call the model, such as "the original model".
    """

    def __init__(self, model: ModelProto, role: str, threads: int = 1) -> None:
        self._role = role
        options = session_options(threads)
        with as_ort_input(model) as stored, one_line_errors(f"ONNX Runtime cannot open {role}"):
            start = time.perf_counter()
            self.session = onnxruntime.InferenceSession(stored, options, ["CPUExecutionProvider"])
            self.load_seconds = time.perf_counter() - start

    def outputs(self, feeds: Feeds) -> dict[str, Any]:
        with one_line_errors(f"{self._role} fails on these inputs"):
            values = self.session.run(None, feeds)
        return dict(zip((o.name for o in self.session.get_outputs()), values, strict=True))


def warm_up() -> None:
    """Open a trivial model, so that no timed load pays for ONNX Runtime's own start."""
    text = '<ir_version: 8, opset_import: ["": 18]> g (float x) => (float y) { y = Neg(x) }'
    Runner(parser.parse_model(text), "a trivial model")
