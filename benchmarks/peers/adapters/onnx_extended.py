import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx_extended.ortops.optim.cpu import get_ort_ext_libs

from benchmarks.peers.adapters import Model, Variant
from benchmarks.peers.adapters.onnxruntime import session_options, through_run

_DOMAIN = "onnx_extended.ortops.optim.cpu"
_SETTINGS = {
    "default": {},
    "by-rows": {"parallel_tree": 1 << 20, "parallel_N": 25},
    "node3": {"use_node3": 1},
}


def build(model: Model, product: Path) -> None:
    proto = onnx.load(model.onnx)
    proto.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    for node in proto.graph.node:
        if node.op_type.startswith("TreeEnsemble"):
            modes = next(field for field in node.attribute if field.name == "nodes_modes")
            changes = {"nodes_modes": b",".join(modes.strings), **_SETTINGS[product.stem]}
            node.domain = _DOMAIN
            node.attribute.remove(modes)
            node.attribute.extend(onnx.helper.make_attribute(*item) for item in changes.items())
    onnx.save(proto, product)


def variants(model: Model, threads: int) -> Iterator[Variant]:
    if threads == 1 and np.load(model.expected).ndim > 1:
        # Its one-thread path crashes on large batches of several classes, so run the other on one.
        os.environ.update(OMP_NUM_THREADS="2", OMP_THREAD_LIMIT="1")
    for product in sorted(model.products.glob("*.onnx")):
        options = session_options(threads)
        options.register_custom_ops_library(get_ort_ext_libs()[0])
        yield through_run(product.stem, onnxruntime.InferenceSession(product, options))
