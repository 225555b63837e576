"""The tree operators: our own, and those of onnx-extended."""

from onnx import AttributeProto, TensorProto

from ortboost._operators.library import DOMAIN
from ortboost._operators.sparse import PACKED
from ortboost._operators.spec import EXTENDED_CPU_DOMAIN, Attribute, OperatorSpec, Parameter

_LABELS = Parameter("labels", TensorProto.INT64, "shape (rows,)")


def _outputs(kind: str, score_type: int) -> tuple[Parameter, ...]:
    if kind == "Regressor":
        return (Parameter("scores", score_type, "shape (rows, targets)"),)
    return _LABELS, Parameter("scores", score_type, "shape (rows, classes)")


_STORED = Parameter("forest", TensorProto.UINT8, "a [stored forest](forest-format.md), constant")
_STORED_ATTRIBUTES = (
    Attribute(
        "score_columns",
        AttributeProto.INT,
        "lets the outputs' shapes be inferred. It is 0 where the scores have the shape (rows,)",
    ),
    Attribute("oracle", AttributeProto.INT, "1 runs the slow, plain walk that checks the kernels"),
)


def _forest(kind: str, suffix: str, score_type: int) -> OperatorSpec:
    return OperatorSpec(
        f"Forest{kind}{suffix}",
        f"The tree {kind.lower()} that `ortboost.rewrite` writes, for one matrix of numbers.",
        (
            Parameter("X", "any", "float32, float64, int32 or int64; shape (rows, features)"),
            _STORED,
        ),
        _outputs(kind, score_type),
        decomposition=None,
        attributes=_STORED_ATTRIBUTES,
        types=(),
        domains=(DOMAIN,),
        tolerance=None,
    )


_COLUMNS = Parameter(
    "columns",
    "any",
    "numbers, booleans or strings; each of shape (rows,) or (rows, columns)",
    "variadic",
)
_BARE_MATRIX = Attribute(
    "bare_matrix",
    AttributeProto.INT,
    "1 if the one input is a bare matrix, which may hold the codes of categories",
)


def _table(kind: str, suffix: str, score_type: int) -> OperatorSpec:
    return OperatorSpec(
        f"Table{kind}{suffix}",
        f"A tree {kind.lower()} that reads the columns of its inputs where they lie, and looks "
        "categories up itself. It also runs the models that have no GPU kernel.",
        (_STORED, _COLUMNS),
        _outputs(kind, score_type),
        decomposition=None,
        attributes=(*_STORED_ATTRIBUTES, _BARE_MATRIX),
        types=(),
        domains=(DOMAIN,),
        has_cuda_kernel=False,
        tolerance=None,
    )


def _explaining(name: str, description: str, output: Parameter) -> OperatorSpec:
    return OperatorSpec(
        name,
        description,
        (_STORED, _COLUMNS),
        (output,),
        decomposition=None,
        attributes=(_BARE_MATRIX,),
        types=(),
        domains=(DOMAIN,),
        has_cuda_kernel=False,
        tolerance=None,
    )


def _shap_values(suffix: str, value_type: int) -> OperatorSpec:
    return _explaining(
        f"TableShapValues{suffix}",
        "The exact SHAP values of a stored forest that has covers, as `Forest.shap_values` gives "
        "them. The last of each row's output is its expected value.",
        Parameter("shap_values", value_type, "shape (rows, outputs, columns + 1)"),
    )


_LEAVES = _explaining(
    "TableLeaves",
    "The trainer's number for the leaf that each tree sends a row to, as `Forest.apply` gives it.",
    Parameter("leaves", TensorProto.INT64, "shape (rows, trees)"),
)
EXPLAINING_SPECS = (
    _shap_values("", TensorProto.FLOAT),
    _shap_values("Double", TensorProto.DOUBLE),
    _LEAVES,
)


def _extended(kind: str, suffix: str) -> OperatorSpec:
    description = (
        f"`TreeEnsemble{kind}` of `ai.onnx.ml` 3, with the same attributes but for `nodes_modes`. "
        "Every node must be reachable from the first of its tree. onnx-extended's speed hints, "
        "such as `parallel_tree`, are ignored."
    )
    if kind == "Classifier":
        description += " The labels must be 0, 1, 2 and so on."
    if suffix:
        description += " An element that is not stored is missing (NaN), not zero."
    return OperatorSpec(
        f"TreeEnsemble{kind}{suffix}",
        description,
        (PACKED if suffix else Parameter("X", TensorProto.FLOAT, "shape (rows, features)"),),
        _outputs(kind, TensorProto.FLOAT),
        decomposition=None,
        attributes=(
            Attribute(
                "nodes_modes",
                AttributeProto.STRING,
                "the modes joined by commas. `BRANCH_` may be left out, and `F` stands for `LEAF`",
                required=True,
            ),
        ),
        types=(),
        domains=(EXTENDED_CPU_DOMAIN,),
        has_cuda_kernel=False,
        tolerance=None,
    )


_KINDS = ("Regressor", "Classifier")
SPECS = (
    *(
        family(kind, suffix, score_type)
        for family in (_forest, _table)
        for suffix, score_type in (("", TensorProto.FLOAT), ("Double", TensorProto.DOUBLE))
        for kind in _KINDS
    ),
    *EXPLAINING_SPECS,
    *(_extended(kind, suffix) for suffix in ("", "Sparse") for kind in _KINDS),
)
