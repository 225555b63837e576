"""What a native model answers, and whether that is what its trainer did."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from trainers.make_corpus import CATEGORIES
from tree_corpus import ours

from ortboost import _native
from ortboost._operators.library import DOMAIN


def on_matrix(model, x, offsets=None):
    """Returns the margins, the scores and the labels."""
    predictor = _native.Predictor(model, helper.np_dtype_to_tensor_dtype(x.dtype))
    margins = np.empty((len(x), model.margin_columns), model.notes["score_dtype"])
    scores = np.empty((len(x), model.score_columns), margins.dtype)
    labels = np.empty((len(x), model.label_columns), np.int64)
    predictor.run(x, margins, None, wants_margins=True, offsets=offsets)
    predictor.run(x, scores, labels if model.label_columns else None, offsets=offsets)
    return margins, scores, labels


def on_columns(model, frame):
    """Returns the scores and the labels, from a Table operator."""
    feeds = {}
    for name, column in frame.items():
        values = column.astype(object)
        if isinstance(values.dropna().iloc[0], str):
            feeds[name] = values.fillna("").to_numpy()
        else:
            feeds[name] = values.where(column.notna(), np.nan).to_numpy(np.float64)
    is_double = model.notes["score_dtype"] == "float64"
    kind = ("Classifier" if model.label_columns else "Regressor") + "Double" * is_double
    outputs = {"label": TensorProto.INT64} if model.label_columns else {}
    outputs["scores"] = TensorProto.DOUBLE if is_double else TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node(f"Table{kind}", ["model", *feeds], outputs, domain=DOMAIN)],
        "table",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in feeds.items()
        ],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
        [numpy_helper.from_array(np.frombuffer(model.encode(), np.uint8), "model")],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(DOMAIN, 1)]
    *labels, scores = ours(helper.make_model(graph, opset_imports=opsets, ir_version=9)).run(
        None, feeds
    )
    return scores, labels[0] if labels else None


def as_codes(frame):
    """The matrix for a frame. A category that training did not see is NaN."""
    columns = [
        pd.Index(CATEGORIES[name]).get_indexer(column) if name in CATEGORIES else column
        for name, column in frame.items()
    ]
    x = np.column_stack(columns).astype(np.float64)
    return np.where(frame.columns.isin(CATEGORIES) & (x == -1), np.nan, x)
