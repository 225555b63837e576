"""What a trainer's model can tell besides its prediction, and an ONNX export cannot."""

from collections.abc import Iterable

from ortboost._errors import OrtboostError

SHAP_VALUES, LEAVES = EXPLAINING_OUTPUTS = ("shap_values", "leaves")

_EXPORT_LACKS = {
    SHAP_VALUES: "SHAP values, because it does not say how much of the training data took each "
    "branch",
    LEAVES: "leaf numbers, because it does not keep the trainer's",
}


def parse_outputs(outputs: str | Iterable[str]) -> list[str]:
    """Return the names that a user gave, each once."""
    names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
    if unknown := [name for name in names if name not in EXPLAINING_OUTPUTS]:
        raise OrtboostError(
            f"the outputs that can be added are 'shap_values' and 'leaves', not {unknown[0]!r}"
        )
    return names


def export_error(output: str) -> OrtboostError:
    """The refusal of an ONNX model that `convert` did not write."""
    return OrtboostError(
        f"an ONNX export has no {_EXPORT_LACKS[output]}. Give ortboost the trainer's own file or "
        "the fitted model"
    )
