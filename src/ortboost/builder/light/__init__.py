"""Write an ONNX graph as a chain of calls.

`start().vin("X").Neg().rename("Y").vout().to_onnx()` is a checked model.
"""

from ortboost.builder.light._onnx_graph import OnnxGraph, ProtoType, g, start
from ortboost.builder.light._variables import Var, Vars

__all__ = ["OnnxGraph", "ProtoType", "Var", "Vars", "g", "start"]
