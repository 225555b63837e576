"""Write a logistic regression with each graph builder, and run both models.

python examples/write_a_graph.py
"""

import numpy as np
import onnxruntime

from ortboost.builder.algebra import OnnxAdd, OnnxMatMul, OnnxSigmoid
from ortboost.builder.light import start

weights = np.array([[0.5], [-1.0], [0.25]], np.float32)
bias = np.array([0.1], np.float32)
rows = np.array([[1, 2, 3], [4, 0, -2]], np.float32)

x = start(opset=18).vin("X", shape=[None, 3])
chained = (x @ weights + bias).Sigmoid().rename("P").vout(shape=[None, 1]).to_onnx()

score = OnnxAdd(OnnxMatMul("X", weights, op_version=18), bias, op_version=18)
nested = OnnxSigmoid(score, output_names=["P"], op_version=18).to_onnx({"X": rows})

for name, model in {"light": chained, "algebra": nested}.items():
    [probabilities] = onnxruntime.InferenceSession(model.SerializeToString()).run(
        ["P"], {"X": rows}
    )
    print(name, probabilities.ravel())
