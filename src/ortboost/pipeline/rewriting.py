"""The rewrite and its inverse, with no check and no timing."""

from onnx import ModelProto

from ortboost import passes
from ortboost.pipeline.model_files import ModelSource, load_model


def rewrite(
    model: ModelSource, *, corrections: bool = True, drop_zipmap: bool = False
) -> ModelProto:
    """Return a copy of a model that uses ortboost's operators. The argument is never changed.

    Args:
        model: A path, the bytes of a file, or a `ModelProto`.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        drop_zipmap: Return probabilities as a matrix, and not as a dictionary per row.
    """
    result = load_model(model)
    passes.apply(result, passes.Options(corrections=corrections, drop_zipmap=drop_zipmap))
    return result


def restore(model: ModelSource) -> ModelProto:
    """Return a copy of a model with standard ONNX in the place of ortboost's operators."""
    result = load_model(model)
    passes.revert(result)
    return result
