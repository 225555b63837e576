"""Fuse the arithmetic of a small network, and undo it: python examples/fuse_a_network.py"""

import numpy as np
import onnx.parser
import onnxruntime

import ortboost
from ortboost.reference import ExtendedReferenceEvaluator

# A rotary embedding, then the activation x + sin(x)^2.
NETWORK = """
<ir_version: 8, opset_import: ["": 18]>
network (float[tokens, 256] x, float[tokens, 256] cos, float[tokens, 256] sin)
    => (float[tokens, 256] y) {
    low, high = Split<axis = -1, num_outputs = 2>(x)
    negated = Neg(high)
    turned = Concat<axis = -1>(negated, low)
    a = Mul(x, cos)
    b = Mul(turned, sin)
    embedded = Add(a, b)
    wave = Sin(embedded)
    ripple = Mul(wave, wave)
    y = Add(embedded, ripple)
}
"""


def main() -> None:
    model = onnx.parser.parse_model(NETWORK)
    report = ortboost.optimize(model, shape={"tokens": 2048})
    print(report)

    rng = np.random.default_rng(0)
    feeds = {name: rng.random((4, 256), np.float32) for name in ("x", "cos", "sin")}
    fused = ortboost.InferenceSession(report.model).run(None, feeds)
    standard = ortboost.restore(report.model).SerializeToString()
    for other in (onnxruntime.InferenceSession(standard), ExtendedReferenceEvaluator(report.model)):
        np.testing.assert_allclose(other.run(None, feeds), fused, atol=1e-6)
    print("\nThe restored model and the NumPy evaluator give the same answers.")


if __name__ == "__main__":
    main()
