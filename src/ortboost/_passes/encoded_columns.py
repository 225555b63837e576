"""What a model's encoders tell about the columns that feed them.

Folding removes the encoders, so a folded model keeps this in its metadata.
docs/reference/column-names.md specifies the format.
"""

import json
from collections.abc import Mapping, Sequence

from onnx import ModelProto, NodeProto, TensorProto

from ortboost._errors import OrtboostError
from ortboost._onnx import graphs
from ortboost._passes.tracing import find_encoders

EncodedColumns = dict[tuple[str, int], str]
"""For an input's name and a column of it: the model's word for a missing text, or else ""."""

_KEY = "ortboost.encoded_columns"
# What `str` makes of NaN and of pandas' NA, which is how exporters write them.
_SPELLINGS_OF_NAN = ("nan", "NaN", "<NA>")


def encoded_columns(model: ModelProto) -> EncodedColumns:
    """Return the columns of numbers that are categories, and the texts that have such a word."""
    found, consumers = _stored(model), graphs.consumers(model.graph)
    texts = {
        i.name for i in model.graph.input if i.type.tensor_type.elem_type == TensorProto.STRING
    }
    for name, column, node, categories in find_encoders(model):
        word = ""
        if isinstance(categories[0], str):
            is_imputer = len(categories) == 1 and _becomes_a_condition(node, consumers)
            word = categories[0] if is_imputer else _missing_category(categories)
        if word or name not in texts:
            found[name, column] = found.get((name, column)) or word
    return found


def keep_encoded_columns(before: EncodedColumns, rewritten: ModelProto) -> None:
    """Store what a model's encoders told before it was rewritten, if some of that is now lost."""
    if before and before != encoded_columns(rewritten):
        entries = rewritten.metadata_props
        entry = next((entry for entry in entries if entry.key == _KEY), None) or entries.add(
            key=_KEY
        )
        entry.value = json.dumps([[*place, word] for place, word in before.items()])


def _stored(model: ModelProto) -> EncodedColumns:
    text = next((entry.value for entry in model.metadata_props if entry.key == _KEY), "[]")
    try:
        found = {(name, column): word for name, column, word in json.loads(text)}
        if all([*map(type, (*place, word))] == [str, int, str] for place, word in found.items()):
            return found
    except (ValueError, TypeError, RecursionError):
        pass
    raise OrtboostError(
        f"the model's metadata {_KEY!r} is not a JSON list of [input, column, word]"
    )


def _missing_category(categories: Sequence[str]) -> str:
    if spelling := next((text for text in _SPELLINGS_OF_NAN if text in categories), None):
        return spelling
    # scikit-learn sorts real categories, such as the word "None", but puts Python's None last.
    return "None" if categories[-1] == "None" else ""


def _becomes_a_condition(node: NodeProto, consumers: Mapping[str, Sequence[NodeProto]]) -> bool:
    """skl2onnx writes an imputer of texts as a one-word encoder, a Cast to bool and a Where."""
    return any(
        graphs.is_standard(reader, "Cast") and graphs.attribute(reader, "to") == TensorProto.BOOL
        for output in node.output
        for reader in consumers.get(output, ())
    )
