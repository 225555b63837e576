"""Write an ONNX graph by nesting operator classes.

`OnnxRelu(OnnxAdd("X", bias, op_version=18), op_version=18).to_onnx({"X": rows})` is a model.
There is a class `Onnx<Op>` for every operator, and `Onnx<Op>_<v>` for each of its versions.
"""

from ortboost.builder.algebra._namespace import __all__, __dir__, __getattr__  # noqa: F401
