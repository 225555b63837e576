"""The rewrite and its inverse, with no check and no timing."""

from onnx import ModelProto

from ortboost import _passes
from ortboost._onnx.model_files import ModelSource, load_model
from ortboost._onnx.providers import provider_of


def rewrite(
    model: ModelSource,
    *,
    corrections: bool = True,
    drop_zipmap: bool = False,
    free_batch: bool = False,
    fuse: bool = False,
    target: str = "cpu",
) -> ModelProto:
    """Return a copy of a model that uses ortboost's operators. The argument is never changed.

    Args:
        model: Whatever `convert` takes, or an ONNX model as a path, bytes or a `ModelProto`.
        corrections: False leaves to ONNX Runtime the two-class forms that it may misread.
        drop_zipmap: Return probabilities as a matrix, and not as a dictionary per row.
        free_batch: As for `optimize`. This alone is checked, on drawn rows.
        fuse: Also fuse element-wise regions and other patterns, which `optimize` would time first.
        target: "cpu" or "cuda". Only operators with a kernel for it are fused.
    """
    provider = provider_of(target)
    result = load_model(model)
    _passes.apply(result, _passes.Options(corrections, drop_zipmap, provider if fuse else None))
    if free_batch:
        # Imported here, so that a plain rewrite does not load ONNX Runtime.
        from ortboost._optimize.free_batch import with_free_batch

        return with_free_batch(result)
    return result


def restore(model: ModelSource) -> ModelProto:
    """Return a copy of a model with standard ONNX in the place of ortboost's operators.

    It also takes whatever `convert` does. If standard ONNX cannot hold a model, the error says why.
    """
    result = load_model(model)
    _passes.revert(result)
    return result
