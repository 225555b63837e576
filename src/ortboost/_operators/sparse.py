"""The operators that pack and unpack a sparse matrix."""

from onnx import TensorProto

from ortboost._operators.spec import SPARSE_DOMAINS, OperatorSpec, Parameter

DENSE = Parameter("dense", TensorProto.FLOAT, "shape (rows, columns)")
PACKED = Parameter("packed", TensorProto.FLOAT, "a [packed sparse matrix](sparse-format.md)")

SPECS = (
    OperatorSpec(
        "DenseToSparse",
        "Packs the elements that are not zero. NaN is stored, and -0.0 is not.",
        (DENSE,),
        (PACKED,),
        decomposition=None,
        types=(),
        domains=SPARSE_DOMAINS,
        has_cuda_kernel=False,
    ),
    OperatorSpec(
        "SparseToDense",
        "Unpacks a matrix, with zeros where nothing is stored.",
        (PACKED,),
        (DENSE,),
        decomposition=None,
        types=(),
        domains=SPARSE_DOMAINS,
        has_cuda_kernel=False,
    ),
)
