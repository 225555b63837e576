"""Write an ONNX graph as a chain of calls.

`start().vin("X").Neg().rename("Y").vout().to_onnx()` is a checked model.
"""

from ortboost.builder.light._chain import OnnxGraph, Var, Vars, g, start
from ortboost.builder.light._named_graph import ProtoType

__all__ = ["OnnxGraph", "ProtoType", "Var", "Vars", "g", "start"]
