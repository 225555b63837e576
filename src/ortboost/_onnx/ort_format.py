"""Recognising ONNX Runtime's own `.ort` format, which ortboost can run but cannot read."""

import re

# The tag of `ir_version`, which every writer of an ordinary ONNX file puts first.
ONNX_START = b"\x08"

CANNOT_REWRITE = (
    "is in ONNX Runtime's .ort format, which ortboost cannot read or rewrite: use the .onnx file "
    "that it was made from, and convert it to .ort after `ortboost optimize`"
)

# FlatBuffers ends each string with a zero byte.
_TREES = re.compile(rb"TreeEnsemble(Regressor|Classifier)?\0")
_OUR_TREES = re.compile(rb"(Forest|Table)(Regressor|Classifier)(Double)?\0")


def is_ort_format(content: bytes) -> bool:
    return content[4:8] == b"ORTM"


def has_stock_trees(content: bytes) -> bool:
    """Whether a `.ort` file has trees and was not rewritten. Our nodes keep the old names."""
    return bool(_TREES.search(content)) and not _OUR_TREES.search(content)
